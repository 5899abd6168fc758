"""One side of a scenario: its runs, and each tool's part in them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.findings.runs.cells import Cell, cells_of, run_table
from spanbench_core import vocabulary as v
from .causes import Breakdowns

# Each kind of breakdown that a run has: the view that holds it by tool, and a tool's part.
_BREAKDOWNS = {
    "results": ("tool_usage", "chars / 4"),
    "structured_results": ("tool_usage", "structured_chars / 4"),
    "tool_time": ("tool_usage", "busy_ms"),
    "schemas": ("tool_schemas", "chars / 4"),
}


class ScenarioSide(NamedTuple):
    cell: Cell
    tools: dict[str, list[Row]]  # The rows of `tool_usage` in its ok runs, by tool.
    replay: Replay

    def counts(self, tool_name: str, column: str) -> list[int]:
        """One for each ok run."""
        known = [row[column] or 0 for row in self.tools.get(tool_name, [])]
        return known + [0] * (len(self.cell.ok_run_ids) - len(known))

    def expected(self) -> set[str]:
        """All that its answer key asks for."""
        names = v.EXPECT_FILES, v.EXPECT_FACTS, v.EXPECT_ANSWER
        lists = ", ".join(f"text_list(attributes['{name}'])" for name in names)
        return {row["text"] for row in self._rows(f"unnest(flatten([{lists}])) AS text FROM _run_headers")}

    def breakdowns(self) -> Breakdowns:
        """Each tool's mean in a run; None where one of its calls has no known part."""
        found: dict[str, dict[str, float | None]] = {}
        for kind, (view, part) in _BREAKDOWNS.items():
            mean = f"if(count({part}) = count(*), fsum({part}) / {len(self.cell.ok_run_ids)}, NULL)"
            rows = self._rows(f"tool_name, {mean} AS mean FROM {view}", "GROUP BY tool_name")
            found[kind] = {row["tool_name"]: row["mean"] for row in rows}
        return found

    def _rows(self, select: str, rest: str = "") -> list[Row]:
        return self.replay.sql(f"SELECT {select} WHERE run_id IN {text_rows(self.cell.ok_run_ids)} {rest}")


class Runs:
    """Some runs, read once for all the sides that are made of them."""

    def __init__(self, replay: Replay, run_ids: Iterable[str]) -> None:
        self.replay = replay.of_runs(run_ids)
        self._table = run_table(self.replay)
        self._usage: dict[str, list[Row]] = defaultdict(list)
        for row in self.replay.sql("FROM tool_usage ORDER BY tool_name"):
            self._usage[row["run_id"]].append(row)

    def sides(self, run_ids: list[str]) -> dict[tuple[str, str], ScenarioSide]:
        """By scenario and mode."""
        cells = cells_of(self._table.filter(self._table["run_id"].is_in(run_ids))) if run_ids else {}
        return {key: self._side(cell) for key, cell in cells.items()}

    def _side(self, cell: Cell) -> ScenarioSide:
        tools = defaultdict(list)
        for row in (row for run_id in cell.ok_run_ids for row in self._usage[run_id]):
            tools[row["tool_name"]].append(row)
        return ScenarioSide(cell, dict(sorted(tools.items())), self.replay)
