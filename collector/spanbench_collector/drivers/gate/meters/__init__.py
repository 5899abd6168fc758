"""What reads a figure from a running service. docs/architecture.md shows how to add one."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from spanbench_collector.drivers.gate.journeys import WalkedJourney, each_journey
from spanbench_collector.drivers.gate.rules import stricter
from spanbench_collector.drivers.probe.probe import measure
from .load import read_load
from .replies import read_replies
from .traces import read_traces

RouteMeter = Callable[[Sequence[WalkedJourney]], None]


def read_clock(journeys: Sequence[WalkedJourney]) -> None:
    for journey in each_journey("Sampling", journeys):
        own = [probes[-1].conditions for probes in journey.steps]
        rules = functools.reduce(stricter, (conditions.rules for conditions in own))
        measure(*journey.steps, turns=journey.walks, conditions=replace(own[0], rules=rules))


# Replies are compared before any route has written much. A load comes last, as it writes more on the faster side.
ROUTE_METERS: list[RouteMeter] = [read_replies, read_clock, read_traces, read_load]
