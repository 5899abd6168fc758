"""A report as a list of blocks of plain text. Each format escapes that text in its own renderer."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""  # "l" or "r" for each column; by default the first is left and the rest right.

    def is_right(self, index: int) -> bool:
        return self.align[index : index + 1] == "r" if self.align else index > 0


@dataclass(frozen=True)
class Code:
    """Lines to be shown as they are."""

    text: str


Block = Heading | Paragraph | Bullets | Table | Code
