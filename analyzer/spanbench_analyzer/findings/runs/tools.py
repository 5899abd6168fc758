"""Each tool's part in a cell's runs, and which tools or schemas account for a change."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.metrics import RUN_METRICS
from spanbench_analyzer.notes import Note
from spanbench_core import vocabulary as v
from .cells import Cell, tidy
from .changes import Change

_MAX_TOOLS = 3
_MIN_SHARE = 0.1  # A tool is named when it moved by this much of what the tool that moved most did.

Amounts = Mapping[str, float | None]


class ToolChange(Struct):
    """A tool's mean per run: its results' tokens, its milliseconds, or for context_proxy its schema's tokens."""

    scenario_id: str
    mode: str
    metric: str
    tool_name: str
    base: float | None
    head: float | None


class Usage(NamedTuple):
    """One side of a comparison."""

    cell: Cell
    tools: dict[str, list[Row]]  # The rows of `tool_usage` in its ok runs, by tool.
    expected: set[str]  # All that its answer key asks for.

    def counts(self, tool_name: str, column: str) -> list[int]:
        """One for each ok run."""
        known = [row[column] or 0 for row in self.tools.get(tool_name, [])]
        return known + [0] * (len(self.cell.ok_run_ids) - len(known))


def usage_of(replay: Replay, cell: Cell) -> Usage:
    tools = defaultdict(list)
    for row in replay.sql(f"FROM tool_usage WHERE run_id IN {text_rows(cell.ok_run_ids)} ORDER BY tool_name"):
        tools[row["tool_name"]].append(row)
    keys = (f"text_list(attributes['{name}'])" for name in (v.EXPECT_FILES, v.EXPECT_FACTS, v.EXPECT_ANSWER))
    expected = replay.sql(f"""
        SELECT DISTINCT unnest(flatten([{", ".join(keys)}])) AS text
        FROM _run_headers WHERE run_id IN {text_rows(cell.ok_run_ids)}
    """)
    return Usage(cell, dict(tools), {row["text"] for row in expected})


def tools_behind(replay: Replay, base: Cell, head: Cell, changes: list[Change]) -> list[ToolChange]:
    moved = {c.metric for c in changes if c.verdict in ("REGRESSION", "IMPROVEMENT")}
    # Of metrics that a tool has the same part in, the last stands for all.
    amounts = {m.per_tool: m.name for m in RUN_METRICS.values() if m.per_tool and m.name in moved}
    sources = [(metric, amount, "tool_usage") for amount, metric in amounts.items()]
    if "context_proxy" in moved:
        sources.append(("context_proxy", "total(chars) / 4", "tool_schemas"))
    return [
        ToolChange(head.scenario_id, head.mode, metric, *figures)
        for metric, amount, view in sources
        for figures in _moved_most(*(_per_run(replay, cell, amount, view) for cell in (base, head)))
    ]


def context_causes(replay: Replay, base: Cell, head: Cell) -> Iterator[Note]:
    """The parts of the context proxy that moved by a tenth or more."""
    codes = "moved_tool_schema_chars", "moved_instruction_chars", "moved_tool_calls", "moved_chars_surfaced"
    medians = ", ".join(f"median({code.removeprefix('moved_')}) AS {code}" for code in codes)
    before, after = (
        replay.sql(f"SELECT {medians} FROM runs WHERE run_id IN {text_rows(cell.ok_run_ids)}")[0]
        for cell in (base, head)
    )
    for code in codes:
        old, new = before[code], after[code]
        if old is not None and new is not None and abs(new - old) > _MIN_SHARE * old:
            yield Note(code, before=old, after=new)


def _moved_most(before: Amounts, after: Amounts) -> Iterator[tuple[str, float | None, float | None]]:
    deltas = {
        name: abs(new - old)
        for name in sorted({*before, *after})
        if (old := before.get(name, 0)) is not None and (new := after.get(name, 0)) is not None and old != new
    }
    for name in sorted(deltas, key=lambda name: -deltas[name])[:_MAX_TOOLS]:
        if deltas[name] >= _MIN_SHARE * max(deltas.values()):
            yield name, tidy(before.get(name, 0), 3), tidy(after.get(name, 0), 3)


def _per_run(replay: Replay, cell: Cell, amount: str, view: str) -> Amounts:
    rows = replay.sql(f"""
        SELECT tool_name, {amount} / {len(cell.ok_run_ids)} AS mean FROM {view}
        WHERE run_id IN {text_rows(cell.ok_run_ids)} GROUP BY tool_name
    """)
    return {row["tool_name"]: row["mean"] for row in rows}
