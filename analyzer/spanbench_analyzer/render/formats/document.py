"""A report as a list of blocks of plain text. Each format escapes that text in its own renderer."""

from collections.abc import Sequence

from msgspec import Struct


class Heading(Struct, frozen=True):
    text: str
    level: int = 2


class Paragraph(Struct, frozen=True):
    text: str


class Bullets(Struct, frozen=True):
    items: Sequence[str]


class Table(Struct, frozen=True):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""  # "l" or "r" for each column; by default the first is left and the rest right.

    def is_right(self, index: int) -> bool:
        return self.align[index : index + 1] == "r" if self.align else index > 0


class Code(Struct, frozen=True):
    """Lines to be shown as they are."""

    text: str


Block = Heading | Paragraph | Bullets | Table | Code
