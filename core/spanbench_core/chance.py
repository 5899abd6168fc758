"""Whether a difference in counts is beyond chance. The views have the same test as a macro."""

import math


def by_chance(hits: int, count: int, base_hits: int, base_count: int) -> float:
    """Fisher's exact test, one-sided: how often chance alone would give this side so many of all the hits."""
    both = hits + base_hits
    ways = sum(math.comb(count, own) * math.comb(base_count, both - own) for own in range(hits, both + 1))
    return ways / math.comb(count + base_count, both)
