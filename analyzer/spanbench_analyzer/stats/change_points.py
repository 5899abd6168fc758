"""Finds the points at which a history moved to a new level and stayed there.

PELT (Killick, Fearnhead and Eckley, 2012) proposes the least-squares steps of the logarithms. A step is kept
if it passes a Schwarz criterion with unknown variance (Yao, 1988), which also holds in a short history,
where the noise is hard to tell. Nothing is random. Of equally good places the earliest wins.
"""

import math
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from statistics import median

MIN_POINTS = 2  # For a level: one odd point is a spike.

_MIN_NOISE = 0.005  # So that a figure that repeats exactly has some.
_SPIKE = 3.5  # In standard deviations, from both neighbours.
_MAD_OF_DIFFERENCES = 0.6745 * math.sqrt(2)  # For independent normal noise of deviation 1.
_UNLIKELY = 6  # The added price, in variances, of a step where none is expected.


def change_points(values: Sequence[float], expected: Collection[int] = ()) -> list[int]:
    """The index of the first value of each new level. A close call goes to an `expected` index."""
    if len(values) < 2 * MIN_POINTS or min(values) == max(values):
        return []
    floor = max(values) / 1e6  # Zero has no logarithm.
    logs = [math.log(max(value, floor)) for value in values]
    noise = max(median(abs(b - a) for a, b in pairwise(logs)) / _MAD_OF_DIFFERENCES, _MIN_NOISE)
    fit = _Fit([value / noise for value in _without_spikes(logs, noise)], set(expected))
    cuts = fit.pelt(2 * math.log(len(values)))
    return fit.significant(cuts, 2 * math.log(len(values)) + 6, (_MIN_NOISE / noise) ** 2)


def _without_spikes(values: list[float], noise: float) -> list[float]:
    """An end has neighbours on one side only, so it is judged by the nearest two."""
    around = zip([values[2], *values[:-1]], values, [*values[1:], values[-3]], strict=True)
    return [
        middle if abs(own - (middle := median((before, own, after)))) > _SPIKE * noise else own
        for before, own, after in around
    ]


class _Fit:
    """Steps through values whose noise is about 1. Cuts always include 0 and the length."""

    def __init__(self, values: list[float], expected: set[int]) -> None:
        centred = [value - values[0] for value in values]
        self._count = len(values)
        self._sums = [0.0, *accumulate(centred)]
        self._squares = [0.0, *accumulate(value * value for value in centred)]
        self._prices = [_UNLIKELY * bool(i and expected and i not in expected) for i in range(self._count)]

    def _error(self, start: int, end: int) -> float:
        total = self._sums[end] - self._sums[start]
        return max(0.0, self._squares[end] - self._squares[start] - total * total / (end - start))

    def pelt(self, penalty: float) -> list[int]:
        entry = {0: 0.0}  # For each start still in the running, the least cost of all before it.
        previous = {}
        for end in range(MIN_POINTS, self._count + 1):
            costs = {at: cost + self._error(at, end) for at, cost in entry.items() if end - at >= MIN_POINTS}
            previous[end] = min(costs, key=costs.__getitem__)
            if end < self._count:
                entry[end] = costs[previous[end]] + penalty + self._prices[end]
            # A start is beaten only by one that is already far enough back to be used.
            if (rival := end - MIN_POINTS) in entry:
                for at in costs:
                    if at < rival and entry[at] + self._error(at, rival) > entry[rival]:
                        del entry[at]
        cuts = [self._count]
        while cuts[0]:
            cuts.insert(0, previous[cuts[0]])
        return cuts

    def significant(self, cuts: list[int], penalty: float, least_variance: float) -> list[int]:
        """Drop the weakest step until every one earns its penalty."""
        while len(cuts) > 2:
            gain, index = min(
                (self._error(a, c) - self._error(a, b) - self._error(b, c), index)
                for index, (a, b, c) in enumerate(zip(cuts, cuts[1:], cuts[2:], strict=False), 1)
            )
            freedom = self._count - (len(cuts) - 1)
            error = max(sum(self._error(*level) for level in pairwise(cuts)), freedom * least_variance)
            if freedom * math.log1p(max(0.0, gain) / error) > penalty:
                break
            del cuts[index]
            for neighbour in (index - 1, index):
                if 0 < neighbour < len(cuts) - 1:
                    cuts[neighbour] = self._best_cut(cuts[neighbour - 1], cuts[neighbour + 1])
        return cuts[1:-1]

    def _best_cut(self, start: int, end: int) -> int:
        places = range(start + MIN_POINTS, end - MIN_POINTS + 1)
        return min(places, key=lambda at: self._error(start, at) + self._error(at, end) + self._prices[at])
