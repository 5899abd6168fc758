"""The difference of two profiles: the functions that grew, and the boxes of a flame graph."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from spanbench_core.stacks import Function, stack_of
from spanbench_core.statements import ALL_OTHERS
from .result import Flame, Part

Stacks = Mapping[str, float]  # Milliseconds for a request, by `stack_key`.
_Identity = tuple[str, str]
_Parsed = list[tuple[list[Function], float]]

_EXPLAINS = 0.4  # Of the whole rise.
_INHERITS = 0.6  # A function's growth is its callee's, where that has so much of it.
_BEYOND_NOISE = 0.3  # Of its own time, for a function after the first.
_MOST_NAMED = 3
_NARROWEST = 0.005  # Of the whole width.


def grown_functions(before: Stacks, after: Stacks, rise_ms: float) -> list[Part]:
    """By growth in inclusive time. A caller grows with its callee, so the innermost stands for both."""
    old, new = _parsed(before), _parsed(after)
    parts: list[Part] = []
    while len(parts) < _MOST_NAMED:
        least = rise_ms * _EXPLAINS / (2 if parts else 1)
        found = _grown(old, new, least, is_own=True) or (
            None if parts else _grown(old, new, least, is_own=False)
        )
        if not found:
            break
        function, part = found
        if parts and part.rise < _BEYOND_NOISE * (part.before or 0):
            break
        parts.append(part)
        old, new = (
            [e for e in side if all(f.identity != function.identity for f in e[0])] for side in (old, new)
        )
    return parts


def _parsed(stacks: Stacks) -> _Parsed:
    return [(stack_of(key), ms) for key, ms in sorted(stacks.items()) if key != ALL_OTHERS and ms > 0]


def _grown(old: _Parsed, new: _Parsed, least: float, is_own: bool) -> tuple[Function, Part] | None:
    was, became = _inclusive(old), _inclusive(new)
    functions = {f.identity: f for stack, _ in sorted(new, key=lambda entry: entry[1]) for f in stack}
    rises = {key: ms - was.get(key, 0) for key, ms in became.items() if functions[key].is_own == is_own}
    # A new function's rise is certain. Its caller's holds the noise of two profiles, and the samples that were lost.
    rises = {key: ms for key, ms in rises.items() if is_own and key not in was and ms >= least} or rises
    if not rises or (most := max(rises.values())) < least:
        return None
    key = min(
        (key for key in rises if rises[key] >= max(least, _INHERITS * most)), key=lambda key: became[key]
    )
    function, before = functions[key], round(was[key], 3) if key in was else None
    return function, Part(function.name, before, round(became[key], 3), function.place or None)


def _inclusive(stacks: _Parsed) -> dict[_Identity, float]:
    """The innermost come first, and so win a tie."""
    totals: dict[_Identity, float] = defaultdict(float)
    for stack, ms in stacks:
        for identity in dict.fromkeys(function.identity for function in stack[::-1]):
            totals[identity] += ms
    return totals


def flames(before: Stacks, after: Stacks) -> list[Flame]:
    """As wide as the change's time, with a caller before its callees."""
    old, new = _parsed(before), _parsed(after)
    return list(_boxes(old, new, 0, 0, _NARROWEST * sum(ms for _, ms in new)))


def _boxes(
    old: _Parsed,
    new: _Parsed,
    depth: int,
    start_ms: float,
    narrowest_ms: float,
) -> Iterator[Flame]:
    groups: dict[_Identity, tuple[_Parsed, ...]] = defaultdict(lambda: ([], []))
    for side, entries in enumerate((old, new)):
        for entry in (entry for entry in entries if entry[0][depth:]):
            groups[entry[0][depth].identity][side].append(entry)
    for own in sorted(groups.values(), key=lambda own: -sum(ms for _, ms in own[1])):
        was, became = (round(sum(ms for _, ms in side), 3) for side in own)
        if became > narrowest_ms:
            function = own[1][0][0][depth]
            yield Flame(function.name, function.place, depth, round(start_ms, 3), was, became)
            yield from _boxes(own[0], own[1], depth + 1, start_ms, narrowest_ms)
            start_ms += became
