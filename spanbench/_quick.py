"""A quick way into the commands whose start-up time matters.

Typer loads pydantic to convert even one value, which takes longer than all the rest of such a command.
Here Typer's own parser reads the same declarations, and only plain values are converted.
"""

import inspect
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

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
        if options.get(name) not in (None, (), []):
            options[name] = _converted(options[name], get_args(parameter.annotation)[0])
        elif parameter.default is parameter.empty:
            raise ValueError(f"{name} is missing")
    return dict(options)


def _converted(value: Any, kind: Any) -> Any:
    if get_origin(kind) is list:
        return [_converted(item, get_args(kind)[0]) for item in value]
    if get_origin(kind) is Literal:
        return {choice: choice for choice in get_args(kind)}[value]
    if get_args(kind):  # Such as `Path | None`.
        return _converted(value, get_args(kind)[0])
    if kind in (int, float):
        raise ValueError("a number's range is Typer's to check")
    return kind(value)
