"""How far a saving can be trusted."""

import math
from collections.abc import Sequence
from statistics import median, variance

from spanbench_core.statistics import median_variance

Sample = Sequence[float]

# Student's t at 97.5% for 1 to 10 degrees of freedom. Past that the expansion below is within 0.001.
_T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def savings_interval(pairs: Sequence[tuple[Sample, Sample]]) -> tuple[float, float] | None:
    """The 95% interval, in percent, of 1 - sum of candidate medians / sum of baseline medians.

    Each pair is one scenario's baseline and candidate runs. The variance of the ratio's logarithm is the
    larger of the jackknife's over scenarios (Tukey) and that which the medians have from their runs. The
    quantile is Student's, with fewer degrees of freedom where a few scenarios dominate the sums (Kish).
    A percentile bootstrap is too narrow with a handful of scenarios. None when nothing shows the spread
    (one scenario, run once) or a total is 0.
    """
    bases, candidates = [median(b) for b, _ in pairs], [median(c) for _, c in pairs]
    base, candidate, count = math.fsum(bases), math.fsum(candidates), len(pairs)
    if base <= 0 or candidate <= 0:
        return None
    spread = math.fsum(median_variance(b) / base**2 + median_variance(c) / candidate**2 for b, c in pairs)
    freedom = min(map(len, pairs[0])) - 1
    if count > 1:
        rests = [(base - b, candidate - c) for b, c in zip(bases, candidates, strict=True)]
        if min(map(min, rests)) <= 0:
            return None
        spread = max(spread, variance([math.log(c / b) for b, c in rests]) * (count - 1) ** 2 / count)
        weights = [(b / base + c / candidate) / 2 for b, c in zip(bases, candidates, strict=True)]
        freedom = min(count - 1, round(1 / math.fsum(weight**2 for weight in weights)))
    if freedom < 1:
        return None
    reach = math.exp(min(50, _t_975(freedom) * math.sqrt(spread)))
    return 100 * (1 - candidate / base * reach), 100 * (1 - candidate / base / reach)


def ratio_interval(
    before: Sequence[tuple[float, float]], after: Sequence[tuple[float, float]]
) -> tuple[float, float] | None:
    """The 95% interval, in percent, of the change in a rate: the pairs' first values over their second, summed.

    Each pair is one session, since the calls within one are alike. The variance of each rate's logarithm is the
    jackknife's, and the quantile is Student's for the side with fewer sessions that carry weight (Kish). None if a
    side has under two sessions, or its sums rest on one.
    """
    logs, spread, freedom = [], 0.0, math.inf
    for pairs in (before, after):
        top, bottom = (math.fsum(pair[at] for pair in pairs) for at in (0, 1))
        if len(pairs) < 2 or any(own >= top or count >= bottom for own, count in pairs):
            return None
        rests = [math.log((top - own) / (bottom - count)) for own, count in pairs]
        spread += variance(rests) * (len(pairs) - 1) ** 2 / len(pairs)
        weights = [(own / top + count / bottom) / 2 for own, count in pairs]
        freedom = min(freedom, len(pairs) - 1, 1 / math.fsum(weight**2 for weight in weights))
        logs.append(math.log(top / bottom))
    reach, change = min(50, _t_975(round(freedom)) * math.sqrt(spread)), logs[1] - logs[0]
    return round(100 * math.expm1(change - reach), 6), round(100 * math.expm1(change + reach), 6)


def _t_975(freedom: int) -> float:
    if freedom <= len(_T_975):
        return _T_975[freedom - 1]
    return 1.959964 + 2.372272 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3
