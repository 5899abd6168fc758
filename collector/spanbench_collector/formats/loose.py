"""Reads JSON that may have any shape. What is missing or misshapen is empty, and never an error."""

import json
from typing import Any

Json = dict[str, Any]


def parsed(value: Any) -> Any:
    """The value that JSON text holds, or None. A structure stays as it is."""
    try:
        return json.loads(value) if isinstance(value, str | bytes) else value
    except (ValueError, RecursionError):
        return None


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def mappings(value: object) -> list[Json]:
    return [item for item in listed(value) if isinstance(item, dict)]


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = mapping(value).get(key)
    return value


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def text_at(value: object, *path: str) -> str | None:
    """The text at a path of keys, unless it is empty."""
    return text(dig(value, *path)) or None


def count(value: object) -> int | None:
    """Some programs write every number as text or as a float."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 16:
        return int(value)
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return int(value) if isinstance(value, int | float) and is_whole and 0 <= value < 2**53 else None
