"""Leaves out empty blocks, and makes long lists and wide tables smaller."""

from collections.abc import Sequence
from itertools import compress, count

from .figures import UNKNOWN, counted
from .formats.document import Block, Bullets, Heading, Paragraph, Table


def bullets(items: Sequence[str]) -> list[Block]:
    return [Bullets(items)] if items else []


def titled(title: str, blocks: Sequence[Block], level: int = 2) -> list[Block]:
    """Nothing where there is nothing to go under the title."""
    return [Heading(title, level), *blocks] if blocks else []


def tables(columns: Sequence[str], rows: Sequence[Sequence[str]], align: str = "") -> list[Block]:
    return [Table(columns, rows, align)] if rows else []


def capped(items: Sequence[str], limit: int) -> list[str]:
    return [*items[:limit], f"and {len(items) - limit} more"] if len(items) > limit + 1 else list(items)


def capped_table(table: Table, limit: int, where: str = "in summary.json") -> list[Block]:
    shown, left = Table(table.columns, table.rows[:limit], table.align), len(table.rows) - limit
    return [shown, Paragraph(f"{counted(left, 'more row')} {where}.")] if left > 0 else [shown]


def known_columns(table: Table, always: int = 0) -> Table:
    """Without the columns in which every row is unknown. The first `always` stay in any case."""
    known = ({row[place] for row in table.rows} != {UNKNOWN} for place in range(len(table.columns)))
    return only_columns(table, [place < always or is_known for place, is_known in enumerate(known)])


def only_columns(table: Table, kept: Sequence[bool]) -> Table:
    align = "".join("lr"[table.is_right(place)] for place in compress(count(), kept))
    return Table([*compress(table.columns, kept)], [[*compress(row, kept)] for row in table.rows], align)
