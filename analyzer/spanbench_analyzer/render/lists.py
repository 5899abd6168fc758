"""Cuts long lists and tables short, and says by how much."""

from collections.abc import Sequence

from .figures import counted
from .formats.document import Block, Paragraph, Table


def capped(items: Sequence[str], limit: int) -> list[str]:
    return [*items[:limit], f"and {len(items) - limit} more"] if len(items) > limit + 1 else list(items)


def capped_table(table: Table, limit: int, where: str = "in summary.json") -> list[Block]:
    shown, left = Table(table.columns, table.rows[:limit], table.align), len(table.rows) - limit
    return [shown, Paragraph(f"{counted(left, 'more row')} {where}.")] if left > 0 else [shown]
