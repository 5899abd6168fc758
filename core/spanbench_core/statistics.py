"""The statistics that the judge rests on."""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist

_MEDIAN_VARIANCE = math.pi / 2  # That of a median, relative to that of a mean, under normal noise.
_MOST_TERMS = 1000  # The terms of Fisher's sum fall off quickly.


def by_chance(hits: int, count: int, base_hits: int, base_count: int) -> float:
    """Fisher's exact test, one-sided: how often chance alone would give this side so many of all the hits."""

    def log_ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    both = hits + base_hits
    return math.fsum(
        math.exp(log_ways(count, own) + log_ways(base_count, both - own) - log_ways(count + base_count, both))
        for own in range(hits, min(both, count, hits + _MOST_TERMS) + 1)
    )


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


def median_variance(sample: Sequence[float]) -> float:
    """From the quartiles (by Blom's positions), so one stray value hides nothing. A single one shows none."""
    ordered, count = sorted(sample), len(sample)
    if count < 2:
        return 0
    trim = (count - 1) // 4
    expected_range = 2 * NormalDist().inv_cdf((count - trim - 0.375) / (count + 0.25))
    return _MEDIAN_VARIANCE * ((ordered[-1 - trim] - ordered[trim]) / expected_range) ** 2 / count
