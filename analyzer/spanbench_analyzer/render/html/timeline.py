"""Each run's tool calls and marks along its own clock, with a scenario's modes on one scale."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate

from markupsafe import Markup

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.findings.runs.cells import TIMES
from spanbench_analyzer.findings.runs.spread import Modes
from spanbench_analyzer.findings.savings import is_warm
from spanbench_analyzer.render.context import shortened
from spanbench_analyzer.render.formats.document import counted, number
from spanbench_analyzer.render.html.charts import Chart, Range, Scale, Symbol
from spanbench_analyzer.render.html.room import Room

_SCENARIOS = 24
_MODES = 6
_RUNS = 240
_CALLS = 12_000
_CALLS_PER_RUN = 400
_MARKS = dict(zip(TIMES, (("good-answer", "First good answer"), ("full-proof", "Full proof")), strict=True))


@dataclass(frozen=True)
class Lane:
    run: Row
    chart: Markup
    remarks: list[str]


@dataclass(frozen=True)
class Timeline:
    scenario_id: str
    typical: list[Lane]  # For each mode, its middle run.
    others: list[Lane]


@dataclass(frozen=True)
class _Drawing:
    run: Row
    calls: list[Range]
    setup: list[Range]
    marks: list[Symbol]
    remarks: list[str]
    is_timed: bool  # If not, its calls are one unit wide, and only their order is known.

    @property
    def end(self) -> float:
        ends = [*(piece.end for piece in self.calls + self.setup), *(mark.x for mark in self.marks)]
        return max([self.run["wall_ms"] or 0, *ends] if self.is_timed else [0, *ends])


def timelines_of(replay: Replay, scenarios: dict[str, Modes], run_count: int, room: Room) -> list[Timeline]:
    groups = [
        _middle_first(runs)
        for modes in list(scenarios.values())[: room.limit(_SCENARIOS)]
        for runs in list(modes.values())[:_MODES]
    ]
    chosen = _within_room(groups, room)
    room.note(
        len(chosen),
        run_count,
        "Runs in the timelines",
        "from each mode's newest revision: its middle run, then failed and recent ones",
    )
    if not chosen:
        return []
    facts = _Facts(replay.of_runs(sorted(chosen)), room.limit(_CALLS_PER_RUN))
    by_scenario = defaultdict(list)
    for runs in groups:
        if drawings := [_drawing(run, facts) for run in runs if run["run_id"] in chosen]:
            by_scenario[runs[0]["scenario_id"]].append(drawings)
    room.note(facts.call_count, facts.logged_count, "Tool calls of those runs", "the first of each run")
    return [
        Timeline(name, _lanes([own[0] for own in modes]), _lanes([d for own in modes for d in own[1:]]))
        for name, modes in by_scenario.items()
    ]


def _middle_first(runs: list[Row]) -> list[Row]:
    ok = [run for run in runs if run["status"] == "ok"] or runs
    middle = sorted(ok, key=lambda run: run[TIMES[1]] or run["wall_ms"] or 0)[(len(ok) - 1) // 2]
    rest = (run for run in reversed(runs) if run is not middle)
    return [middle, *sorted(rest, key=lambda run: run["status"] == "ok")]


def _within_room(groups: list[list[Row]], room: Room) -> set[str]:
    """A run from each group in turn, so that every mode has one before any has two."""
    turns = ((turn, run) for runs in groups for turn, run in enumerate(runs))
    runs = [run for _, run in sorted(turns, key=lambda entry: entry[0])][: room.limit(_RUNS)]
    calls = accumulate(min(run["tool_calls"] or 0, room.limit(_CALLS_PER_RUN)) for run in runs)
    return {run["run_id"] for run, total in zip(runs, calls, strict=True) if total <= room.limit(_CALLS)}


class _Facts:
    """What the views know about some runs, by run id."""

    def __init__(self, replay: Replay, most_calls: int) -> None:
        self.most_calls = most_calls
        self.headers = {
            row["run_id"]: row
            for row in replay.sql("""
                SELECT run_id, start_ns, blocks FROM _run_headers LEFT JOIN _setup_blocks USING (run_id)
            """)
        }
        self.plan_changes: dict[str, list[int]] = defaultdict(list)
        for row in replay.sql("SELECT run_id, time_ns FROM marks WHERE mark = 'plan-changed' ORDER BY ALL"):
            self.plan_changes[row["run_id"]].append(row["time_ns"])
        rows = replay.sql(
            """SELECT run_id, seq, tool_name, kind, target, elapsed_ms, payload_chars, is_error, is_setup,
                is_counted, start_ns, end_ns, timestamp IS NOT NULL AS has_start,
                count(*) OVER (PARTITION BY run_id) AS logged
            FROM tool_events QUALIFY seq <= $1 ORDER BY run_id, seq""",
            [most_calls],
        )
        self.calls: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            self.calls[row["run_id"]].append(row)
        self.call_count = len(rows)
        self.logged_count = sum(calls[0]["logged"] for calls in self.calls.values())


def _drawing(run: Row, facts: _Facts) -> _Drawing:
    header, logged = facts.headers[run["run_id"]], facts.calls[run["run_id"]]
    blocks = [(block["start_ns"], block["end_ns"]) for block in header["blocks"] or []]
    setup = _merged(blocks + [(call["start_ns"], call["end_ns"]) for call in logged if call["is_setup"]])
    paused = setup if is_warm(run["mode"]) else []

    def clock(time_ns: int) -> float:
        """As in the view `runs`, a warm run's clock stands still during setup."""
        stood = sum(max(0, min(end, time_ns) - start) for start, end in paused)
        return max(0.0, float(time_ns - header["start_ns"] - stood) / 1e6)

    calls = [call for call in logged if call["is_counted"]]
    is_timed = not calls or any(call["has_start"] or call["elapsed_ms"] is not None for call in calls)
    ranges = []
    for place, call in enumerate(calls):
        start, end = (clock(call["start_ns"]), clock(call["end_ns"])) if is_timed else (place, place + 0.9)
        ranges.append(Range(start, end, call["kind"], _tip(call)))
    marks = [
        Symbol((piece.start + piece.end) / 2, 0, "failed", piece.tip)
        for piece, call in zip(ranges, calls, strict=True)
        if call["is_error"]
    ]
    shaded = []
    if is_timed:
        shaded = [Range(clock(start), clock(end), "setup", "Setup") for start, end in setup if not paused]
        for metric, (name, label) in _MARKS.items():
            if run[metric] is not None:
                marks.append(Symbol(run[metric], 0, name, f"{label}: {number(run[metric])} ms"))
        marks += [
            Symbol(clock(time_ns), 0, "plan-changed", "Plan changed")
            for time_ns in facts.plan_changes[run["run_id"]]
            if run["wall_ms"] is None or clock(time_ns) <= run["wall_ms"]  # A later mark has no time.
        ]
    remarks, most = _remarks(run, logged, is_timed), facts.most_calls + len(_MARKS)
    if max(len(shaded), len(marks)) > most:
        remarks.append(f"only the first {most} marks and setups drawn")
    return _Drawing(run, ranges, shaded[:most], marks[:most], remarks, is_timed)


def _merged(stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _tip(call: Row) -> str:
    failed = ", failed" if call["is_error"] else ""
    return (
        f"{call['seq']}. {shortened(call['tool_name'])} {shortened(call['target'])}: "
        f"{number(call['elapsed_ms'])} ms, {number(call['payload_chars'])} chars{failed}"
    )


def _remarks(run: Row, calls: list[Row], is_timed: bool) -> list[str]:
    remarks = ["no calls captured" if run["tool_calls"] is None else counted(run["tool_calls"], "call")]
    if run["token_proxy"] is not None:
        remarks.append(counted(run["token_proxy"], "token"))
    if calls and len(calls) < calls[0]["logged"]:
        remarks.append(f"only the first {len(calls)} drawn")
    if not is_timed:
        remarks.append("no times: in order only")
    elif not all(call["has_start"] for call in calls):
        remarks.append("laid end to end")
    if is_warm(run["mode"]) and run["setup_ms"]:
        remarks.append(f"{number(run['setup_ms'])} ms setup left out")
    return remarks


def _lanes(drawings: list[_Drawing]) -> list[Lane]:
    timed = [drawing for drawing in drawings if drawing.is_timed]
    longest = max((drawing.end for drawing in timed), default=0)
    size, unit = (60_000, "min") if longest > 600_000 else (1000, "s") if longest > 2000 else (1, "ms")
    time = Scale([longest / size], lambda value: f"{value:,g} {unit}")
    order = Scale((drawing.end for drawing in drawings if not drawing.is_timed), lambda _: "")
    lanes = []
    for drawing in drawings:
        scale, per = (time, size) if drawing.is_timed else (order, 1)
        chart = Chart.lane(scale, 40, labelled=bool(timed) and drawing is timed[-1])
        wall = drawing.run["wall_ms"] if drawing.is_timed else None
        whole = [Range(0, wall, "whole", f"The whole run: {number(wall)} ms")] if wall else []
        for pieces, thickness in ((drawing.setup, 22), (whole, 2), (drawing.calls, 14)):
            chart.ranges((p._replace(start=p.start / per, end=p.end / per) for p in pieces), thickness)
        chart.symbols(mark._replace(x=mark.x / per) for mark in drawing.marks)
        times = ", ".join(mark.tip for mark in drawing.marks if mark.name != "failed")
        lanes.append(Lane(drawing.run, chart.svg(f"Tool calls over time. {times}"), drawing.remarks))
    return lanes
