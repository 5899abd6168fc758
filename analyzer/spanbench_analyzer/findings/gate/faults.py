"""The ways in which a patch can look cheap by doing less, and the improvements that are not to be believed."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from statistics import fmean

from spanbench_analyzer.findings.runs.cells import QUALITIES, Cell, tidy
from spanbench_core.judge import Verdict
from spanbench_core.losses import DOING_LESS
from spanbench_core.metrics import RUN_NAMES
from spanbench_core.notes import Note
from spanbench_core.statistics import by_chance
from .result import Change
from .runs import ScenarioSide

FAULTS = {"failed_calls": "error_count", "empty_results": "empty_count", "missed_expect": "missed_count"}

_CHANCE = 0.005
_RIGHT = ("high", "very_high")
_VANISHED = 0.1  # Of a result's size.


def doing_less(base: ScenarioSide, head: ScenarioSide) -> Iterator[Change]:
    """The failed runs first. Then the answers, each tool that has more of a fault, and lost evidence."""
    for change in _faults(base, head):
        change.loss = DOING_LESS[change.metric].format(change.tool_name)
        yield change


def _faults(base: ScenarioSide, head: ScenarioSide) -> Iterator[Change]:
    old, new = base.cell, head.cell
    yield _failures(old, new)
    if not (old.ok_run_ids and new.ok_run_ids):
        return
    if old.qualities or new.qualities:
        yield _quality(old, new)
    for metric, column in FAULTS.items():
        total_rose = _per_run(head, column) > _per_run(base, column)
        for tool in head.tools:
            # A tool with a new name brings its old faults along, and a new one may have nothing to say.
            if tool not in base.tools and not (total_rose and (new.is_plan or column != "empty_count")):
                continue
            before, after = (side.counts(tool, column) for side in (base, head))
            calls = sum(base.counts(tool, "call_count")), sum(head.counts(tool, "call_count"))
            if verdict := _judged(before, after, calls, new.is_plan):
                notes = [Note(metric, tool=tool), *[Note("maybe_chance")] * (verdict == "PASS")]
                counts = sum(before), sum(after)
                yield Change(metric, "", *counts, verdict=verdict, notes=notes, out_of=calls, tool_name=tool)
    was, became = old.known("evidence_pct"), new.known("evidence_pct")
    if was and became and (max(became) < min(was) or (new.is_plan and min(became) < min(was))):
        least = tidy(min(was)), tidy(min(became))
        yield Change("evidence_pct", "%", *least, verdict="REGRESSION", notes=[Note("lost_evidence")])


def _failures(base: Cell, head: Cell) -> Change:
    """Shares are judged, since the sides may have run unequally often."""
    counts = len(base.failed_run_ids), len(head.failed_run_ids)
    totals = len(base.run_ids), len(head.run_ids)
    before, after = counts[0] / totals[0], counts[1] / totals[1]
    change = Change("failed_runs", "", *counts, verdict=_step(before - after), out_of=totals)
    if before == after == 1:
        change.verdict, change.notes = "ERROR", [Note("all_failed", problem=head.labels["problem"])]
    elif after > before:
        change.notes = [Note("more_failures", problem=head.labels["problem"])]
    return change


def _quality(base: Cell, head: Cell) -> Change:
    before, after = (QUALITIES.index(cell.quality) if cell.quality else None for cell in (base, head))
    change = partial(Change, "answer_quality", "quality")
    if after is None:
        return change(before, None, verdict="ERROR", notes=[Note("no_longer_known")])
    if before is None:
        return change(None, after, notes=[Note("not_known_before")])
    if after >= before and head.qualities[0] < base.qualities[0]:
        return change(base.qualities[0], head.qualities[0], verdict="REGRESSION", notes=[Note("worse_worst")])
    return change(before, after, verdict=_step(after - before))


def _step(gain: float) -> Verdict:
    return "REGRESSION" if gain < 0 else "IMPROVEMENT" if gain > 0 else "PASS"


def _per_run(side: ScenarioSide, column: str) -> float:
    return round(sum(fmean(side.counts(tool, column)) for tool in side.tools), 9)


def _judged(before: list[int], after: list[int], calls: tuple[int, int], is_plan: bool) -> Verdict | None:
    """None if the fault is no commoner. An agent's calls vary from run to run, and a plan's do not."""
    is_total = sum(after) == calls[1] and sum(before) < calls[0]
    if fmean(after) <= fmean(before) and not is_total:
        return None
    if min(after) > max(before) or (is_plan and not any(before)):
        return "REGRESSION"
    # One run that is stuck in a loop is no evidence, however many of its calls fail.
    is_spread = 2 * sum(map(bool, after)) > len(after)
    is_clear = is_spread and by_chance(sum(after), calls[1], sum(before), calls[0]) < _CHANCE
    return "REGRESSION" if is_clear else "PASS"


def withhold_credit(changes: list[Change], base: ScenarioSide, head: ScenarioSide, has_lost: bool) -> None:
    """Turn each of a cell's improvements that may be none into a PASS that says why."""
    improved = (c for c in changes if c.verdict == "IMPROVEMENT")
    if not (gains := [c for c in improved if c.metric in RUN_NAMES and c.baseline is not None]):
        return
    if has_lost or any(c.verdict == "REGRESSION" and c.metric in (*FAULTS, "evidence_pct") for c in changes):
        doubt = Note("does_less")
    elif head.cell.is_scripted and any(c.unit == "tokens" for c in gains):
        doubt = Note("script_cannot_tell")
    elif dropped := sorted(base.expected() - head.expected()):
        doubt = Note("expects_less", names=dropped)
    elif head.cell.is_plan and (unchecked := _unchecked(base, head)):
        doubt = Note("unchecked", names=unchecked)
    elif set(head.cell.known("evidence_pct")) == {0} and head.cell.quality not in _RIGHT:
        doubt = Note("no_evidence")
    elif all(c.unit == "ms" for c in gains) and not _are_interleaved(base.cell, head.cell):
        doubt = Note("not_interleaved")
    else:
        return
    for change in gains:
        change.verdict, change.notes = "PASS", [doubt]


def _unchecked(base: ScenarioSide, head: ScenarioSide) -> list[str]:
    """Tools whose results shrank, with no `expect` to say that they still hold the answer."""
    # An answer key that no run satisfies shows nothing.
    is_right = head.cell.quality in _RIGHT
    share = _VANISHED if is_right else 1
    return [
        tool
        for tool in base.tools
        if head.counts(tool, "checked_count") == head.counts(tool, "missed_count")
        if tool in head.tools or not is_right
        if any(
            fmean(head.counts(tool, size)) < share * fmean(base.counts(tool, size))
            for size in ("chars", "structured_chars")
        )
    ]


def _are_interleaved(base: Cell, head: Cell) -> bool:
    """Whether the sides took turns, at least once for each run of the side that has fewer."""
    order = sorted((start_ns, cell is head) for cell in (base, head) for start_ns in cell.starts_ns)
    turns = sum(first[1] != second[1] for first, second in pairwise(order))
    return turns >= max(2, min(len(base.run_ids), len(head.run_ids)))
