"""Decides how many samples to take: enough to pin down the median, within a count and a time."""

import functools
import statistics
import time
from collections.abc import Callable, Sequence

from spanbench_core.http_settings import Rules

BATCH = 10
# With fewer, a lucky run of like replies too often passes for a narrow interval.
MIN_SAMPLES = 20

Timings = tuple[float, ...]
Source = Callable[[bool], Timings | None]
"""Makes one request, told whether it is a warm-up. Gives its times, or None when it failed."""


def take_samples(
    sources: Sequence[Source], rules: Rules, clock: Callable[[], float] = time.monotonic
) -> list[list[Timings]]:
    """Sample the sources in turn, so that drift falls on all alike. A failure ends the sampling."""
    taken: list[list[Timings]] = [[] for _ in sources]
    for _ in range(0 if rules.samples == 1 else rules.warmup):
        if any(source(True) is None for source in sources):
            return taken
    deadline = clock() + rules.budget_s
    turns = list(zip(sources, taken, strict=True))
    for count in range(1, (rules.samples or rules.max_samples) + 1):
        for source, timings in turns:
            if (sample := source(False)) is None:
                return taken
            timings.append(sample)
        turns.reverse()  # Going second may be an advantage, or a cost.
        if rules.samples is None and (clock() >= deadline or _settled(taken, count, rules.precision_pct)):
            break
    return taken


def _settled(taken: list[list[Timings]], count: int, precision_pct: float) -> bool:
    rank = interval_rank(count)
    if rank is None or count < MIN_SAMPLES or count % BATCH:
        return False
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
