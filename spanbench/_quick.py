"""A quick way into the commands that start on an agent's clock.

Typer loads pydantic to convert even one value, which takes longer than all the rest of such a command.
Here Typer's own parser reads the same declarations, and the values stay text.
"""

import inspect
from collections.abc import Callable
from enum import EnumType
from typing import Any, get_args

import typer


def plain_options(command: Callable[..., None], arguments: list[str], **settings: Any) -> dict[str, Any]:
    """The keyword arguments for a command. Raises when Typer would have something to say about them."""
    app = typer.Typer(add_completion=False)
    app.command(add_help_option=False, **settings)(command)
    declared: Any = typer.main.get_command(app)
    context = declared.context_class(declared, **declared.context_settings)
    options, extra, _ = declared.make_parser(context).parse_args(list(arguments))
    if extra:
        raise ValueError(f"it takes no such argument as {extra[0]}")
    for name, parameter in inspect.signature(command).parameters.items():
        value, kind = options.get(name), get_args(parameter.annotation)[0]
        if parameter.default is parameter.empty and not value:
            raise ValueError(f"{name} is missing")
        for choices in (kind, *get_args(kind)):
            if isinstance(choices, EnumType) and value is not None:
                options[name] = choices(value)
    return dict(options)
