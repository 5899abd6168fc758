"""The statistics that the judge rests on."""

import functools
import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, median

_MEDIAN_VARIANCE = math.pi / 2  # That of a median, relative to that of a mean, under normal noise.
_PRIOR_PRECISION = 0.25  # Makes the interval narrow from 5 to 30 samples.
_LEAST_SPIKE, _SPIKE_DEVIATIONS = 0.15, 4  # Of the base, and in median absolute deviations.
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


def mean_radius(sample: Sequence[float]) -> float:
    """Half of an interval that holds the true mean 95% of the time, however often one looks as the sample grows.

    It is the confidence sequence of a t-test with a normal prior on the effect (Wang and Ramdas, "Anytime-valid
    t-tests and confidence sequences for Gaussian means with unknown variance"). Infinite below four samples.
    """
    if (count := len(sample)) < 4:
        return math.inf
    weight = count + _PRIOR_PRECISION
    level = (0.05**2 * _PRIOR_PRECISION / weight) ** (1 / count)
    mean = fmean(sample)
    variance = fmean((value - mean) ** 2 for value in sample)
    return math.sqrt(variance * (1 - level) * weight / (level * weight - _PRIOR_PRECISION))


def paired_rise(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """How far the second figures lie over the first, as a share of those, and the radius of that.

    A major collection comes to both sides, but at other moments. So a spike on one side is set against one on the
    other, which leaves the mean as it is. Spikes that only one side has still widen the radius.
    """
    base = fmean(before for before, _ in pairs) or 1e-6
    rises = sorted((after - before) / base for before, after in pairs)
    middle = median(rises)
    spike = max(_LEAST_SPIKE, _SPIKE_DEVIATIONS * median(abs(rise - middle) for rise in rises))
    for n in range(len(rises) // 2):
        if min(middle - rises[n], rises[-1 - n] - middle) > spike:
            rises[n] = rises[-1 - n] = (rises[n] + rises[-1 - n]) / 2
    return fmean(rises), mean_radius(rises)
