"""Seeded experiments of 5 scenarios by 5 runs, whose true saving is known."""

import math
import random

from spanbench_analyzer.stats.intervals import savings_interval

# The spread (sigma of the logarithm) of scenario sizes, of their savings, and of runs.
WORLDS = {
    "runs vary": (0.7, 0.0, 0.3),
    "scenarios vary": (0.7, 0.4, 0.05),
    "both vary": (0.7, 0.4, 0.3),
    "both vary widely": (1.2, 0.6, 0.6),
}


def experiment(rng, ratio, world):
    sizes, savings, runs = WORLDS[world]
    pairs = []
    for _ in range(5):
        base = 1000 * rng.lognormvariate(0, sizes)
        candidate = (
            base * ratio * rng.lognormvariate(-(savings**2) / 2, savings)
        )  # So that its mean is `ratio`.
        pairs.append([[level * rng.lognormvariate(0, runs) for _ in range(5)] for level in (base, candidate)])
    return pairs


def coverage(ratio, world, trials, interval=savings_interval):
    """How often the interval holds the true saving. With a ratio of 1, the rest are false claims."""
    rng, truth = random.Random(f"{ratio} {world}"), 100 * (1 - ratio)
    bounds = (interval(experiment(rng, ratio, world)) for _ in range(trials))
    return math.fsum(low <= truth <= high for low, high in bounds) / trials
