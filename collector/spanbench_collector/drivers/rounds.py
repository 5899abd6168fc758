"""The one rule for how much is measured: the sides take turns, and go on while the judge is in doubt."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def in_turn(
    turns: Sequence[T],
    looks: Iterable[int],
    in_doubt: Callable[[int], Sequence[T]],
    seconds: float = math.inf,
    clock: Callable[[], float] = time.monotonic,
) -> Iterator[T]:
    """Each of `turns` once a round, so that drift falls on all alike. No round begins after `seconds`.

    After each number of rounds in `looks` but the last, `in_doubt` says which of them must go on.
    """
    deadline, rounds = clock() + seconds, 0
    for look in looks:
        if rounds and not (turns := in_doubt(rounds)):
            return
        while rounds < look:
            yield from (
                reversed(turns) if rounds % 2 else turns
            )  # Going second may be an advantage, or a cost.
            rounds += 1
            if clock() >= deadline:
                return
