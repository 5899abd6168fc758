"""Decides how many samples to take: more while the verdict is in doubt, within a count and a time.

It only decides when to stop. The views judge.
"""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from spanbench_core.chance import by_chance
from spanbench_core.settings.http import Rules

BATCH = 10
# With fewer, a lucky run of like replies too often passes for a narrow interval.
MIN_SAMPLES = 20
# So many hold a reply that comes once in ten, all but once in 500 times.
MIN_TAIL_SAMPLES = 60
PAGE_CHANCE = 0.002
SERVICE_CHANCE = 0.005  # Shared among its routes.

_PAGE_SAMPLES, _PAGE_SECONDS = 100, 30
_ROUTE_SAMPLES, _ROUTE_SECONDS = 400, 60
_ROUTE_BASELINE_SAMPLES = 200
_LEAST_SLOW_SHARE = 0.03  # Past the first look, fewer slow replies than this will hardly move a p95.

Timings = tuple[float, ...]
"""A reply's times, with the total last. Empty for a failure that the sampling outlasts."""
Source = Callable[[bool], Timings | None]
"""Makes one request, told whether it is a warm-up. None ends the sampling."""


class Reference(NamedTuple):
    """What is known of the baseline, whether it is stored or being sampled."""

    medians: Sequence[float]
    p95: float | None
    slowest: Sequence[float]  # At least the totals over the p95.
    count: int  # type: ignore[assignment]
    failure_share: float


class Plan(NamedTuple):
    is_route: bool = False
    is_baseline: bool = False  # It cannot be sampled again when a check has doubts, so it takes many at once.
    stored: Reference | None = None
    chance: float = PAGE_CHANCE


def take_samples(
    sources: Sequence[Source], rules: Rules, plan: Plan, clock: Callable[[], float] = time.monotonic
) -> list[list[Timings]]:
    """Sample the sources in turn, so that drift falls on all alike. The one to be judged comes last."""
    taken: list[list[Timings]] = [[] for _ in sources]
    for _ in range(0 if rules.samples == 1 else rules.warmup):
        if any(source(True) is None for source in sources):
            return taken
    deadline = clock() + (rules.budget_s or (_ROUTE_SECONDS if plan.is_route else _PAGE_SECONDS))
    turns = list(zip(sources, taken, strict=True))
    usual = _ROUTE_BASELINE_SAMPLES if plan.is_baseline else _ROUTE_SAMPLES
    for _ in range(rules.samples or rules.max_samples or (usual if plan.is_route else _PAGE_SAMPLES)):
        for source, timings in turns:
            if (sample := source(False)) is None:
                return taken
            timings.append(sample)
        turns.reverse()  # Going second may be an advantage, or a cost.
        if rules.samples is None and (clock() >= deadline or _is_enough(taken, rules, plan)):
            break
    return taken


def _is_enough(taken: list[list[Timings]], rules: Rules, plan: Plan) -> bool:
    count = len(taken[-1])
    if count < MIN_SAMPLES or count % BATCH:
        return False
    if not all(map(any, taken)):  # A side that always fails has nothing more to tell.
        return True
    if plan.is_baseline:
        return False
    # Each look at a route is a chance of a false alarm, and a service has many routes.
    if plan.is_route and (count < MIN_TAIL_SAMPLES or math.log2(count / MIN_TAIL_SAMPLES) % 1):
        return False
    if not plan.is_route and not _settled(taken, count, rules.precision_pct):
        return False
    base = _reference(taken[0]) if len(taken) > 1 else plan.stored
    return base is None or not _is_in_doubt(taken[-1], base, rules, plan.chance)


def _reference(samples: list[Timings]) -> Reference:
    columns = [sorted(column) for column in zip(*filter(None, samples), strict=True)]
    totals = columns[-1]
    p95 = totals[(len(totals) * 95 - 1) // 100] if len(totals) >= MIN_SAMPLES else None
    medians = [statistics.median(column) for column in columns]
    return Reference(medians, p95, totals, len(totals), 1 - len(totals) / len(samples))


def _is_in_doubt(samples: list[Timings], base: Reference, rules: Rules, chance: float) -> bool:
    def limit(value: float, ratio: float) -> float:
        return max(value * ratio, value + rules.noise_floor_ms)

    def is_open(hits: int, count: int, base_hits: int, base_count: int) -> bool:
        is_more = hits * base_count > base_hits * count
        return is_more and by_chance(hits, count, base_hits, base_count) > chance / 10

    columns = [sorted(column) for column in zip(*filter(None, samples), strict=True)]
    count, rank = len(columns[-1]), interval_rank(len(columns[-1])) or 1
    ratios = (rules.ttfb_ratio, rules.total_ratio)[-len(columns) :]
    for values, median, ratio in zip(columns, base.medians, ratios, strict=True):
        if values[rank - 1] <= limit(median, ratio) < values[-rank]:
            return True
    base_replies = round(base.count / (1 - base.failure_share))
    if is_open(len(samples) - count, len(samples), base_replies - base.count, base_replies):
        return True
    if base.p95 is None:
        return False
    bar = limit(base.p95, rules.tail_ratio)
    slow, base_slow = (sum(ms > bar for ms in totals) for totals in (columns[-1], base.slowest))
    if len(samples) > MIN_TAIL_SAMPLES and slow < count * _LEAST_SLOW_SHARE:
        return False
    # The p95 must get past its limit too, which it may not have yet when the count is already beyond chance.
    is_short = slow * 20 <= count and slow * base.count > base_slow * count
    return len(samples) < MIN_TAIL_SAMPLES or is_short or is_open(slow, count, base_slow, base.count)


def _settled(taken: list[list[Timings]], count: int, precision_pct: float) -> bool:
    rank = interval_rank(count) or 1
    for timings in taken:
        for values in map(sorted, zip(*timings, strict=True)):
            median = statistics.median(values)
            if max(median - values[rank - 1], values[-rank] - median) > median * precision_pct / 100:
                return False
    return True


@functools.cache
def interval_rank(count: int) -> int | None:
    """The k for which the k-th smallest and k-th largest samples enclose the median at least 95% of the time.

    It inverts the sign test, so it assumes no distribution; ties only make it safer. None below 6 samples.
    """
    rank, tail, ways = 0, 0, 1
    while (tail + ways) * 40 <= 2**count:  # At most 2.5% of a fair binomial lies below the rank.
        tail += ways
        ways = ways * (count - rank) // (rank + 1)
        rank += 1
    return rank or None
