"""One side of a scenario: its runs, and each tool's part in them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.findings.runs.cells import Cell, cells_of, run_table
from spanbench_core import vocabulary as v
from .causes import Breakdowns

# Each kind of breakdown that a run's calls have: its column in `tool_usage`, and how much of that makes one unit.
_BREAKDOWNS = {
    "results": ("chars", 4),
    "structured_results": ("structured_chars", 4),
    "tool_time": ("busy_ms", 1),
}


class ScenarioSide(NamedTuple):
    cell: Cell
    tools: dict[str, list[Row]]  # The rows of `tool_usage` in its ok runs, by tool.
    schemas: dict[str, list[Row]]  # Those of `tool_schemas`.
    replay: Replay

    def counts(self, tool_name: str, column: str) -> list[int]:
        """One for each ok run."""
        known = [row[column] or 0 for row in self.tools.get(tool_name, [])]
        return known + [0] * (len(self.cell.ok_run_ids) - len(known))

    def expected(self) -> set[str]:
        """All that its answer key asks for."""
        names = v.EXPECT_FILES, v.EXPECT_FACTS, v.EXPECT_ANSWER
        lists = ", ".join(f"text_list(attributes['{name}'])" for name in names)
        return {row["text"] for row in self.rows(f"unnest(flatten([{lists}])) AS text FROM _run_headers")}

    def was_paused(self) -> bool:
        return self.cell.is_scripted and bool(
            self.rows("run_id FROM _run_headers", f"AND attributes['{v.WAS_PAUSED}'] = 'true'")
        )

    def breakdowns(self) -> Breakdowns:
        """Each tool's mean in a run; None where one of its calls has no known part."""

        def means(by_tool: dict[str, list[Row]], column: str, size: int) -> dict[str, float | None]:
            parts, runs = (
                {tool: [row[column] for row in rows] for tool, rows in by_tool.items()},
                self.cell.ok_run_ids,
            )
            return {
                tool: None if None in own else math.fsum(own) / size / len(runs)
                for tool, own in parts.items()
            }

        found = {kind: means(self.tools, *part) for kind, part in _BREAKDOWNS.items()}
        return found | {"schemas": means(self.schemas, "chars", 4)}

    def largest(self, tool_name: str) -> list[int]:
        """Sizes that no single result of the tool is over."""
        return self.counts(tool_name, "chars") + self.counts(tool_name, "structured_chars")

    def results_over(self, chars: float) -> dict[str, tuple[float, int]]:
        """By tool: how many there are in a mean run, and the size of the largest."""
        rows = self.rows(
            "tool_name, count(*) AS count, max(size) AS most "
            "FROM (SELECT *, greatest(payload_chars, structured_chars) AS size FROM tool_events)",
            f"AND size > {chars} GROUP BY tool_name ORDER BY tool_name",
        )
        return {row["tool_name"]: (row["count"] / len(self.cell.ok_run_ids), row["most"]) for row in rows}

    def rows(self, select: str, rest: str = "") -> list[Row]:
        return self.replay.sql(f"SELECT {select} WHERE run_id IN {text_rows(self.cell.ok_run_ids)} {rest}")


class Runs:
    """Some runs, read once for all the sides that are made of them."""

    def __init__(self, replay: Replay, run_ids: Iterable[str]) -> None:
        self.replay = replay.of_runs(run_ids)
        self._table = run_table(self.replay)
        self._by_view: dict[str, dict[str, list[Row]]] = {}
        for view in ("tool_usage", "tool_schemas"):
            by_run = self._by_view[view] = defaultdict(list)
            for row in self.replay.sql(f"FROM {view} ORDER BY tool_name"):
                by_run[row["run_id"]].append(row)

    def sides(self, run_ids: list[str]) -> dict[tuple[str, str], ScenarioSide]:
        """By scenario and mode."""
        cells = cells_of(self._table.filter(self._table["run_id"].is_in(run_ids))) if run_ids else {}
        return {key: self._side(cell) for key, cell in cells.items()}

    def _side(self, cell: Cell) -> ScenarioSide:
        tools, schemas = (self._by_tool(by_run, cell) for by_run in self._by_view.values())
        return ScenarioSide(cell, tools, schemas, self.replay)

    @staticmethod
    def _by_tool(by_run: dict[str, list[Row]], cell: Cell) -> dict[str, list[Row]]:
        tools = defaultdict(list)
        for row in (row for run_id in cell.ok_run_ids for row in by_run[run_id]):
            tools[row["tool_name"]].append(row)
        return dict(sorted(tools.items()))
