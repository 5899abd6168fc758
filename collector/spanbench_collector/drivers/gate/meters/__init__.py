"""What reads a figure from a running service. docs/architecture.md shows how to add one."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from spanbench_collector.drivers.gate.journeys import WalkedJourney, each_journey
from spanbench_collector.drivers.gate.rules import stricter
from spanbench_collector.drivers.probe.probe import Probe, measure
from .cpu import read_cpu
from .load import read_load, try_load
from .memory import noting_growth, read_leaks
from .profiles import read_profiles
from .replies import read_replies
from .starts import Starts
from .traces import mark_uncounted, read_traces

RouteMeter = Callable[[Sequence[WalkedJourney]], None]


def read_clock(journeys: Sequence[WalkedJourney]) -> None:
    for journey in noting_growth(each_journey("Sampling", journeys)):
        for probe in (probe for probes in journey.steps for probe in probes):
            probe.conditions = replace(probe.conditions, screened=journey.screened)
        own = [probes[-1].conditions for probes in journey.steps]
        rules = functools.reduce(stricter, (conditions.rules for conditions in own))
        measure(*journey.steps, turns=journey.walks, conditions=replace(own[0], rules=rules))


ROUTE_METERS: list[RouteMeter] = [read_replies, read_cpu, try_load, read_clock, read_leaks, read_traces]
_WITH_FIXED_PASSES = (read_replies, read_traces)


def read_all(journeys: Sequence[WalkedJourney], servers: Sequence[Probe]) -> None:
    """In an order that leaves both sides, and a stored baseline, the same data for as long as it can.

    With two sides, `servers` has a probe on each for what belongs to no route.
    """
    reading, writing = ([j for j in journeys if j.writes == writes] for writes in (False, True))
    starts = Starts(journeys, servers) if servers else None
    for database in filter(None, (walk.side.commands.database for walk in journeys[0].walks)):
        database.settle()
    for meter in [*ROUTE_METERS, read_load] if reading else ():
        meter(reading)
    _read_writing([journey for journey in writing if journey.is_on_both])
    # The last moment at which the sides' data are alike.
    if not starts or starts.conclude():
        read_profiles(journeys)
        _read_writing([journey for journey in writing if not journey.is_on_both])
        read_load(writing)
    mark_uncounted(journeys)


def _read_writing(journeys: Sequence[WalkedJourney]) -> None:
    """How many passes the later meters take depends on their doubts."""
    for meter in sorted(ROUTE_METERS, key=lambda own: own not in _WITH_FIXED_PASSES) if journeys else ():
        meter(journeys)
