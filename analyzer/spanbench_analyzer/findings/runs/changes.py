"""The verdict on each metric between two sets of runs: two revisions, or two periods."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from spanbench_analyzer.findings.runs.cells import QUALITIES, TIMES, Cell, tidy
from spanbench_analyzer.stats.intervals import noise_between
from spanbench_core.settings import CompareSettings

Verdict = Literal["PASS", "IMPROVEMENT", "REGRESSION", "ERROR"]

_FEW_RUNS = 3
_TOKENS = ("token_proxy", "input_tokens")


class Change(Struct):
    scenario_id: str
    mode: str
    metric: str
    base: float | str | None
    head: float | str | None
    delta_pct: float | None
    verdict: Verdict
    note: str | None = None


def changes_between(base: Cell, head: Cell, limits: CompareSettings) -> Iterator[Change]:
    """A metric that neither side knows is left out."""
    yield _failures(base, head)
    if not (base.ok_run_ids and head.ok_run_ids):
        return
    for metric in (*_TOKENS, *TIMES, "wall_ms"):
        if base.samples[metric] or head.samples[metric]:
            yield _figure(base, head, metric, limits)
    if base.qualities or head.qualities:
        yield _quality(base, head)


def _change(
    cell: Cell,
    metric: str,
    base: float | str | None,
    head: float | str | None,
    verdict: Verdict,
    note: str | None,
) -> Change:
    return Change(cell.scenario_id, cell.mode, metric, base, head, None, verdict, note)


def _failures(base: Cell, head: Cell) -> Change:
    before, after = (len(c.failed_run_ids) / c.run_count for c in (base, head))
    verdict: Verdict = "REGRESSION" if after > before else "IMPROVEMENT" if after < before else "PASS"
    note = "runs that now fail" if after > before else None
    if before == after == 1:
        verdict, note = "ERROR", "every run failed on both sides, so there is nothing to judge"
    return _change(head, "failed_runs", len(base.failed_run_ids), len(head.failed_run_ids), verdict, note)


def _quality(base: Cell, head: Cell) -> Change:
    before, after = base.quality, head.quality
    if before is None or after is None:
        note = "no longer known" if after is None else "not known before"
        return _change(head, "answer_quality", before, after, "ERROR" if after is None else "PASS", note)
    step = QUALITIES.index(after) - QUALITIES.index(before)
    if step >= 0 and head.qualities[0] < base.qualities[0]:
        worst = QUALITIES[base.qualities[0]], QUALITIES[head.qualities[0]]
        return _change(head, "answer_quality", *worst, "REGRESSION", "the worst answer is worse")
    verdict: Verdict = "REGRESSION" if step < 0 else "IMPROVEMENT" if step > 0 else "PASS"
    return _change(head, "answer_quality", before, after, verdict, None)


def _figure(base: Cell, head: Cell, metric: str, limits: CompareSettings) -> Change:
    before, after = base.medians[metric], head.medians[metric]
    change = _change(head, metric, tidy(before), tidy(after), "PASS", None)
    if before and after is not None:
        change.delta_pct = round(100 * (after / before - 1), 2) + 0.0
    known_before, known_after = (len(c.samples[metric]) / len(c.ok_run_ids) for c in (base, head))
    if known_after < known_before:
        share = f"in {len(head.samples[metric])} of {len(head.ok_run_ids)} runs"
        if metric in TIMES:
            change.verdict, change.note = "REGRESSION", f"no longer always reached: only {share}"
            return change
        change.note = f"known only {share}"
        if known_after <= 0.5:  # The runs that lack it could put the median anywhere.
            change.verdict, change.note = "ERROR", f"{change.note}, so it cannot be judged"
            return change
    if before is None or after is None:
        change.verdict, change.note = "IMPROVEMENT" if metric in TIMES else "PASS", "not known before"
        return change

    limit_pct = limits.token_increase_pct if metric in _TOKENS else limits.time_increase_pct
    floor = 0 if metric in _TOKENS else limits.noise_floor_ms
    low, high = sorted((before, after))
    if not _is_over(high, low, limit_pct):
        return change
    lower, higher = (cell.samples[metric] for cell in ((base, head) if after > before else (head, base)))
    # However widely the runs scatter, it is no noise when even the nearest two are past the threshold.
    all_apart = _is_over(higher[0], lower[-1], limit_pct) and higher[0] - lower[-1] > floor
    note = None
    if high - low <= floor:
        note = "within the noise floor"
    elif high - low <= noise_between(lower, higher) and not all_apart:
        note = "past the threshold but within the runs' noise; more runs would tell"
    else:
        change.verdict = "REGRESSION" if after > before else "IMPROVEMENT"
        if min(len(lower), len(higher)) < _FEW_RUNS:
            note = "too few runs to know the noise"
    change.note = "; ".join(filter(None, (change.note, note))) or None
    return change


def _is_over(high: float, low: float, limit_pct: float) -> bool:
    return round(high * 100, 6) > round(low * (100 + limit_pct), 6)
