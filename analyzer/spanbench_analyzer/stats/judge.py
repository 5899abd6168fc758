"""The one answer to "is it worse?" for two samples of a figure. Compare, periods and trends all ask here."""

from collections.abc import Sequence
from statistics import median
from typing import Literal, NamedTuple

from spanbench_analyzer.metrics import FLOORS, Metric
from spanbench_analyzer.notes import Note
from .intervals import noise_between

Verdict = Literal["PASS", "REGRESSION", "IMPROVEMENT", "ERROR"]
Readings = Sequence[float | None]  # One for each run, and None where that run does not know the figure.

_FEW_RUNS = 3


class Limit(NamedTuple):
    ratio: float
    floor: float = 0

    @classmethod
    def of(cls, metric: Metric, settings: object) -> "Limit":
        """From any settings that have the metric's threshold and its unit's floor."""
        value, floor = getattr(settings, metric.threshold), getattr(settings, FLOORS.get(metric.unit, ""), 0)
        return cls(1 + value / 100 if metric.threshold.endswith("_pct") else value, floor)

    def separates(self, low: float, high: float) -> bool:
        """Strictly, and rounded, since in binary 0.7 × 1.5 is less than 1.05."""
        return round(high, 8) > round(low * self.ratio, 8) and high - low > self.floor


class Judgement(NamedTuple):
    verdict: Verdict
    before: float | None  # The medians.
    after: float | None
    notes: list[Note]


def judge(metric: Metric, before: Readings, after: Readings, limit: Limit) -> Judgement:
    """A median must move past the limit and past the runs' own noise. Neither sample may be empty."""
    old, new = (sorted(value for value in side if value is not None) for side in (before, after))
    was, became = (median(side) if side else None for side in (old, new))
    notes = []
    if len(new) * len(before) < len(old) * len(after):
        share = {"known": len(new), "runs": len(after)}
        if metric.is_milestone:
            return Judgement("REGRESSION", was, became, [Note("not_always_reached", **share)])
        if 2 * len(new) <= len(after):  # The runs that lack it could put the median anywhere.
            return Judgement("ERROR", was, became, [Note("too_seldom_known", **share)])
        notes.append(Note("partly_known", **share))
    if was is None or became is None:
        is_gain = metric.is_milestone and became is not None
        return Judgement("IMPROVEMENT" if is_gain else "PASS", was, became, [Note("not_known_before")])

    (low, lower), (high, higher) = sorted([(was, old), (became, new)])
    if not Limit(limit.ratio).separates(low, high):
        return Judgement("PASS", was, became, notes)
    if high - low <= limit.floor:
        return Judgement("PASS", was, became, [*notes, Note("within_floor")])
    # However widely the runs scatter, it is no noise when even the nearest two are past the limit.
    if high - low <= noise_between(lower, higher) and not limit.separates(lower[-1], higher[0]):
        return Judgement("PASS", was, became, [*notes, Note("within_noise")])
    if min(len(old), len(new)) < _FEW_RUNS:
        notes.append(Note("few_runs"))
    is_worse = (became > was) == (metric.worse == "higher")
    return Judgement("REGRESSION" if is_worse else "IMPROVEMENT", was, became, notes)


def change_pct(before: float | None, after: float | None) -> float | None:
    """None from 0, as from an unknown figure."""
    return round(100 * (after / before - 1), 2) + 0.0 if before and after is not None else None
