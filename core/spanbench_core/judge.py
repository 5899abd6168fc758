"""The only judge of two sides' samples. Sampling asks it "still in doubt?", and replay asks it "worse?"."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import fmean, median, median_low, stdev
from typing import Any, Literal, NamedTuple, get_args

from spanbench_core.metrics import Metric, Test
from spanbench_core.notes import Note
from spanbench_core.statistics import by_chance, interval_rank, median_variance, paired_rise

Verdict = Literal["REGRESSION", "ERROR", "IMPROVEMENT", "PASS"]  # Each outranks those after it.
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
Samples = Sequence[float | None]  # None is a run that does not know the figure.

MIN_TAIL_SAMPLES = 60  # So many hold a reply that comes once in ten, all but once in 500 times.
_MIN_FOR_P95 = 20  # With fewer, the nearest-rank p95 is just the slowest.
_LEAST_SLOW_SHARE = 0.03  # Past the first look, fewer slow replies than this will hardly move a p95.
_LEAST_FAILED_PCT = 0.25  # Rarer failures than this are not pursued.
_FEW_RUNS = 3
# At five runs a side, an unchanged figure passes so many standard errors once in a hundred times.
_NOISE_ERRORS = 4
MOST_STARTS = 3
_BETWEEN_STARTS = 0.02  # Two processes of the same code differ in CPU time by about so much.
_SUSPECT = 0.75  # Of the rise that would fail.


class Limit(NamedTuple):
    ratio: float
    floor: float = 0
    ceiling: float | None = None
    chance: float | None = None  # The p-value under which more slow or failed replies are no accident.
    far_chance: float | None = None  # The same for a tail that is over twice its limit.
    suspicion: float | None = None  # The one under which failures that the base lacks cannot pass.
    precision_pct: float | None = None  # A median is in doubt until its interval is this narrow.
    screened: int = 0  # Other replies, none of them slow or failed, which stand in for samples of the tail.

    @classmethod
    def of(cls, metric: Metric, rules: Mapping[str, Any]) -> "Limit | None":
        """From settings by name, as the log holds them. None if they have no threshold for the metric."""
        if (value := rules.get(metric.threshold) if metric.threshold else metric.ratio) is None:
            return None
        return cls(
            1 + value / 100 if metric.threshold.endswith("_pct") else value,
            rules.get(metric.floor) or 0 if isinstance(metric.floor, str) else metric.floor,
            rules.get(metric.name) if metric.has_ceiling else None,
            **{name: rules[name] for name in cls._fields[3:] if rules.get(name) is not None},
        )

    def over(self, value: float) -> float:
        """Rounded, since in binary 0.7 × 1.5 is less than 1.05, and "over" is strict."""
        return round(max(value * self.ratio, value + self.floor), 8)

    def separates(self, low: float, high: float) -> bool:
        return round(high, 8) > self.over(low)


@dataclass
class Judgement:
    verdict: Verdict
    before: float | None
    after: float | None
    notes: list[Note] = field(default_factory=list)
    limit: float | None = None  # The figure past which it regresses.
    hits: int | None = None  # The replies that were slow, or failed.
    is_in_doubt: bool = False  # More samples could change the verdict.
    needs_start: bool = False  # So could fresh processes.
    interval_pct: tuple[float, float] | None = None  # Of the change, at 95%.
    least_seen_pct: float | None = None  # The smallest rise that these samples could show, or rule out.


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="PASS")


def figure_of(metric: Metric, samples: Samples) -> float | None:
    """The one figure that stands for a side. Of two sizes or counts in the middle, it is one that was seen."""
    known = sorted(value for value in samples if value is not None)
    if metric.test == "tail":
        return known[(len(known) * 95 - 1) // 100] if len(known) >= _MIN_FOR_P95 else None
    if not known:
        return None
    if metric.test == "share":
        return round(100 * fmean(known), 3)
    if metric.test == "paired":
        return round(fmean(known), 3)
    if metric.test == "count" or (metric.unit, metric.test) == ("bytes", "median"):
        return round(median_low(known))
    return round(median(known), 1 if metric.unit == "requests/s" else 6)


def judge(metric: Metric, before: Samples, after: Samples, limit: Limit, starts: Samples = ()) -> Judgement:
    """A side without samples is a PASS here, unless the other is over its ceiling or fails often.

    `starts` tells which of a paired metric's samples are from the same two processes.
    """
    found = Judgement("PASS", figure_of(metric, before), figure_of(metric, after))
    if metric.test in ("paired", "starts"):
        pairs = [(old or 0, new or 0) for old, new in zip(before, after, strict=False)]
        if pairs and metric.test == "starts":
            _by_starts(found, pairs, limit)
        elif pairs:
            numbers = iter(starts)
            _by_pairs(found, [[*own] for _, own in groupby(pairs, lambda _: next(numbers, 0))], limit)
        return found
    old, new = (sorted(value for value in side if value is not None) for side in (before, after))
    if metric.test == "runs" and len(new) * len(before) < len(old) * len(after):
        share = {"known": len(new), "runs": len(after)}
        if metric.is_milestone:
            found.verdict, found.notes = "REGRESSION", [Note("not_always_reached", **share)]
        elif 2 * len(new) <= len(after):  # The runs that lack it could put the median anywhere.
            found.verdict, found.notes = "ERROR", [Note("too_seldom_known", **share)]
        else:
            found.notes = [Note("partly_known", **share)]
    if found.after is not None and found.verdict == "PASS":
        _TESTS[metric.test](found, metric, old, new, found.after, limit)
    if limit.ceiling is not None:
        found.limit = min(limit.ceiling, math.inf if found.limit is None else found.limit)
        if (found.after or 0) > limit.ceiling:
            found.verdict, found.notes = "REGRESSION", [Note("over_ceiling", ceiling=limit.ceiling)]
    return found


def change_pct(before: float | None, after: float | None, digits: int = 2) -> float | None:
    """None from 0, as from an unknown figure."""
    return round((after - before) * 100 / before, digits) + 0.0 if before and after is not None else None


def _moved(metric: Metric, was: float, became: float, limit: Limit) -> Verdict:
    if not limit.separates(*sorted((was, became))):
        return "PASS"
    return "REGRESSION" if (became > was) == (metric.worse == "higher") else "IMPROVEMENT"


def _by_median(
    found: Judgement, metric: Metric, old: list[float], new: list[float], became: float, limit: Limit
) -> None:
    """Nothing is a multiple of a base of 0, so there it takes a floor."""
    was, rank, base_rank = found.before, interval_rank(len(new)), interval_rank(len(old))
    if was is not None and (was or limit.floor):
        found.verdict = _moved(metric, was, became, limit)
        found.limit = limit.over(was) if metric.worse == "higher" else was / limit.ratio
        is_halfway = Limit(limit.ratio**0.5, limit.floor).separates(*sorted((was, became)))
        found.is_in_doubt = new[rank - 1] <= found.limit < new[-rank] if rank else is_halfway
    if metric.unit != "ms":
        return
    if limit.precision_pct:
        found.is_in_doubt |= any(_spread_pct(side) > limit.precision_pct for side in (old, new) if side)
    bar = min(filter(None, [found.limit, limit.ceiling]), default=math.inf)
    # The upper end of the median's interval, but never just one or two replies.
    high = new[-max(rank or 0, 3)] if len(new) >= 3 else 0
    is_scattered = high > 2 * bar and high > limit.ratio * (old[-base_rank] if base_rank else 0)
    if limit.chance and is_scattered and found.verdict != "REGRESSION":
        low = new[(rank or 1) - 1]
        found.verdict, found.notes = "ERROR", [Note("scattered", low=low, high=new[-(rank or 1)], limit=bar)]


def _spread_pct(ordered: list[float]) -> float:
    middle, rank = median(ordered), interval_rank(len(ordered)) or 1
    return 100 * max(middle - ordered[rank - 1], ordered[-rank] - middle) / (middle or 1)


def _by_tail(
    found: Judgement, metric: Metric, old: list[float], new: list[float], became: float, limit: Limit
) -> None:
    """The p95 must be past its limit, and the replies that slow too many for chance."""
    if found.before is None:
        return
    found.limit = bar = limit.over(found.before)
    slow, base_slow = (sum(value > bar for value in side) for side in (new, old))
    p, found.hits = by_chance(slow, len(new), base_slow, len(old)), slow
    chance = (limit.far_chance if became > 2 * bar else None) or limit.chance or 0
    if became > bar and p < chance:
        found.verdict = "REGRESSION"
    elif became > bar:
        found.notes = [Note("tail_by_chance", before=found.before, after=became)]
    is_more = slow * len(old) > base_slow * len(new)
    is_rare = len(new) > MIN_TAIL_SAMPLES and slow < len(new) * _LEAST_SLOW_SHARE
    # The p95 may not be past its limit yet when the count is already beyond chance.
    is_open = is_more and not is_rare and (became <= bar or p > (limit.chance or 0) / 10)
    found.is_in_doubt = is_open or len(new) + limit.screened < MIN_TAIL_SAMPLES


def _by_share(
    found: Judgement, metric: Metric, old: list[float], new: list[float], became: float, limit: Limit
) -> None:
    """Each sample is 1 for a failure and else 0."""
    found.hits, base_hits, chance = round(sum(new)), round(sum(old)), limit.chance or 0
    is_past = found.before is None or limit.separates(found.before, became)
    p = by_chance(found.hits, len(new), base_hits, len(old))
    is_open = is_past and bool(old) and _LEAST_FAILED_PCT <= became < 100
    found.is_in_doubt = is_open and p > chance / 10
    if old and is_past and (p < chance or became == 100):
        found.verdict = "REGRESSION"
    elif became > (10 if is_past else 50) or (is_open and not base_hits and p < (limit.suspicion or 0)):
        found.verdict = "ERROR"


def _by_count(
    found: Judgement, metric: Metric, old: list[float], new: list[float], became: float, limit: Limit
) -> None:
    """A cache makes counts vary, so the requests that are over the limit must be beyond chance too, unless all are."""
    found.is_in_doubt = any(side[0] != side[-1] for side in (old, new) if side)
    if found.before is None:
        return
    found.limit, found.verdict = limit.over(found.before), _moved(metric, found.before, became, limit)
    old = old * len(new) if len(old) == 1 else old  # A baseline file states just one.
    many, base_many = (sum(count > found.limit for count in side) for side in (new, old))
    is_sure = (many, base_many) == (len(new), 0)
    if found.verdict == "REGRESSION" and not is_sure:
        if by_chance(many, len(new), base_many, len(old)) >= (limit.chance or 0):
            found.verdict, found.notes = "PASS", [Note("count_by_chance")]
    elif found.verdict == "IMPROVEMENT" and not (became > 0 and new[-1] < old[0]):
        found.verdict = "PASS"  # None at all may be an instrumentor that was removed.


def _by_runs(
    found: Judgement, metric: Metric, old: list[float], new: list[float], became: float, limit: Limit
) -> None:
    """A median must move past the limit and past the runs' own noise."""
    if (was := found.before) is None:
        found.verdict, found.notes = (
            "IMPROVEMENT" if metric.is_milestone else "PASS",
            [Note("not_known_before")],
        )
        return
    found.limit = limit.over(was) if metric.worse == "higher" else was / limit.ratio
    (low, lower), (high, higher) = sorted([(was, old), (became, new)])
    if not limit.separates(low, high):
        found.notes += [Note("within_floor")] * Limit(limit.ratio).separates(low, high)
        return
    found.is_in_doubt = metric.unit in (
        "ms",
        "MB",
    )  # A busy machine fakes a change in time in one of five checks.
    noise = _NOISE_ERRORS * math.sqrt(median_variance(old) + median_variance(new))
    # However widely the runs scatter, it is no noise when even the nearest two are past the limit.
    if high - low <= noise and not limit.separates(lower[-1], higher[0]):
        found.notes.append(Note("within_noise"))
    else:
        found.verdict = _moved(metric, was, became, limit)
        found.notes += [Note("few_runs")] * (min(len(old), len(new)) < _FEW_RUNS)


def _by_pairs(found: Judgement, starts: list[list[tuple[float, float]]], limit: Limit) -> None:
    """The mean must be past its limit, and fresh processes must show at least half of that rise again."""
    was, became = max(found.before or 0, 0.001), found.after or 0
    found.limit = limit.over(was)
    bar, rise = found.limit / was - 1, became / was - 1
    rises, radii = zip(*map(paired_rise, starts), strict=True)
    found.is_in_doubt = rises[-1] - radii[-1] <= bar < rises[-1] + radii[-1]
    sums = [sum(before for before, _ in pairs) or 1e-6 for pairs in starts]
    shares = [own / sum(sums) for own in sums]
    spread = max(_BETWEEN_STARTS, stdev(rises) if rises[1:] else 0) * math.hypot(*shares)
    radius = spread + math.hypot(*(share * own for share, own in zip(shares, radii, strict=True)))
    if not math.isfinite(radius):
        return
    low, high = max(rise - radius, -1), rise + radius
    found.interval_pct = round(100 * low, 1) + 0.0, round(100 * high, 1) + 0.0
    found.least_seen_pct = round(100 * max(bar, radius, high if rise <= bar else 0), 1)
    found.needs_start = rise > _SUSPECT * bar and len(starts) < (MOST_STARTS if low <= bar else 2)
    # A server that cannot be started again has only its first processes to go by.
    is_confirmed = low > 0 and fmean(rises[1:]) > bar / 2 if rises[1:] else low > bar
    if rise > bar and is_confirmed:
        found.verdict = "REGRESSION"
    elif rise > bar:
        found.notes = [Note("cpu_unconfirmed", rise=100 * rise, low=100 * low, high=100 * high)]
    elif limit.separates(was * (1 + high), was):
        found.verdict = "IMPROVEMENT"


def _by_starts(found: Judgement, pairs: list[tuple[float, float]], limit: Limit) -> None:
    """One pair of samples for each start of the servers. Every one of them must be past the limit."""
    found.limit = limit.over(found.before or 0)
    is_over = all(limit.separates(*pair) for pair in pairs)
    is_far = all(limit.separates(limit.over(before), after) for before, after in pairs)
    is_under = all(limit.separates(after, before) for before, after in pairs)
    found.needs_start = (is_over or is_under) and len(pairs) < (2 if is_far else MOST_STARTS)
    if is_over and (pairs[1:] or is_far):
        found.verdict = "REGRESSION"
    elif is_under and pairs[1:]:
        found.verdict = "IMPROVEMENT"


_TESTS: dict[Test, Callable[[Judgement, Metric, list[float], list[float], float, Limit], None]] = {
    "median": _by_median,
    "tail": _by_tail,
    "share": _by_share,
    "count": _by_count,
    "runs": _by_runs,
}
