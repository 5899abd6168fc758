"""Pairs each statement with its twin in the base, so that a new loop shows whatever the total is."""

import difflib
from collections.abc import Sequence

from spanbench_core.statements import ALL_OTHERS, subject_of
from .measurements import Statement
from .result import Part


def repeated(before: Sequence[Statement], after: Sequence[Statement]) -> list[Part]:
    """Those that run more often than their twins, the largest rise first.

    One whose text changed takes over the runs that a statement of the same table or caller no longer has.
    A cache makes counts vary, so the change's usual count stands against the base's highest.
    """
    old, new = ({s.operation: s for s in side if s.operation != ALL_OTHERS} for side in (before, after))
    spare = {text: s.most - (new[text].usual if text in new else 0) for text, s in old.items()}
    parts = []
    for text, statement in sorted(new.items(), key=lambda entry: (-entry[1].usual, entry[0])):
        runs = old[text].most if text in old else 0
        for other in (other for other in spare if spare[other] > 0 and runs < statement.usual):
            if are_twins(old[other], statement):
                taken = min(spare[other], statement.usual - runs)
                runs, spare[other] = runs + taken, spare[other] - taken
        if statement.usual > runs:
            parts.append(Part(text, runs or None, statement.usual, statement.caller))
    return sorted(parts, key=lambda part: -part.rise)


def slower(before: Sequence[Statement], after: Sequence[Statement]) -> list[Part]:
    """Those that take over twice as long as the twin that is most like them, the largest rise first.

    The times are of a few requests, so a smaller rise may be noise.
    """
    old, new = ({s.operation: s for s in side if s.operation != ALL_OTHERS} for side in (before, after))
    gone, parts = [statement for text, statement in old.items() if text not in new], []
    for text, statement in new.items():
        twins = [text] if text in old else [s.operation for s in gone if are_twins(s, statement)]
        was = next((old[twin].ms for twin in difflib.get_close_matches(text, twins, 1, 0)), None)
        if statement.usual and statement.ms and statement.ms > 2 * (was or 0):
            parts.append(Part(text, was, statement.ms, statement.caller))
    return sorted(parts, key=lambda part: -part.rise)


def are_twins(old: Statement, new: Statement) -> bool:
    subject = subject_of(old.operation)
    return bool(
        (subject and subject == subject_of(new.operation)) or (old.caller and old.caller == new.caller)
    )
