"""The judge's rules for CPU time, memory and the start, which need both sides at once."""

import random
from statistics import fmean

import pytest
from msgspec import structs

from spanbench_core.judge import Limit, judge
from spanbench_core.metrics import HTTP_METRICS
from spanbench_core.settings.http import Rules
from spanbench_core.statistics import mean_radius


def judged(name, before, after, starts=()):
    metric = HTTP_METRICS[name]
    return judge(metric, before, after, Limit.of(metric, structs.asdict(Rules())), starts)


def cpu(base_ms, *rises, noise=0.01):
    """Eight samples for each start of the servers."""
    after = [base_ms * (1 + rise + noise * (-1) ** n) for rise in rises for n in range(8)]
    return judged("cpu_ms", [base_ms] * len(after), after, [n // 8 for n in range(len(after))])


def test_the_radius_is_where_the_bayes_factor_reaches_twenty():
    sample, precision = [1, 2, 4, 4, 5, 8], 0.25
    moved = [value - fmean(sample) + mean_radius(sample) for value in sample]
    weight, squares = len(moved) + precision, sum(value**2 for value in moved)
    factor = (precision / weight) ** 0.5 * (weight * squares / (weight * squares - sum(moved) ** 2)) ** 3
    assert factor == pytest.approx(20) and mean_radius([1, 2, 3]) == float("inf")


def test_the_interval_holds_however_often_it_is_asked():
    rng, misses = random.Random(1), 0
    for _ in range(200):
        sample = [rng.gauss(0, 1) for _ in range(60)]
        misses += any(abs(fmean(sample[:n])) > mean_radius(sample[:n]) for n in range(1, 61))
    assert 0 < misses <= 10


@pytest.mark.parametrize(
    ("result", "verdict", "needs_start"),
    [
        (cpu(10, 0.05), "PASS", False),
        (cpu(10, 0.09), "PASS", True),
        (cpu(10, 0.12), "PASS", True),
        (cpu(10, 0.12, 0.12), "REGRESSION", True),
        (cpu(10, 0.12, 0.12, 0.12), "REGRESSION", False),
        (cpu(10, 0.2, 0.2), "REGRESSION", False),
        (cpu(10, 0.5, 0.0, 0.0), "PASS", False),
        (cpu(10, 0.5), "REGRESSION", True),
        (cpu(10, 0.15, 0.15, 0.15, noise=0.5), "PASS", False),
        (cpu(1, 0.2, 0.2), "PASS", False),
        (cpu(10, -0.2), "IMPROVEMENT", False),
        (cpu(10, -0.1), "PASS", False),
        (judged("cpu_ms", [0] * 8, [0] * 8), "PASS", False),
        (judged("cpu_ms", [0] * 8, [2] * 8), "REGRESSION", True),
        (judged("memory_mb", [40], [55]), "PASS", False),
        (judged("memory_mb", [100], [130]), "PASS", True),
        (judged("memory_mb", [100] * 3, [130] * 3), "REGRESSION", False),
        (judged("memory_mb", [100] * 3, [130, 130, 110]), "PASS", False),
        (judged("memory_mb", [135], [80]), "PASS", True),
        (judged("memory_mb", [135] * 3, [80] * 3), "IMPROVEMENT", False),
        (judged("startup_ms", [300], [1200]), "PASS", False),
        (judged("startup_ms", [900] * 2, [16000] * 2), "REGRESSION", False),
        (judged("startup_ms", [900] * 2, [16000, 950]), "PASS", False),
    ],
)
def test_each_rule(result, verdict, needs_start):
    assert (result.verdict, result.needs_start) == (verdict, needs_start)


def test_sampling_stops_once_the_limit_is_outside_the_interval():
    assert not cpu(10, 0).is_in_doubt and not cpu(10, 0.2).is_in_doubt and cpu(10, 0, noise=0.1).is_in_doubt
    assert cpu(10, 0).least_seen_pct == 10 and cpu(1, 0).least_seen_pct == 30
    assert cpu(10, 0, noise=0.1).least_seen_pct == cpu(10, 0, noise=0.1).interval_pct[1] > 10


def test_collections_that_fall_at_other_moments_on_the_two_sides_hide_no_rise():
    def spiky(ms, first):
        return [ms + 10 * (n % 6 == first) + 0.2 * (-1) ** (n + first) for n in range(24)] * 2

    starts = [0] * 24 + [1] * 24
    assert judged("cpu_ms", spiky(10, 0), spiky(12, 3), starts).verdict == "REGRESSION"
    assert not judged("cpu_ms", spiky(10, 0), spiky(10, 3), starts).is_in_doubt
    assert judged("cpu_ms", [10] * 48, spiky(10, 3), starts).is_in_doubt


@pytest.mark.parametrize(("share", "ms"), [(0.1, 10), (0.2, 30)])
def test_the_interval_still_holds_where_spikes_come_at_random(share, ms):
    rng, misses = random.Random(1), 0
    for _ in range(100):
        sides = ([rng.gauss(10, 0.4) + ms * (rng.random() < share) for _ in range(40)] for _ in "ab")
        low, high = judged("cpu_ms", *sides).interval_pct
        misses += not low <= 0 <= high
    assert misses <= 5
