"""Streams a transcript's records as typed values. Fields that a format does not declare are never built."""

import functools
import io
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from spanbench_collector.measure.results import result_text
from spanbench_core.errors import InputError
from spanbench_core.fields import parse_time
from spanbench_core.reading import open_text, parse_json, read_text

T = TypeVar("T")

_HEAD_CHARS = 2**16


def read_head(path: Path) -> str:
    """Enough of a file's start to tell its format."""
    with open_text(path, errors="replace") as text:
        return text.read(_HEAD_CHARS)


def typed_lines(path: Path, kind: type[T]) -> Iterator[tuple[int, T]]:
    """(line number, record) from JSON Lines. A broken line raises InputError, the last one too."""
    decode = _decoder(kind).decode  # type: ignore[arg-type]
    with open_text(path) as text:
        # Most of a line is never looked at, so UTF-8 goes to the parser as it lies on the disk.
        source: Any = text
        lines = io.BufferedReader(source.buffer, 2**20) if source.encoding == "utf-8" else source
        for number, line in enumerate(lines, 1):
            try:
                record = decode(line)
            except (ValueError, RecursionError, msgspec.DecodeError):
                pieces = (line.decode() if isinstance(line, bytes) else line).split("\r")
                for piece in filter(str.strip, pieces):
                    yield number, typed(_parse_line(piece, path, number, line), kind, f"{path}:{number}")
            else:
                yield number, record


def typed_file(path: Path, kind: type[T]) -> T:
    """A file that is one JSON value."""
    text = read_text(path)
    try:
        record: T = _decoder(kind).decode(text)  # type: ignore[arg-type]
    except (ValueError, RecursionError, msgspec.DecodeError):
        return typed(parse_json(text, path), kind, str(path))
    return record


def typed(value: Any, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        problem = str(error).replace("`$.", "`").replace(" - at ", " at ").replace("`", '"')
        raise InputError(f"{place}: {problem[0].lower()}{problem[1:]}. Mend it, or copy it again.") from None


def moment(value: Any, path: Path, line: int | None = None) -> int | None:
    """Nanoseconds since 1970, or None for no time. Quick for the one spelling that agents write."""
    try:
        if value[-1] == "Z" and "1970" < value < "2100":
            return round(datetime.fromisoformat(value).timestamp() * 1e6) * 1000
    except (TypeError, ValueError, LookupError):
        pass
    return None if value in (None, "") else parse_time(value, f"{path}:{line}" if line else str(path))


def text_of(content: Any) -> str:
    """The text of a message or result that is known to be there, and may be empty."""
    return (result_text(content) or "") if content else ""


@functools.cache
def _decoder(kind: type) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind, strict=False)


def _parse_line(piece: str, path: Path, number: int, line: str | bytes) -> Any:
    try:
        return parse_json(piece, path, number)
    except InputError as error:
        if line[-1:] in ("\n", b"\n"):
            raise
        raise InputError(f"{error} If its agent is still writing, import it again.") from None
