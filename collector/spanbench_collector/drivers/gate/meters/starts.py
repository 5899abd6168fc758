"""A server's start and memory, and the fresh processes on which a suspected regression must show again."""

import time
from collections.abc import Sequence

from spanbench_collector.drivers.gate.failure import ServiceFailed
from spanbench_collector.drivers.gate.journeys import WalkedJourney, each_journey
from spanbench_collector.drivers.gate.server import start
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_core.judge import MOST_STARTS
from .cpu import read_cpu
from .memory import MB, memory_of, memory_parts, whole_memory_of

_REPEATING_S = 8  # For each journey whose memory is in question.


class Starts:
    def __init__(self, journeys: Sequence[WalkedJourney], servers: Sequence[Probe]) -> None:
        """`servers` has a probe for each side. Make it before the first route is requested."""
        self._journeys, self._servers = journeys, servers
        self._sides = [walk.side for walk in journeys[0].walks]
        self._at_start = [whole_memory_of(side) for side in self._sides]

    def conclude(self) -> bool:
        """Says whether the servers still answer."""
        shared = [journey for journey in self._journeys if journey.is_on_both]
        parts = [memory_parts(size, shared, number) for number, size in enumerate(self._at_start)]
        for side, server, own in zip(self._sides, self._servers, parts, strict=True):
            server.record("startup_ms", side.starts_ms[-1])
            if side.processes:
                server.record("memory_mb", round(sum(own.values()), 1))
                server.record_breakdown("memory", own)
        excess = {name: size - parts[0][name] for name, size in parts[-1].items()}
        heavy = [
            journey for journey in shared if abs(excess[journey.name]) > max(map(abs, excess.values())) / 10
        ]
        try:
            for _ in range(MOST_STARTS - 1):
                self._start_again_if_in_doubt(shared, heavy)
        except ServiceFailed as error:
            self._sides[-1].notes.append(
                f"A suspected regression could not be tried on fresh processes: {error}."
            )
            for journey in self._journeys:
                journey.give_up("the server could not be started again")
            return False
        return True

    def _start_again_if_in_doubt(
        self, shared: Sequence[WalkedJourney], heavy: Sequence[WalkedJourney]
    ) -> None:
        costly = [j for j in shared if any(_needs_start(step, "cpu_ms") for step in j.steps)]
        is_slow, is_heavy = (_needs_start(self._servers, name) for name in ("startup_ms", "memory_mb"))
        if not (costly or is_slow or is_heavy):
            return
        start(self._sides)
        for side, server in zip(self._sides, self._servers, strict=True):
            server.record("startup_ms", side.starts_ms[-1])
        for session in dict.fromkeys(walk.probes[0].session for j in self._journeys for walk in j.walks):
            session.renew()
        if is_heavy:
            self._weigh_again(shared, heavy)
        read_cpu(costly)

    def _weigh_again(self, shared: Sequence[WalkedJourney], heavy: Sequence[WalkedJourney]) -> None:
        """The journeys that made the difference get all their passes again, and the others one."""
        rests = [whole_memory_of(side) - memory_of(side) for side in self._sides]
        for journey in each_journey("Weighing again", shared):
            deadline = time.monotonic() + _REPEATING_S
            for _ in range(sum(count for count, _ in journey.walks[-1].growth) if journey in heavy else 1):
                if time.monotonic() < deadline:
                    journey.on_each_side(lambda walk: walk.send("metered"))
        for side, server, rest in zip(self._sides, self._servers, rests, strict=True):
            server.record("memory_mb", round((rest + memory_of(side)) / MB, 1))


def _needs_start(sides: Sequence[Probe], metric: str) -> bool:
    return sides[-1].conditions.judged(sides, metric).needs_start
