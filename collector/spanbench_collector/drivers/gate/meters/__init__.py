"""What reads a figure from a running service. docs/architecture.md shows how to add one."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from spanbench_collector.drivers.gate.journeys import WalkedJourney, each_journey
from spanbench_collector.drivers.gate.rules import stricter
from spanbench_collector.drivers.probe.probe import measure
from .load import read_load
from .replies import read_replies
from .traces import mark_uncounted, read_traces

RouteMeter = Callable[[Sequence[WalkedJourney]], None]


def read_clock(journeys: Sequence[WalkedJourney]) -> None:
    for journey in each_journey("Sampling", journeys):
        own = [probes[-1].conditions for probes in journey.steps]
        rules = functools.reduce(stricter, (conditions.rules for conditions in own))
        measure(*journey.steps, turns=journey.walks, conditions=replace(own[0], rules=rules))


ROUTE_METERS: list[RouteMeter] = [read_replies, read_clock, read_traces]


def read_all(journeys: Sequence[WalkedJourney]) -> None:
    """In an order that leaves both sides, and a stored baseline, the same data for as long as it can."""
    reading, writing = ([j for j in journeys if j.writes == writes] for writes in (False, True))
    for meter in [*ROUTE_METERS, read_load] if reading else ():
        meter(reading)
    for group in ([j for j in writing if j.is_on_both], [j for j in writing if not j.is_on_both]):
        # How many passes the clock takes depends on its doubts, and how many a load makes on the side's speed.
        for meter in sorted(ROUTE_METERS, key=lambda meter: meter is read_clock) if group else ():
            meter(group)
    read_load(writing)
    mark_uncounted(journeys)
