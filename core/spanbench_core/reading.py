"""The one place where users' files become text and data, however their editor saved them."""

import codecs
import gzip
import io
import json
import re
import sys
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from spanbench_core.errors import InputError

# What text that was pasted, or edited by hand, often has at the place where its parser stops.
_SLIPS = [
    (r"\A\s*```", "Remove the ``` lines around it."),
    ("[\u00a0\u202f]", "Replace the no-break spaces with plain ones."),
    ("[\u2018\u2019\u201c\u201d]", "Replace the curly quotes with straight ones."),
]
_JSON_SLIPS = [
    (r"\A,\s*[]}]", "Remove the comma before the closing bracket."),
    (r"\A,?\s*(//|/\*|#)", "Remove the comment, as JSON has none."),
    (r"\A,?\s*\\", "Double each backslash, or write paths with /."),
]
MAX_FILE_CHARS, MAX_STREAM_CHARS, _STEP = 2**30, 2**27, 2**20
_decode_json = msgspec.json.Decoder().decode


def decode(data: bytes, charset: str | None = None) -> str:
    """UTF-16 and UTF-32 show in the first bytes, as a byte-order mark does. All else is in `charset`."""
    encoding = json.detect_encoding(data)
    return data.decode(charset if charset and encoding == "utf-8" else encoding, "replace")


def append_lines(path: Path, lines: Iterable[str]) -> None:
    """In the encoding and byte order that the file has, and never onto an unfinished line."""
    with open(path, "a+b") as file:
        file.seek(0)
        text = decode(data := file.read())
        encoding = json.detect_encoding(data).removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):  # Or it would add a second mark.
            encoding += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
        added = "\n" * (text[-1:] not in "\n") + "".join(f"{line}\n" for line in lines)
        file.write(added.encode(encoding, "replace"))


@contextmanager
def open_text(path: Path, errors: str = "strict") -> Iterator[IO[str]]:
    """Stream a file, compressed or not, with any line ending. Faults become errors that name it."""
    packing = "gzip"
    faults: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile)
    try:
        with open(path, "rb") as raw:
            source: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            if source.peek(4)[:4] == b"\x28\xb5\x2f\xfd":
                if sys.version_info >= (3, 14):
                    from compression import zstd
                else:
                    from backports import zstd
                source, packing, faults = zstd.ZstdFile(source), "zstd", (*faults, zstd.ZstdError)
            with io.TextIOWrapper(source, json.detect_encoding(source.peek(4)), errors) as text:
                yield text
    except UnicodeError as error:
        raise InputError(
            f"{path}: is not UTF-8 or UTF-16 text, or is cut short. Save it again with the UTF-8 encoding."
        ) from error
    except faults as error:
        raise InputError(f"{path}: the {packing} data is cut short or damaged. Compress it again.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read it ({error.strerror or error}). Check the path.") from error


def read_text(path: Path) -> str:
    limit, parts = MAX_FILE_CHARS if path.is_file() else MAX_STREAM_CHARS, list[str]()
    with open_text(path) as text:
        while part := text.read(_STEP):
            parts.append(part)
            if (len(parts) - 1) * _STEP >= limit:
                raise InputError(
                    f"{path}: holds over {limit // 2**20:,} MiB of text, or never ends. Name a smaller file."
                )
    return "".join(parts)


def parse_json(text: str, path: Path | str, line: int = 1) -> Any:
    """Parse one JSON value that starts at `line` of the file."""
    try:
        return _decode_json(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass  # The standard parser is slower, but takes NaN and lone surrogates and locates a fault.
    try:
        return json.loads(text.lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        problem = "the JSON is cut short" if cut else f"not valid JSON ({error.msg}, column {error.colno})"
        place = line + min(error.lineno - 1, text.rstrip().count("\n"))
        raise InputError(f"{path}:{place}: {problem}. {_json_remedy(error)}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}:{line}: the JSON nests too deeply or holds too long a number.") from None


def _json_remedy(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    around = ("," if before.endswith(",") else "") + after[:200]
    return _slip(after[:3], _SLIPS) or _slip(around, _JSON_SLIPS) or "Mend it, or write the file again."


def remedy_for(line: str, pattern: str, remedy: str) -> str:
    """For a line that does not parse, with one slip that is usual in its own format."""
    return _slip(line, [*_SLIPS, (pattern, remedy)]) or "Mend it."


def _slip(text: str, slips: list[tuple[str, str]]) -> str | None:
    return next((remedy for pattern, remedy in slips if re.search(pattern, text)), None)


def is_json_lines(text: str) -> bool:
    """Whether a text begins with two objects, each on a line of its own."""
    first_line, _, rest = text.strip().partition("\n")
    is_object = first_line.startswith("{") and first_line.rstrip().endswith("}")
    return is_object and rest.lstrip("\0 \t\r\n")[:1] == "{"


def _filled(text: str, path: Path) -> str:
    if not text.strip():
        raise InputError(f"{path}: the file is empty. Write it again.")
    return text


def json_records(path: Path) -> list[tuple[str, Any]]:
    """Read a JSON array, one JSON value or JSON Lines as (place, value); the place is for errors."""
    text = _filled(read_text(path), path)
    if is_json_lines(text):
        lines = enumerate(text.split("\n"), 1)
        return [(f"{path}:{n}", parse_json(line, path, n)) for n, line in lines if line.strip()]
    value = parse_json(text, path)
    if isinstance(value, list):
        return [(f"{path}: entry {number}", entry) for number, entry in enumerate(value, 1)]
    return [(str(path), value)]


def read_table(path: Path) -> dict[str, Any]:
    """Read a JSON object or a TOML document, whichever the file holds."""
    text = read_text(path)
    if text.lstrip().startswith("{") or path.suffix.lower() == ".json":
        value = parse_json(_filled(text, path), path)
        if not isinstance(value, dict):
            raise InputError(f"{path}: expected one JSON object, in curly braces.")
        return value
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        remedy = remedy_for(line, r"\\", "Put Windows paths in 'single quotes'.")
        raise InputError(f"{path}: not valid TOML: {error}. {remedy}") from None
