"""A stack of a profile as the key of a breakdown: `list (app.py:12);dumps [json/__init__.py]`, the outermost first."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MOST_FRAMES = 40
_FUNCTION = re.compile(r"(.*) (?:\((.*):(\d{1,9})\)|\[(.*)\])", re.S)


class Function(NamedTuple):
    name: str
    file: str
    line: int | None  # Where it begins. None for one that is not the project's own.

    @property
    def is_own(self) -> bool:
        return self.line is not None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.is_own else self.file

    @property
    def identity(self) -> tuple[str, str]:
        """The same on both sides, though lines move."""
        return self.name, self.file


def stack_key(stack: Sequence[Function]) -> str:
    """Of a library's frames, only those stay that the project calls itself, and the innermost."""
    kept = [
        function
        for depth, function in enumerate(stack)
        if function.is_own or (depth and stack[depth - 1].is_own) or depth == len(stack) - 1
    ]
    texts = (f"{f.name[:80]} ({f.place})" if f.is_own else f"{f.name[:80]} [{f.place}]" for f in kept)
    return ";".join([*dict.fromkeys(text.replace(";", ",") for text in texts)][-_MOST_FRAMES:])


def stack_of(key: str) -> list[Function]:
    found = ((text, _FUNCTION.fullmatch(text)) for text in key.split(";"))
    return [
        Function(m[1], m[2] or m[4] or "", int(m[3]) if m[3] else None) if m else Function(text, "", None)
        for text, m in found
    ]
