"""Seeded noisy histories, and how often the search for changes gets them right."""

import random

from spanbench_analyzer.stats.change_points import change_points


def history(seed, length=60, step=0.0, at=0, noise=0.05, spikes=0):
    """Normal noise in proportion to the level. Spikes triple points that are not next to each other."""
    rng = random.Random(f"history {seed}")
    values = [100 * (1 + step * (index >= at)) * rng.gauss(1, noise) for index in range(length)]
    for index in rng.sample(range(0, length, 3), spikes):
        values[index] *= 3
    return values


def placed_share(trials, step=0.15, places=range(5, 56), only=False, **shape):
    """How often a change is found within two points of the step; with `only`, and no other change."""
    hits = 0
    for seed in range(trials):
        at = places[seed % len(places)]
        found = change_points(history(seed, step=step, at=at, **shape))
        hits += any(abs(index - at) <= 2 for index in found) and (len(found) == 1 or not only)
    return hits / trials


def alarm_share(trials, **shape):
    return sum(bool(change_points(history(seed, **shape))) for seed in range(trials)) / trials
