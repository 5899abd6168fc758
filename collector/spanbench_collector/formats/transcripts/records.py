"""Streams a transcript's records as typed values. Fields that a format does not declare are never built."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from spanbench_collector.log.spans import compact
from spanbench_collector.measure.results import result_text
from spanbench_core.errors import InputError
from spanbench_core.fields import parse_time, plain_problem
from spanbench_core.reading import open_text, parse_json, read_text

T = TypeVar("T")

HEAD_CHARS = 2**16


def read_head(path: Path) -> str:
    """Enough of a file's start to tell its format."""
    with open_text(path, errors="replace") as text:
        return text.read(HEAD_CHARS).replace("\0", "")


class Lines(Generic[T]):
    """(line number, record) from JSON Lines. A line that is torn, or lies under NUL padding, is lost and noted.

    A whole line that does not fit `kind` raises InputError if `is_read` says so of its JSON. Otherwise it is of a
    kind that is new to us, and is handed over with nothing but its type.
    """

    def __init__(
        self, path: Path, kind: type[T], is_read: Callable[[Any], bool] = lambda value: True
    ) -> None:
        self.path, self._kind, self._is_read = path, kind, is_read
        self.raw: str | bytes = ""  # The latest line.
        self.lost: list[int] = []
        self.first_fault: str | None = None

    def __iter__(self) -> Iterator[tuple[int, T]]:
        decode = msgspec.json.Decoder(self._kind, strict=False).decode
        with open_text(self.path) as text:
            # Most of a line is never looked at, so UTF-8 goes to the parser as it lies on the disk.
            source: Any = text
            lines = io.BufferedReader(source.buffer, 2**20) if source.encoding == "utf-8" else source
            for number, self.raw in enumerate(lines, 1):
                try:
                    record = decode(self.raw)
                except (ValueError, RecursionError, msgspec.DecodeError):
                    yield from self._with_care(number, self.raw)
                else:
                    yield number, record

    def _with_care(self, number: int, line: str | bytes) -> Iterator[tuple[int, T]]:
        text = line.decode(errors="replace") if isinstance(line, bytes) else line
        is_lost = "\0" in text
        for self.raw in filter(str.strip, re.split(r"\r|\0+", text)):
            try:
                value = parse_json(self.raw, self.path, number)
            except InputError as error:
                is_lost, self.first_fault = True, self.first_fault or str(error)
                continue
            if isinstance(line, bytes) and not is_lost:
                line.decode()  # A whole line in another encoding is no tear.
            if isinstance(value, dict) and not self._is_read(value):
                value = {"type": str(value.get("type"))}
            yield number, typed(value, self._kind, f"{self.path}:{number}")
        if is_lost:
            self.lost.append(number)

    @property
    def caveat(self) -> str:
        more = f" and {len(self.lost) - 1} more" if len(self.lost) > 1 else ""
        return f"line {self.lost[0]}{more} of its transcript could not be read, so calls may be missing"


def typed_file(path: Path, kind: type[T]) -> T:
    """A file that is one JSON value."""
    text = read_text(path)
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return typed(parse_json(text, path), kind, str(path))


def typed(value: Any, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{place}: {plain_problem(error)}. Mend it, or copy it again.") from None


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


def reply_chars(said: str, arguments: Iterable[object]) -> int:
    """The size of a reply's text and of its tool calls' arguments."""
    return len(said) + sum(len(compact(own)) for own in arguments)


def headless(path: Path, line: int) -> InputError:
    return InputError(f"{path}:{line}: the line with the session's id is missing. Copy the whole file again.")
