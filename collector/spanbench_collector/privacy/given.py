"""Masks the values that we gave a program in what it prints, whatever their names: those of .env, `env` and ${NAME}."""

import contextlib
import io
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from spanbench_core.reading import decode
from .masking import MASK, is_secret_name, mask

ENV_FILES = (".env", ".env.*")
_SHORTEST = 6
_SHORTEST_NAMED = 4  # Of one whose name says that it is a secret.
_PLAIN = re.compile(r"[+-]?\d{1,9}(?:\.\d{1,9})?|true|false|enabled|disabled", re.I)
_IN_A_URL = re.compile(r"(?<=:)[^:/@]+(?=@)|(?<=[?&;])\w+=([^&;]+)")
_CUT = re.compile(r"\.{3,}|…")
_SHORTEST_PIECE, _LONGEST_PIECE = 3, 500


def env_file_values(folders: Iterable[Path]) -> Iterator[tuple[str, str]]:
    """Each value as dotenv libraries read it, and as it stands, which is how Docker and shells may."""
    from dotenv.parser import parse_stream

    for path in (path for folder in folders for pattern in ENV_FILES for path in folder.glob(pattern)):
        with contextlib.suppress(OSError):
            for line in parse_stream(io.StringIO(decode(path.read_bytes()) if path.is_file() else "")):
                name, _, raw = line.original.string.strip().partition("=")
                if not name.startswith("#"):
                    yield from ((name, text) for text in (line.value or "", raw.strip().strip("\"'")))


def mask_given(text: str, given: Iterable[tuple[str, str]]) -> str:
    """`given` are names and values. Error messages often cut a value short, so its ends at an ellipsis go too."""
    secrets = {form for name, value in given for form in _forms(name, value)}
    hidden = bytearray(len(text))
    cuts = [cut.span() for cut in _CUT.finditer(text)]
    for secret in secrets:
        places = [found.span() for found in re.finditer(re.escape(secret), text)]
        for start, end in cuts:
            sizes = range(_SHORTEST_PIECE, min(len(secret), _LONGEST_PIECE))
            places += [(start - n, start) for n in sizes if text.endswith(secret[:n], 0, start)]
            places += [(end, end + n) for n in sizes if text.startswith(secret[-n:], end)]
        for start, end in places:
            hidden[start:end] = b"\1" * (end - start)
    for stretch in reversed(list(re.finditer(b"\1+", hidden))):
        text = text[: stretch.start()] + MASK + text[stretch.end() :]
    return mask(text)


def _forms(name: str, value: str) -> Iterator[str]:
    """A program may print a value escaped, or only one of its lines or the password inside it."""
    shortest = _SHORTEST_NAMED if is_secret_name(name) else _SHORTEST
    inner = [found[1] or found[0] for found in _IN_A_URL.finditer(value)] if "://" in value else []
    for part in {value, *value.splitlines(), *inner, *map(unquote, inner)}:
        part = part.strip().encode(errors="replace").decode()
        if len(part) >= shortest and (shortest == _SHORTEST_NAMED or not _PLAIN.fullmatch(part)):
            yield from (part, repr(part)[1:-1], json.dumps(part)[1:-1], quote(part, safe=""))
