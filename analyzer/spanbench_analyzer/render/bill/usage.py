"""Tables of tokens and dollars."""

from collections.abc import Sequence

from spanbench_analyzer.findings.bill.spending import Move
from spanbench_analyzer.findings.bill.usage import Spent
from spanbench_analyzer.render.figures import counted, dollars, number, shortened
from spanbench_analyzer.render.formats.document import Block, Table
from spanbench_analyzer.render.lists import bullets, tables
from spanbench_analyzer.render.wording import worded
from spanbench_core.notes import Note

TOKEN_COLUMNS = ("input", "cache reads", "cache writes", "output")
LIST_PRICES = (
    "Costs are at list prices, or those in your settings. A subscription or a discount is billed otherwise."
)


def cost_text(spent: Spent) -> str:
    is_unpriced = spent.cost_usd is None and spent.unpriced_models
    return "unpriced" if is_unpriced else dollars(spent.cost_usd, spent.has_whole_cost)


def amount_text(spent: Spent, in_dollars: bool) -> str:
    return cost_text(spent) if in_dollars else f"{tokens_text(spent, spent.input_tokens)} input tokens"


def tokens_text(spent: Spent, count: int | None) -> str:
    return ("" if spent.has_all_tokens or count is None else "≥ ") + number(count)


def usage_table(rows: Sequence[Spent], total: Spent | None = None) -> Table:
    keys = list(rows[0].keys)
    names = [[shortened(row.keys[key], 48) or f"no {key}" for key in keys] for row in rows]
    lines = [[*own, *_figures(row)] for own, row in zip(names, rows, strict=True)]
    if total and len(rows) > 1:
        lines.append(["total", *[""] * (len(keys) - 1), *_figures(total)])
    columns = ["week of" if key == "week" else key for key in keys]
    return Table([*columns, "cost", "model calls", *TOKEN_COLUMNS], lines, "l" * len(keys) + "r" * 6)


def _figures(row: Spent) -> list[str]:
    counts = row.input_tokens, row.cached_tokens, row.cache_write_tokens, row.output_tokens
    return [cost_text(row), number(row.calls), *(tokens_text(row, count) for count in counts)]


def note_blocks(notes: Sequence[Note], total: Spent) -> list[Block]:
    return bullets([f"{worded(note)}." for note in notes] + [LIST_PRICES] * (total.cost_usd is not None))


def costliest_text(session: Spent) -> str:
    place = f" in {shortened(project, 48)}" if (project := session.keys["project"]) else ""
    amount = amount_text(session, bool(session.cost_usd))
    return f"The costliest session{place} took {amount}: analyze profile {str(session.keys['session'])[:8]}"


def move_text(move: Move) -> str:
    """With the calls, so that less work does not look like a saving."""
    before, now = (
        f"{cost_text(side)} for {counted(side.calls, 'model call')}" if side else "no model call"
        for side in (move.before, move.now)
    )
    return f"The largest change from the period before is in {_move_row(move)[0]}: {before} → {now}."


def move_tables(moves: Sequence[Move], limit: int) -> list[Block]:
    blocks: list[Block] = []
    for key in ("project", "model"):
        rows = [_move_row(move) for move in moves if move.key == key]
        blocks += tables(
            [key, "cost before", "now", "change", "calls before", "now", "input before", "now"], rows[:limit]
        )
    return blocks


def _move_row(move: Move) -> list[str]:
    costs = (cost_text(side) if side else "$0.00" for side in (move.before, move.now))
    inputs = (tokens_text(side, side.input_tokens) if side else "0" for side in (move.before, move.now))
    calls = (number(side.calls if side else 0) for side in (move.before, move.now))
    name = shortened(move.name, 48) or f"no {move.key}"
    return [name, *costs, dollars(move.change_usd, signed=True), *calls, *inputs]
