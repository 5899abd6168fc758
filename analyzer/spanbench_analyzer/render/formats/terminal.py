"""Plain aligned text. Rows are never cut or wrapped, so they can be copied and piped."""

import shutil
import sys
import textwrap
from collections.abc import Iterable

from rich.cells import cell_len

from spanbench_core.errors import printable
from .document import Block, Bullets, Code, Heading, Paragraph, Table


def to_terminal(blocks: Iterable[Block]) -> str:
    width = min(shutil.get_terminal_size().columns, 110) if sys.stdout.isatty() else sys.maxsize
    return "\n\n".join(_block(block, width) for block in blocks)


def _block(block: Block, width: int) -> str:
    def fill(text: str, first: str = "", later: str = "") -> str:
        options = textwrap.TextWrapper(width, first, later, break_long_words=False, break_on_hyphens=False)
        return options.fill(printable(text))

    match block:
        case Heading(text, level):
            title = printable(text)
            return title if level > 2 else f"{title}\n{('=' if level == 1 else '-') * cell_len(title)}"
        case Paragraph(text):
            return fill(text)
        case Bullets(items):
            return "\n".join(fill(item, "- ", "  ") for item in items)
        case Code(text):
            return "\n".join(f"    {printable(line.expandtabs())}".rstrip() for line in text.split("\n"))
        case Table():
            return _table(block)


def _table(table: Table) -> str:
    rows = [[printable(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def pad(index: int, cell: str) -> str:
        space = " " * (widths[index] - cell_len(cell))
        return space + cell if table.is_right(index) else cell + space

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in rows)
