"""The verdict on an MCP server's contract and on what its results hold, and how each tool's tokens moved."""

from collections.abc import Iterator, Mapping, Sequence

from spanbench_analyzer.engine.replay import Row
from spanbench_core import losses
from spanbench_core.notes import Note
from .result import Change, ToolMove
from .runs import ScenarioSide

_MOST_KEYS = 12  # More losses than this are one change of the contract, or of the results.
_LEAST_MOVE = 0.02  # Results hold paths and times, whose lengths vary.


def lost_promises(differences: Sequence[Row], allowed: Mapping[str, str]) -> Iterator[Change]:
    """`differences` are those that the check logged."""
    groups = (
        ("contract", losses.IN_A_CONTRACT, losses.OTHER_CONTRACT),
        ("reply", losses.IN_A_RESULT, losses.OTHER_REPLY),
    )
    for metric, kinds, whole in groups:
        own = [row for row in differences if row["kind"] in kinds]
        for row in own:
            key = losses.of_tool(row["kind"], row["tool"], row["place"])
            is_named = key in allowed or (len(own) <= _MOST_KEYS and whole not in allowed)
            change = Change(metric, "", None, None, verdict="REGRESSION", tool_name=row["tool"] or None)
            change.notes, change.loss = [Note("tool_lost", loss=key)], key if is_named else whole
            yield change


def other_differences(differences: Sequence[Row]) -> list[Note]:
    lost = {row["tool"] for row in differences if row["kind"] in (*losses.IN_A_RESULT, "emptied")}
    names = [row["tool"] for row in differences if row["kind"] == "differs" and row["tool"] not in lost]
    return [Note("results_differ", names=names)] if names else []


def over_cap(base: ScenarioSide, head: ScenarioSide, cap_tokens: float | None) -> Iterator[Change]:
    """Each tool of which more results are over the cap. Only where we are the client is it known to be MCP's."""
    if not cap_tokens or head.cell.labels["driver"] not in (["plan"], ["model"]):
        return
    if all((chars or 0) <= 4 * cap_tokens for tool in head.tools for chars in head.largest(tool)):
        return
    before, after = (side.results_over(4 * cap_tokens) for side in (base, head))
    for tool, (count, chars) in after.items():
        if count > before.get(tool, (0, 0))[0]:
            note = Note("over_cap", tool=tool, tokens=chars / 4, cap=cap_tokens)
            loss = losses.of_tool("over_cap", tool)
            yield Change(
                "contract", "", None, None, verdict="REGRESSION", notes=[note], loss=loss, tool_name=tool
            )


def tool_moves(base: ScenarioSide, head: ScenarioSide) -> Iterator[ToolMove]:
    """A model's calls vary from run to run, so results count only where the calls are fixed."""
    before, after = base.breakdowns(), head.breakdowns()
    for tool in sorted(
        {tool for side in (before, after) for kind in ("schemas", "results") for tool in side[kind]}
    ):
        schema, results, structured = (
            [None if (tokens := side[kind].get(tool)) is None else round(tokens) for side in (before, after)]
            for kind in ("schemas", "results", "structured_results")
        )
        has_moved = (head.cell.is_plan or head.cell.is_scripted) and any(
            abs((new or 0) - (old or 0)) > max(_LEAST_MOVE * (old or 0), 2)
            for old, new in (results, structured)
        )
        if schema[0] != schema[1] or has_moved:
            yield ToolMove(tool, *schema, *results, *structured)
