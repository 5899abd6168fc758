"""The memory that a server holds after the same work, and memory that grows with each request."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from spanbench_collector.drivers.gate.journeys import StepProbe, Walk, WalkedJourney, each_journey
from spanbench_collector.drivers.gate.node_control import live_bytes
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_core.vocabulary import http as h

MB = 10**6
AT_START = "the start"

_LEAST_SUSPECT = 2 * MB  # Beyond the base's growth.
_LEAST_LEAK = 20 * MB  # Likewise, by the end.
_ENOUGH = 600 * MB
_FIRST_PASSES = 30
_FOLLOWING_S = 20  # For all routes together.
_LEAST_FOLLOWING_S = 3
_STEADY = 0.25  # Under this much of the first rate, growth has levelled off.
_BLAMING_PASSES = 8


def memory_of(side: ServiceSide) -> int:
    """For telling growth. Of a Node process it is only the live heap."""
    live = live_bytes(side)
    return side.processes.memory_bytes(but=live) + sum(live.values()) if side.processes else 0


def whole_memory_of(side: ServiceSide) -> int:
    return side.processes.memory_bytes() if side.processes else 0


def noting_growth(journeys: Iterable[WalkedJourney]) -> Iterator[WalkedJourney]:
    """For meters that give both sides the same work. What our tracing or a load takes is then never counted."""
    held: dict[ServiceSide, int] = {}
    for journey in journeys:
        held = held or {walk.side: memory_of(walk.side) for walk in journey.walks}
        passes = [walk.passes for walk in journey.walks]
        yield journey
        for walk, before in zip(journey.walks, passes, strict=True):
            was, held[walk.side] = held[walk.side], memory_of(walk.side)
            walk.growth.append((walk.passes - before, held[walk.side] - was))


def memory_parts(at_start: int, journeys: Iterable[WalkedJourney], side_number: int) -> dict[str, float]:
    """In MB. They add up to a side's figure."""
    grown = {j.name: sum(size for _, size in j.walks[side_number].growth) for j in journeys}
    return {name: round(size / MB, 1) for name, size in {AT_START: at_start, **grown}.items()}


def read_leaks(journeys: Sequence[WalkedJourney]) -> None:
    """Growth that the base lacks is followed until it levels off, as a cache's does, or time or room runs out."""
    rates = {j: rate for j in journeys if j.is_metered and (rate := _suspect_rate(j))}
    deadline = time.monotonic() + _FOLLOWING_S
    for journey in each_journey("Following the memory of", sorted(rates, key=lambda j: -rates[j])):
        _follow(journey, rates[journey], max(deadline, time.monotonic() + _LEAST_FOLLOWING_S))


def _suspect_rate(journey: WalkedJourney) -> float:
    """Bytes a pass beyond the base's. The first requests are left out, since they load code."""
    base, own = (sum(size for _, size in walk.growth[1:]) for walk in journey.walks)
    passes = sum(count for count, _ in journey.walks[-1].growth[1:])
    return (own - max(base, 0)) / passes if passes and own > 2 * max(base, 0) + _LEAST_SUSPECT else 0


def _follow(journey: WalkedJourney, first_rate: float, deadline: float) -> None:
    """By the highest reading so far, since a garbage collector's memory rises and falls."""
    first = [memory_of(walk.side) for walk in journey.walks]
    highest, passes, rates = first, 0, list[float]()
    while len(rates) < 3 or (time.monotonic() < deadline and highest[-1] - first[-1] < _ENOUGH):
        count, most = 0, max(min(_FIRST_PASSES, _ENOUGH / 4 / first_rate), passes / 3)
        while count < most and (time.monotonic() < deadline or count < most / 2):
            if not all(journey.on_each_side(lambda walk: walk.send("metered"))):
                return
            count += 1
        now = [max(was, memory_of(walk.side)) for was, walk in zip(highest, journey.walks, strict=True)]
        rates.append((now[-1] - highest[-1]) / count)
        highest, passes = now, passes + count
        base, own = (high - low for high, low in zip(highest, first, strict=True))
        if max(rates[-2:]) < _STEADY * first_rate or 2 * base > own:
            return
    if own - base > _LEAST_LEAK and min(rates[-2:]) > _STEADY * own / passes:
        step = journey.steps[journey.walks[-1].probes.index(_blamed(journey))]
        for probe, size in zip(step, (base, own), strict=True):
            probe.record("leak_bytes", round(size / passes))
            probe.facts[h.LEAK_PASSES] = passes


def _blamed(journey: WalkedJourney) -> StepProbe:
    """The step during which the change's memory grows most."""
    grown = Counter(dict.fromkeys(journey.walks[-1].probes, 0))

    def weigh(walk: Walk) -> None:
        for probe in walk.new_pass():
            before = memory_of(walk.side)
            probe.fetch("metered")
            grown[probe] += (memory_of(walk.side) - before) * (probe in grown)

    for _ in range(_BLAMING_PASSES if journey.steps[1:] else 0):
        journey.on_each_side(weigh)
    return grown.most_common(1)[0][0]
