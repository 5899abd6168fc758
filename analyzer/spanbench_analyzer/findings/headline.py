"""Which figure says best what modes cost, and how long a run must be for a server to pay for its schemas."""

import math
from collections.abc import Sequence

from spanbench_core.metrics import HEADLINES
from .runs.cells import Cell

Pair = tuple[Cell, Cell]  # A scenario in the baseline mode, and in the candidate mode.


def headline_of(cells: Sequence[Cell]) -> str:
    known = (name for name in HEADLINES if cells and all(cell.mostly_knows(name) for cell in cells))
    return next(known, HEADLINES[-1])


def total_of(cells: Sequence[Cell], name: str) -> float | None:
    """The sum of the medians, if each is known."""
    medians = [cell.median(name) if name in cell.readings else None for cell in cells]
    return math.fsum(filter(None, medians)) if cells and None not in medians else None


def totals_of(pairs: Sequence[Pair], name: str) -> tuple[float | None, float | None]:
    return total_of([base for base, _ in pairs], name), total_of([cell for _, cell in pairs], name)


def break_even_calls(pairs: Sequence[Pair]) -> float | None:
    """From how many of the candidate's calls on, one conversation has the smaller context proxy; infinite if never.

    Each mode's results are taken at their mean size, and the baseline makes `pace` calls for each of the
    candidate's. With n calls of size s and a fixed part f, a model reads (n + 1) × (f + n × s / 2).
    """
    base_calls, calls = totals_of(pairs, "tool_calls")
    base_tokens, tokens = totals_of(pairs, "token_proxy")
    base_fixed, fixed = ((chars or 0) / 4 / max(len(pairs), 1) for chars in totals_of(pairs, "fixed_chars"))
    if not base_calls or not calls or base_tokens is None or tokens is None or fixed <= base_fixed:
        return None
    pace, base_size, size = base_calls / calls, base_tokens / base_calls, tokens / calls
    # The saving is a × n² + b × n + c, and c is below zero.
    a = (pace**2 * base_size - size) / 2
    b = pace * (base_fixed + base_size / 2) - fixed - size / 2
    c = base_fixed - fixed
    if a < 0 or (a == 0 and b <= 0):
        return math.inf
    return max(1, math.ceil(round(-c / b if a == 0 else (math.sqrt(b * b - 4 * a * c) - b) / (2 * a), 9)))
