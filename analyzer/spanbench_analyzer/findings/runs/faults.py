"""The ways in which a patch can look cheap by doing less, and the improvements that are not to be believed."""

from collections.abc import Iterator
from itertools import pairwise
from statistics import fmean

from spanbench_analyzer.metrics import RUN_METRICS
from spanbench_analyzer.notes import Note, joined
from spanbench_analyzer.stats.judge import Verdict
from spanbench_core.chance import by_chance
from .cells import Cell, tidy
from .changes import Change
from .tools import Usage

FAULTS = {"failed_calls": "error_count", "empty_results": "empty_count", "missed_expect": "missed_count"}

_CHANCE = 0.005
_RIGHT = ("high", "very_high")
_VANISHED = 0.1  # Of a result's size.


def faults_between(base: Usage, head: Usage) -> Iterator[Change]:
    """A row for each tool that has more of a fault, and one for lost evidence."""
    old, new = base.cell, head.cell
    if not (old.ok_run_ids and new.ok_run_ids):
        return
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
                yield Change(
                    new.scenario_id, new.mode, metric, *counts, None, verdict, joined(notes), calls, tool
                )
    was, became = old.known("evidence_pct"), new.known("evidence_pct")
    if was and became and (max(became) < min(was) or (new.is_plan and min(became) < min(was))):
        yield Change(
            new.scenario_id,
            new.mode,
            "evidence_pct",
            tidy(min(was)),
            tidy(min(became)),
            None,
            "REGRESSION",
            Note("lost_evidence"),
        )


def _per_run(side: Usage, column: str) -> float:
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
    return (
        "REGRESSION"
        if is_spread and by_chance(sum(after), calls[1], sum(before), calls[0]) < _CHANCE
        else "PASS"
    )


def withhold_credit(changes: list[Change], base: Usage, head: Usage) -> None:
    """Turn each of a cell's improvements that may be none into a PASS that says why."""
    gains = [
        c for c in changes if c.verdict == "IMPROVEMENT" and c.metric in RUN_METRICS and c.base is not None
    ]
    if not gains:
        return
    if any(c.verdict == "REGRESSION" and c.metric in (*FAULTS, "evidence_pct") for c in changes):
        doubt = Note("does_less")
    elif dropped := sorted(base.expected - head.expected):
        doubt = Note("expects_less", names=dropped)
    elif head.cell.is_plan and (unchecked := _unchecked(base, head)):
        doubt = Note("unchecked", names=unchecked)
    elif set(head.cell.known("evidence_pct")) == {0} and head.cell.quality not in _RIGHT:
        doubt = Note("no_evidence")
    elif all(RUN_METRICS[c.metric].unit == "ms" for c in gains) and not _are_interleaved(
        base.cell, head.cell
    ):
        doubt = Note("not_interleaved")
    else:
        return
    for change in gains:
        change.verdict, change.note = "PASS", doubt


def _unchecked(base: Usage, head: Usage) -> list[str]:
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
    return turns >= max(2, min(base.run_count, head.run_count))
