"""A line for each tool whose schema or results moved."""

from collections.abc import Sequence

from spanbench_analyzer.findings.gate.result import ScenarioCase, ToolMove
from spanbench_analyzer.render.figures import number
from spanbench_analyzer.render.formats.document import Block, Heading, Table
from spanbench_analyzer.render.lists import capped_table

_MOST_TOOLS = 60
_Pair = tuple[int | None, int | None]


def tool_blocks(cases: Sequence[ScenarioCase]) -> list[Block]:
    """A tool's results are added up over the scenarios in which they moved. Of an edited plan, one version counts."""
    plans = {
        (case.scenario_id, case.mode): case
        for case in sorted(cases, key=lambda case: (bool(case.tools), case.name or ""))
    }
    moves: dict[tuple[str, str], list[ToolMove]] = {}
    for case in plans.values():
        for move in case.tools:
            moves.setdefault((case.mode, move.tool_name), []).append(move)
    has_modes, rows = len({mode for mode, _ in moves}) > 1, []
    for (mode, tool), own in moves.items():
        schema, results, structured = (_sides(own, part) for part in ("schema", "results", "structured"))
        cells = [
            _step(schema, "new", "gone"),
            _step(results),
            "" if structured == results else _step(structured),
        ]
        size = max(abs((after or 0) - (before or 0)) for before, after in (schema, results, structured))
        rows.append((size, [f"{tool} in {mode}" if has_modes else tool, *cells]))
    ordered = [cells for _, cells in sorted(rows, key=lambda row: (-row[0], row[1]))]
    headings = ["Tool", "Schema, on each turn", "Results", "As structuredContent"]
    kept = [n for n in range(len(headings)) if any(cells[n] for cells in ordered)]
    table = Table(
        [headings[n] for n in kept], [[cells[n] for n in kept] for cells in ordered], "lrrr"[: len(kept)]
    )
    return [Heading("Tokens by tool"), *capped_table(table, _MOST_TOOLS)] if ordered else []


def _sides(moves: Sequence[ToolMove], part: str) -> _Pair:
    known = (
        [n for move in moves if (n := getattr(move, f"{side}_{part}")) is not None]
        for side in ("baseline", "current")
    )
    before, after = ((max(own) if part == "schema" else sum(own)) if own else None for own in known)
    return before, after


def _step(pair: _Pair, lacked: str = "0", lacks: str = "0") -> str:
    before, after = pair
    if before == after:
        return "" if before is None else number(before)
    return f"{lacked if before is None else number(before)} → {lacks if after is None else number(after)}"
