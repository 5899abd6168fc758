"""Each run's tool calls and marks along its own clock, with a scenario's modes on one scale."""

from collections import defaultdict
from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings import Row
from spanbench_analyzer.findings.runs.timelines import Course, Folding
from spanbench_analyzer.render.figures import counted, duration, number, shortened
from spanbench_core.metrics import RUN_METRICS
from spanbench_core.settings.modes import is_warm
from .charts import Chart, Range, Scale, Symbol
from .limits import PageLimits

_MAX_MARKS = 402
_MARKS = {"time_to_first_good_answer_ms": "good-answer", "time_to_full_proof_ms": "full-proof"}


class Lane(NamedTuple):
    run: Row
    chart: Markup
    remarks: list[str]
    calls: list[tuple[Row, float]]  # Each with its size, as a share of the scenario's largest.


class Timeline(NamedTuple):
    scenario_id: str
    typical: list[Lane]  # For each mode, its middle run.
    others: list[Lane]


class _Drawing(NamedTuple):
    run: Row
    listed: list[Row]
    folding: Folding
    calls: list[Range]
    setup: list[Range]
    marks: list[Symbol]
    remarks: list[str]
    is_timed: bool  # If not, its calls are one unit wide, and only their order is known.

    @property
    def end(self) -> float:
        ends = [*(piece.end for piece in self.calls + self.setup), *(mark.x for mark in self.marks)]
        return self.folding.at(max([self.run["wall_ms"] or 0, *ends] if self.is_timed else [0, *ends]))


def timelines_of(groups: list[list[Course]], run_count: int, limits: PageLimits) -> list[Timeline]:
    courses, by_scenario = [course for group in groups for course in group], defaultdict(list)
    which = "of the scenarios with the worst savings, then the costliest, then the newest"
    limits.note(len(courses), run_count, "Runs in the timelines", which)
    drawn, logged = sum(len(c.calls) for c in courses), sum(c.logged_calls for c in courses)
    limits.note(drawn, logged, "Tool calls of those runs", "the first of each run")
    for group in groups:
        by_scenario[group[0].run["scenario_id"]].append(
            [_drawing(c, limits.scaled(_MAX_MARKS)) for c in group]
        )
    timelines = []
    for name, modes in by_scenario.items():
        every = [drawing for own in modes for drawing in own]
        stacks = [own[0] for own in modes], [drawing for own in modes for drawing in own[1:]]
        if any(drawing.calls for drawing in every):
            timelines.append(Timeline(name, *(_lanes(stack, every) for stack in stacks)))
    return timelines


def _drawing(course: Course, most: int) -> _Drawing:
    run, calls = course.run, [call for call in course.calls if call["is_counted"]]
    is_timed = not calls or any(call["timestamp"] or call["elapsed_ms"] is not None for call in calls)
    ranges, marks = [], []
    for place, call in enumerate(calls):
        start, end = (call["from_ms"], call["to_ms"]) if is_timed else (place, place + 0.9)
        ranges.append(Range(start, end, call["kind"], _tip(call)))
        if call["is_error"]:
            marks.append(Symbol(end, 0, "failed", _tip(call)))
    shaded = []
    if is_timed:
        shaded = [Range(start, end, "setup", "Setup") for start, end in course.setup]
        for name, symbol in _MARKS.items():
            if (ms := run[name]) is not None:
                marks.append(Symbol(ms, 0, symbol, f"{RUN_METRICS[name].label.capitalize()}: {duration(ms)}"))
        marks += [Symbol(ms, 0, "plan-changed", "Plan changed") for ms in course.plan_changes]
    remarks = _remarks(course, is_timed)
    if max(len(shaded), len(marks)) > most:
        remarks.append(f"only the first {most} marks and setups drawn")
    moments = [ms for piece in ranges + shaded for ms in piece[:2]]
    moments += [mark.x for mark in marks if mark.name != "failed"]
    folding = Folding.of([*moments, run["wall_ms"] or 0] if is_timed else [])
    if folding.waits:
        remarks.append(f"{duration(folding.hidden_ms)} of waiting folded")
    return _Drawing(run, calls, folding, ranges, shaded[:most], marks[:most], remarks, is_timed)


def _tip(call: Row) -> str:
    failed = ", failed" if call["is_error"] else ""
    return (
        f"{call['seq']}. {shortened(call['tool_name'])} {shortened(call['target'])}: "
        f"{duration(call['elapsed_ms'])}, {number(call['payload_chars'])} chars{failed}"
    )


def _remarks(course: Course, is_timed: bool) -> list[str]:
    run, calls = course.run, course.calls
    remarks = ["no calls captured" if run["tool_calls"] is None else counted(run["tool_calls"], "call")]
    if run["token_proxy"] is not None:
        remarks.append(f"token proxy {number(run['token_proxy'])}")
    if len(calls) < course.logged_calls:
        remarks.append(f"only the first {len(calls)} drawn")
    if not is_timed:
        remarks.append("no times: in order only")
    elif not all(call["timestamp"] for call in calls):
        remarks.append("laid end to end")
    if is_warm(run["mode"]) and run["setup_ms"]:
        remarks.append(f"{duration(run['setup_ms'])} setup left out")
    return remarks


def _lanes(drawings: list[_Drawing], every: list[_Drawing]) -> list[Lane]:
    """On the scales of `every`, which are all of the scenario's runs that the page shows."""
    timed = [drawing for drawing in drawings if drawing.is_timed]
    longest = max((drawing.end for drawing in every if drawing.is_timed), default=0)
    size, unit = (60_000, "min") if longest > 600_000 else (1000, "s") if longest > 2000 else (1, "ms")
    time = Scale([longest / size], lambda value: f"{value:,g} {unit}")
    order = Scale((drawing.end for drawing in every if not drawing.is_timed), lambda _: "")
    largest = max([1, *(call["payload_chars"] or 0 for drawing in every for call in drawing.listed)])
    lanes = []
    for drawing in drawings:
        scale, per = (time, size) if drawing.is_timed else (order, 1)
        chart, at = Chart.lane(scale, 48, labelled=bool(timed) and drawing is timed[-1]), drawing.folding.at
        wall = drawing.run["wall_ms"] if drawing.is_timed else None
        whole = [Range(0, wall, "whole", f"The whole run: {duration(wall)}")] if wall else []
        shares = [(call["payload_chars"] or 0) / largest for call in drawing.listed]
        calls = [piece._replace(share=share**0.5) for piece, share in zip(drawing.calls, shares, strict=True)]
        for pieces, thickness in ((drawing.setup, 22), (whole, 2), (calls, 42)):
            placed = (p._replace(start=at(p.start) / per, end=at(p.end) / per) for p in pieces)
            chart.ranges(placed, thickness)
        folds = [
            Symbol((at(a) + at(b)) / 2 / per, 0, "fold", f"A wait of {duration(b - a)}")
            for a, b in drawing.folding.waits
        ]
        chart.symbols([*folds, *(mark._replace(x=at(mark.x) / per) for mark in drawing.marks)])
        times = ", ".join(mark.tip for mark in drawing.marks if mark.name != "failed")
        listed = list(zip(drawing.listed, shares, strict=True))
        lanes.append(Lane(drawing.run, chart.svg(f"Tool calls over time. {times}"), drawing.remarks, listed))
    return lanes
