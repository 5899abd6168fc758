"""Finds the ids that a recorded run took from one result and gave to a later call, and how to capture them again."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from spanbench_collector.drivers.captures import CaptureSource, as_text
from spanbench_collector.formats.loose import parsed

_ID_KEY = re.compile(r"(?i:(?:^|_)(?:id|uuid|cursor|token|handle|ref)s?$)|[a-z](?:Id|ID|Cursor|Token)s?$")
_MADE_UP = re.compile(r"(?=(?:\D*\d){2})[\w=-]{8,}")
_NEWEST_RESULTS = 50
_CONTEXT_CHARS = 20


def with_captures(calls: Sequence[tuple[Any, str]]) -> list[tuple[Any, dict[str, str]]]:
    """From each call's arguments and result: its arguments with placeholders, and its captures."""
    captures: list[dict[str, str]] = [{} for _ in calls]
    names: dict[str, str | None] = {}  # By a value's text. None for one that the agent made up itself.

    def name_for(key: str, value: str | int, number: int) -> str | None:
        for earlier in range(number - 1, max(number - _NEWEST_RESULTS, 0) - 1, -1):
            if expression := _expression(value, calls[earlier][1]):
                name = re.sub(r"\W", "_", f"{key or 'value'}_{len(names) + 1}".lstrip("0123456789"))
                captures[earlier][name] = expression
                return name
        return None

    def replaced(value: Any, key: str, number: int) -> Any:
        if isinstance(value, dict):
            return {own: replaced(item, own, number) for own, item in value.items()}
        if isinstance(value, list):
            return [replaced(item, key, number) for item in value]
        if type(value) not in (str, int) or not (_ID_KEY.search(key) or _MADE_UP.fullmatch(str(value))):
            return value
        if str(value) not in names:
            names[str(value)] = name_for(key, value, number)
        return f"{{{name}}}" if (name := names[str(value)]) else value

    return [(replaced(arguments, "", n), captures[n]) for n, (arguments, _) in enumerate(calls)]


def _expression(value: str | int, result: str) -> str | None:
    """The first that gives the value back. A pattern gives a text, so it cannot stand for a number."""
    if not (text := as_text(value)) or text not in result:
        return None
    paths = sorted(
        _paths(parsed(result), value, ""), key=lambda path: not _ID_KEY.search(path.rpartition(".")[2])
    )
    start, kind = result.index(text), r"[\w=-]+" if re.fullmatch(r"[\w=-]+", text) else r"\S+"
    before = re.split(r"[\d\n]", result[max(start - _CONTEXT_CHARS, 0) : start])[-1]
    tries = [*paths[:1], f"regex:{re.escape(before).replace(chr(92) + ' ', ' ') or '(?m)^'}({kind})"]
    return next((own for own in tries if CaptureSource(result).find(own) == value), None)


def _paths(document: Any, value: str | int, path: str) -> Iterator[str]:
    if isinstance(document, dict):
        for key, item in document.items():
            step = key if re.fullmatch(r"[A-Za-z_]\w*", key, re.A) else json.dumps(key)
            yield from _paths(item, value, f"{path}.{step}" if path else step)
    elif isinstance(document, list):
        for number, item in enumerate(document):
            yield from _paths(item, value, f"{path}[{number}]")
    elif path and type(document) is type(value) and document == value:
        yield path
