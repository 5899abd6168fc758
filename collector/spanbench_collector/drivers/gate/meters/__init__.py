"""What reads a figure from a running service. docs/architecture.md shows how to add one."""

from collections.abc import Callable, Sequence

from spanbench_collector.drivers.gate.server import ServiceSide, each_route
from spanbench_collector.drivers.probe.probe import Probe, measure
from .load import read_load
from .traces import read_traces

# It is given the sides, and for each route a probe on each side. The side to be judged comes last.
RouteMeter = Callable[[Sequence[ServiceSide], Sequence[Sequence[Probe]]], None]


def read_clock(sides: Sequence[ServiceSide], routes: Sequence[Sequence[Probe]]) -> None:
    for probes in each_route("Sampling", sides, routes):
        measure(probes)


ROUTE_METERS: list[RouteMeter] = [read_clock, read_traces, read_load]
