"""${NAME} in the settings stands for a variable of the environment, which keeps secrets out of the file."""

import os
import re
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import msgspec

from spanbench_core.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")


def with_variables(value: Any, given: Mapping[str, str] | None = None) -> Any:
    """Each ${NAME} in any text of a value becomes that variable, as it is given or else in the environment."""
    known = ChainMap(dict(given or {}), os.environ)

    def look_up(match: re.Match[str]) -> str:
        if match[1] not in known:
            raise InputError(f"the environment has no variable {match[1]}. Set it.")
        return known[match[1]]

    if isinstance(value, dict):
        return {key: with_variables(item, given) for key, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, given) for item in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def variables_in(settings: object) -> list[tuple[str, str]]:
    """Those that are named, with their values, for masking."""
    names = _VARIABLE.findall(msgspec.json.encode(settings).decode())
    return [(name, os.environ[name]) for name in names if name in os.environ]
