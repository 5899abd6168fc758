"""Which figure says best what modes cost, and how long a run must be for a server to pay for its schemas."""

import math
from collections.abc import Sequence

from spanbench_core.metrics import HEADLINES
from .runs.cells import Cell

Pair = tuple[Cell, Cell]  # A scenario in the baseline mode, and in the candidate mode.


def headline_of(cells: Sequence[Cell]) -> str:
    """Most of each cell's ok runs must know it, or the others could put its median anywhere."""
    for name in HEADLINES:
        if cells and all(2 * len(cell.known(name)) > len(cell.ok_run_ids) for cell in cells):
            return name
    return HEADLINES[-1]


def total_of(cells: Sequence[Cell], name: str) -> float | None:
    """The sum of the medians, if each is known."""
    medians = [
        middle for cell in cells if name in cell.readings and (middle := cell.median(name)) is not None
    ]
    return math.fsum(medians) if cells and len(medians) == len(cells) else None


def break_even_calls(pairs: Sequence[Pair]) -> float | None:
    """From how many of the candidate's calls on, one conversation has the smaller context proxy; infinite if never.

    Each mode's results are taken at their mean size, and the baseline makes `pace` calls for each of the
    candidate's. With n calls of size s and a fixed part f, a model reads (n + 1) × (f + n × s / 2).
    """
    sides = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    base_calls, calls = (total_of(side, "tool_calls") for side in sides)
    base_tokens, tokens = (total_of(side, "token_proxy") for side in sides)
    base_fixed, fixed = ((total_of(side, "fixed_chars") or 0) / 4 / max(len(pairs), 1) for side in sides)
    if not base_calls or not calls or base_tokens is None or tokens is None or fixed <= base_fixed:
        return None
    pace, base_size, size = base_calls / calls, base_tokens / base_calls, tokens / calls
    # The saving is a × n² + b × n + c, and c is below zero.
    a, b, c = (
        (pace**2 * base_size - size) / 2,
        pace * (base_fixed + base_size / 2) - fixed - size / 2,
        base_fixed - fixed,
    )
    if a < 0 or (a == 0 and b <= 0):
        return math.inf
    return max(1, math.ceil(round(-c / b if a == 0 else (math.sqrt(b * b - 4 * a * c) - b) / (2 * a), 9)))
