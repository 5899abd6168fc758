"""Makes long lists and wide tables smaller."""

from collections.abc import Sequence

from .figures import UNKNOWN, counted
from .formats.document import Block, Bullets, Paragraph, Table


def bullets(items: Sequence[str]) -> list[Block]:
    return [Bullets(items)] if items else []


def capped(items: Sequence[str], limit: int) -> list[str]:
    return [*items[:limit], f"and {len(items) - limit} more"] if len(items) > limit + 1 else list(items)


def capped_table(table: Table, limit: int, where: str = "in summary.json") -> list[Block]:
    shown, left = Table(table.columns, table.rows[:limit], table.align), len(table.rows) - limit
    return [shown, Paragraph(f"{counted(left, 'more row')} {where}.")] if left > 0 else [shown]


def known_columns(table: Table, always: int = 0) -> Table:
    """Without the columns in which every row is unknown. The first `always` stay in any case."""
    kept = [
        place
        for place in range(len(table.columns))
        if place < always or not table.rows or any(row[place] != UNKNOWN for row in table.rows)
    ]
    return Table(
        [table.columns[place] for place in kept],
        [[row[place] for place in kept] for row in table.rows],
        "".join("r" if table.is_right(place) else "l" for place in kept),
    )
