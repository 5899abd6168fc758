"""Two runs' tool calls side by side, and what accounts for the difference in their bills."""

import difflib

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay

# Past so many calls, the commonest anchor no match, or aligning would take quadratic time.
_EXACT_UP_TO = 2000
# What the causes can be in, the best first: the column that both runs must know, and its parts.
_AMOUNTS = {
    "carried_tokens": ("input_tokens", "run_id, source, tool_name, carried_tokens AS n FROM context_items"),
    "payload_chars": ("chars_surfaced", "run_id, 'tool' AS source, tool_name, chars AS n FROM tool_usage"),
}


class ComparedRun(Struct):
    run_id: str
    scenario_id: str
    mode: str
    tool_calls: int | None
    llm_calls: int | None
    wall_ms: float | None
    chars_surfaced: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


class ComparedCall(Struct):
    seq: int
    tool_name: str
    target: str | None
    is_error: bool
    payload_chars: int | None
    carried_tokens: int | None


class CallPair(Struct):
    """Calls of the same tool on the same target, or a call that only one run made."""

    first: ComparedCall | None
    second: ComparedCall | None


class Cause(Struct):
    source: str
    tool_name: str | None
    first: int
    second: int
    change: int


class Difference(Struct):
    first: ComparedRun
    second: ComparedRun
    shared_start: int  # How many calls both made before they part.
    steps: list[CallPair]
    metric: str | None  # What the causes are in: carried_tokens, or payload_chars without usage.
    causes: list[Cause]  # Their changes add up to the whole difference.


def difference_between(whole: Replay, run_ids: list[str]) -> Difference:
    replay = whole.of_runs(run_ids)
    sides = [replay.structs(ComparedRun, "FROM runs WHERE run_id = ?", [own])[0] for own in run_ids]
    query = """
        SELECT seq, events.tool_name, events.target, is_error, payload_chars, carried_tokens
        FROM tool_events AS events LEFT JOIN context_items AS items ON items.run_id = events.run_id AND tool_seq = seq
        WHERE is_counted AND events.run_id = ? ORDER BY seq
    """
    first, second = (replay.structs(ComparedCall, query, [own]) for own in run_ids)
    names = [[(call.tool_name, call.target) for call in calls] for calls in (first, second)]
    is_long = len(first) + len(second) > 2 * _EXACT_UP_TO
    matcher = difflib.SequenceMatcher(None, names[0], names[1], autojunk=is_long)
    steps: list[CallPair] = []
    for change, start, end, other_start, other_end in matcher.get_opcodes():
        ours, theirs = first[start:end], second[other_start:other_end]
        if change == "equal":
            steps += map(CallPair, ours, theirs)
        else:
            steps += [*(CallPair(call, None) for call in ours), *(CallPair(None, call) for call in theirs)]
    shared = next((i for i, step in enumerate(steps) if not (step.first and step.second)), len(steps))
    for metric, (column, parts) in _AMOUNTS.items():
        if all(getattr(side, column) is not None for side in sides):
            query = f"""
                SELECT source, tool_name, known(if(run_id = $1, n, 0)) AS first, known(if(run_id = $2, n, 0)) AS second,
                    second - first AS change
                FROM (SELECT {parts}) GROUP BY source, tool_name HAVING change <> 0 ORDER BY abs(change) DESC, 1, 2
            """
            causes = replay.structs(Cause, query, run_ids)
            return Difference(sides[0], sides[1], shared, steps, metric, causes)
    return Difference(sides[0], sides[1], shared, steps, None, [])
