"""Two runs side by side."""

from spanbench_analyzer.findings.bill.difference import CallPair, Cause, ComparedCall, ComparedRun, Difference
from spanbench_analyzer.render.figures import counted, dollars, duration, number, shortened
from spanbench_analyzer.render.formats.document import Block, Paragraph, Table
from spanbench_analyzer.render.lists import tables, titled
from .profile import SOURCES

_UNITS = {"carried_tokens": "input tokens", "payload_chars": "characters of results"}


def difference_blocks(difference: Difference, limit: int) -> list[Block]:
    sides = difference.first, difference.second
    columns = ["run", "scenario", "mode", "cost", "input", "output", "model calls", "tool calls", "time"]
    blocks: list[Block] = [
        Paragraph(f"{_answer(difference)} {_parting(difference)}"),
        Table(columns, [_side_row(name, side) for name, side in zip("AB", sides, strict=True)], "lllrrrrrr"),
    ]
    if difference.metric:
        rows = [[_name(c), number(c.first), number(c.second), f"{c.change:+,}"] for c in difference.causes]
        columns = [_UNITS[difference.metric], "A", "B", "change"]
        blocks += titled("What accounts for it", tables(columns, rows[:limit]))
    differing = [step for step in difference.steps if _outcome(step.first) != _outcome(step.second)]
    columns = ["A", "B", "tool", "target", "characters in A", "in B"]
    blocks += titled("The calls that differ", tables(columns, [*map(_step_row, differing[:limit])], "rrllrr"))
    if len(differing) > limit:
        blocks.append(Paragraph(f"And {len(differing) - limit:,} more. --verbose lists them all."))
    return blocks


def _answer(difference: Difference) -> str:
    if difference.metric is None:
        return "A run lacks both its usage and its results' sizes, so only their calls are compared."
    unit, change = _UNITS[difference.metric], sum(cause.change for cause in difference.causes)
    if not change:
        return f"Both runs have as many {unit}."
    main = next(cause for cause in difference.causes if cause.change * change > 0)
    return (
        f"B has {abs(change):,} {'more' if change > 0 else 'fewer'} {unit} than A. "
        f"The largest cause is {_name(main)} ({main.change:+,})."
    )


def _parting(difference: Difference) -> str:
    shared = difference.shared_start
    if shared == len(difference.steps):
        return "They made the same tool calls."
    where = f"after {counted(shared, 'tool call')}" if shared else "at their first tool call"
    return f"They part {where}."


def _name(cause: Cause) -> str:
    return f"the results of {cause.tool_name}" if cause.tool_name else SOURCES[cause.source].partition(":")[0]


def _side_row(name: str, side: ComparedRun) -> list[str]:
    counts = side.input_tokens, side.output_tokens, side.llm_calls, side.tool_calls
    about = f"{name}: {side.run_id[:8]}", side.scenario_id, side.mode
    return [*about, dollars(side.cost_usd), *map(number, counts), duration(side.wall_ms)]


def _outcome(call: ComparedCall | None) -> str:
    return "" if call is None else number(call.payload_chars) + " (failed)" * call.is_error


def _step_row(step: CallPair) -> list[str]:
    calls = step.first, step.second
    own = next(filter(None, calls))
    places = (f"#{call.seq}" if call else "" for call in calls)
    return [*places, own.tool_name, shortened(own.target, 48), *map(_outcome, calls)]
