"""How often the summary's 95% interval holds the true saving, beside a percentile bootstrap's."""

import random
import sys
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent))

from support.simulation import WORLDS, coverage

_rng = random.Random(1)


def bootstrap(pairs):
    """Over scenarios, then runs."""
    savings = []
    for _ in range(400):
        drawn = _rng.choices(pairs, k=len(pairs))
        base, candidate = (sum(median(_rng.choices(pair[side], k=5)) for pair in drawn) for side in (0, 1))
        savings.append(100 * (1 - candidate / base))
    savings.sort()
    return savings[10], savings[-11]


if __name__ == "__main__":
    for world in WORLDS:
        print(f"| {world} | {coverage(0.6, world, 2000):.1%} | {coverage(0.6, world, 2000, bootstrap):.1%} |")
    print(f"Two equal noisy modes earn a claim in {1 - coverage(1, 'runs vary', 2000):.2%} of experiments.")
