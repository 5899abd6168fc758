"""CPU time for a request. Both sides run on one core at the same moment, so whatever slows one slows the other."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from spanbench_collector.children.usage import ProcessTree
from spanbench_collector.drivers.gate.journeys import StepProbe, Walk, WalkedJourney, each_journey
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_core.metrics import START_NUMBER
from spanbench_core.vocabulary import http as h
from .memory import noting_growth

_Block = dict[StepProbe, float]  # The mean of some passes. One that failed on either side is left out.

_BLOCK_PASSES = 4  # A garbage collector charges one request for several.
_BLOCK_S = 0.4  # A block of slow requests ends early.
_LEAST_BLOCKS = 5
_SETTLED_BLOCKS, _MOST_WARMING_BLOCKS = 3, 25
_WARMER = 0.85  # A block under so much of the cheapest so far shows that a JIT is still at work.
_DOUBT_S = 20  # For all routes together, within the next two limits for each.
_LEAST_STEP_S, _MOST_STEP_S = 1.5, 4
_MOST_SUSPECT_S = 8  # In the place of the last, on fresh processes.
_IDLE_SPELLS_S = (0.15, 0.3, 0.5, 0.5, 0.5)
_QUIET = 0.005


def read_cpu(journeys: Sequence[WalkedJourney]) -> None:
    """It may be called again after fresh processes were started, and then adds to the samples."""
    chosen = [journey for journey in journeys if journey.is_metered]
    if not chosen:
        return
    sides = [walk.side for walk in chosen[0].walks]
    most_s = _MOST_SUSPECT_S if sides[-1].starts_ms[1:] else _MOST_STEP_S
    step_s = min(max(_DOUBT_S / sum(len(j.steps) for j in chosen), _LEAST_STEP_S), most_s)
    with contextlib.ExitStack() as stack:
        for side in sides:
            stack.enter_context(_processes(side).on_one_core())
        idle = _idle_shares(sides)
        for journey in noting_growth(each_journey("Reading the CPU time of", chosen)):
            _Reading(journey, idle).take(step_s * len(journey.steps))


def _processes(side: ServiceSide) -> ProcessTree:
    assert side.processes
    return side.processes


def _idle_shares(sides: Sequence[ServiceSide]) -> dict[ServiceSide, float]:
    """Of a core, once they are next to nothing or steady. A JIT may go on working after the last request."""
    shares = [math.inf] * len(sides)
    for seconds in _IDLE_SPELLS_S:
        earlier, began, before = shares, time.monotonic(), [_processes(side).cpu_ms() for side in sides]
        time.sleep(seconds)
        spent = [_processes(side).cpu_ms() - was for side, was in zip(sides, before, strict=True)]
        shares = [max(ms, 0) / 1000 / (time.monotonic() - began) for ms in spent]
        if all(
            math.isclose(now, was, rel_tol=0.2) or now < _QUIET
            for was, now in zip(earlier, shares, strict=True)
        ):
            break
    return dict(zip(sides, shares, strict=True))


class _Account:
    """Charges a side's CPU time to its last request, up to the next. So work after the reply counts too."""

    def __init__(self, side: ServiceSide, idle_share: float) -> None:
        self._processes, self._idle_share = _processes(side), idle_share
        self.charged: dict[tuple[StepProbe, int], float] = {}  # By step and pass.
        self._open: tuple[StepProbe, int] | None = None
        self._mark = 0.0

    def turn_to(self, request: tuple[StepProbe, int] | None) -> None:
        mark = self._processes.cpu_ms() - self._idle_share * 1000 * time.monotonic()
        if self._open:
            self.charged[self._open] = mark - self._mark
        self._open, self._mark = request, mark


class _Reading:
    def __init__(self, journey: WalkedJourney, idle: dict[ServiceSide, float]) -> None:
        self._journey = journey
        self._accounts = {walk: _Account(walk.side, idle[walk.side]) for walk in journey.walks}
        self._times_ms: dict[StepProbe, list[float]] = defaultdict(list)
        self._failed: set[tuple[StepProbe, int]] = set()
        self._has_stalled = False

    def take(self, seconds: float) -> None:
        journey, deadline = self._journey, time.monotonic() + seconds
        blocks, count = self._warm_up(deadline), 0
        while blocks:
            self._record(blocks.pop(0))
            count += 1
            if not blocks and (count < _LEAST_BLOCKS or (time.monotonic() < deadline and self._in_doubt())):
                blocks += filter(None, [self._block()])
        journey.screen(*([self._times_ms[probe] for probe in step] for step in journey.steps))

    def _in_doubt(self) -> bool:
        return any(step[-1].conditions.is_in_doubt(step, "cpu_ms") for step in self._journey.steps)

    def _warm_up(self, deadline: float) -> list[_Block]:
        """Until blocks stop getting cheaper. Those that showed it are the first samples."""
        cheapest, settled = math.inf, list[_Block]()
        for _ in range(_MOST_WARMING_BLOCKS):
            if not (block := self._block()):
                break
            cost = sum(block.values())
            is_warming = cost < _WARMER * cheapest and (cheapest == math.inf or time.monotonic() < deadline)
            cheapest, settled = min(cheapest, cost), [] if is_warming else [*settled, block]
            if len(settled) == _SETTLED_BLOCKS:
                break
        return settled or [*filter(None, [self._block()])]

    def _block(self) -> _Block:
        journey, deadline, numbers = self._journey, time.monotonic() + _BLOCK_S, list[int]()
        while len(numbers) < _BLOCK_PASSES and time.monotonic() < deadline and not self._has_stalled:
            numbers.append(journey.walks[0].passes)
            journey.on_each_side(lambda walk: self._pass(walk, numbers[-1]))
        time.sleep(0.002)  # For the work that follows a reply.
        for account in self._accounts.values():
            account.turn_to(None)
        charged = {key: ms for account in self._accounts.values() for key, ms in account.charged.items()}
        block: _Block = {}
        for step in journey.steps:
            keys = [[(probe, number) for probe in step] for number in numbers]
            if good := [
                own for own in keys if all(key in charged and key not in self._failed for key in own)
            ]:
                block |= {probe: fmean(charged[own[n]] for own in good) for n, probe in enumerate(step)}
        return block

    def _pass(self, walk: Walk, number: int) -> None:
        for probe in walk.new_pass():
            self._accounts[walk].turn_to((probe, number))
            reply = probe.fetch("metered")
            self._times_ms[probe].append(math.inf if reply.failed else reply.span.attributes[h.TOTAL_MS])
            if reply.failed:
                self._failed.add((probe, number))
                self._has_stalled |= reply.span.attributes[h.ERROR_TYPE] == "timeout"

    def _record(self, block: _Block) -> None:
        for probe, ms in block.items():
            probe.record("cpu_ms", round(max(ms, 0), 4))
            probe.record(START_NUMBER, len(probe.session.side.starts_ms))
