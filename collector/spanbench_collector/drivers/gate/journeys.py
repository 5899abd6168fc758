"""A journey's steps on one side, each sent with what those before it captured. A route is a journey of one step."""

import functools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from spanbench_collector.drivers.captures import Values, lacking
from spanbench_collector.drivers.probe.fetch import URL_ATTRIBUTES, Reply
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.log.spans import Attributes, derived_id
from spanbench_core.errors import InputError
from spanbench_core.settings.service import Route
from spanbench_core.vocabulary import http as h
from .server import at_once, may_overlap, tell
from .session import Session

R = TypeVar("R")

_FEW = 20
_SLOW = 1.5  # Times the base's slowest reply.


class StepProbe(Probe):
    """It is known by its template, so that no captured value is logged."""

    route: Route
    session: Session
    request_for: Callable[[Values], Request]
    values: dict[str, Any]  # Of the pass that is under way.
    has_answered = False  # As it should, at least once.
    why_unsent: str | None = None

    def prepare(self, values: dict[str, Any]) -> bool:
        """Says whether the step can be sent."""
        self.values = values
        try:
            if self.session.problem:
                raise InputError(self.session.problem)
            if name := lacking(self.route.template, values):
                raise InputError(f"no earlier step gave {{{name}}}")
            request = replace(self.request_for(values), shown_url=self.template.request.url)
            if request != self.fetcher.prepared.request:
                self.fetcher.prepared = Prepared(request, self.session.cookies)
        except InputError as error:
            self.why_unsent = f"it was never sent, as {self.session.side.masked(str(error)).rstrip('.')}"
            values |= dict.fromkeys(self.route.capture)
            return False
        return True

    def fetch(self, role: str, keep: bool = False) -> Reply:
        first = len(self.fetcher.spans)
        reply = super().fetch(role, keep or bool(self.route.capture))
        self.session.capture(self.route.capture, reply, self.values)
        self.has_answered |= not reply.failed
        # A redirect may lead to an address with a captured value.
        for span in self.fetcher.spans[first + 1 :]:
            for name in span.attributes.keys() & URL_ATTRIBUTES:
                span.attributes[name] = self.session.side.masked(span.attributes[name])
        return reply

    def last_facts(self) -> Attributes:
        is_unsent = not (self.samples["error_pct"] or self.has_ended)
        return {h.PROBLEM: self.why_unsent if is_unsent else None}


class Walk:
    """One side's passes through a journey."""

    def __init__(self, probes: Sequence[StepProbe], seed: str) -> None:
        self.side, self.probes, self._seed, self.passes = probes[0].session.side, probes, seed, 0
        self.growth: list[tuple[int, int]] = []  # Passes, and the bytes by which memory grew during them.

    def new_pass(self) -> Iterator[StepProbe]:
        """Each step that can be sent, which the caller must do before it asks for the next."""
        self.passes += 1
        values = self.probes[0].session.values | {"unique": unique(self._seed, self.passes)}
        return (probe for probe in self.probes if not self.has_ended and probe.prepare(values))

    def send(self, role: str) -> bool:
        """One pass. Says whether every step was answered as it should be."""
        return sum(not probe.fetch(role).failed for probe in self.new_pass()) == len(self.probes)

    @property
    def has_ended(self) -> bool:
        return any(probe.has_ended for probe in self.probes)

    def sample(self, is_warmup: bool) -> bool:
        return all(probe.sample(is_warmup) for probe in self.new_pass()) and not self.has_ended


class WalkedJourney:
    def __init__(self, name: str, walks: Sequence[Walk], is_on_both: bool) -> None:
        """A walk for each side. The side to be judged comes last."""
        self.name, self.walks = name, walks
        self.is_on_both = is_on_both  # Else it may work, and so write, on one side alone.
        self.writes = any(probe.route.writes for probe in walks[-1].probes)
        self.screened, self._has_shown_trouble = 0, False

    @property
    def is_thorough(self) -> bool:
        """Both sides can walk it, and the settings do not ask for just a few samples."""
        counts = [step[-1].conditions.rules.samples or math.inf for step in self.steps]
        return bool(self.walks[1:]) and max(counts) >= _FEW and not any(w.has_ended for w in self.walks)

    @property
    def is_metered(self) -> bool:
        return self.is_thorough and all(walk.side.processes for walk in self.walks)

    def give_up(self, why: str) -> None:
        """For the steps that have not been sampled."""
        for probe in (probe for walk in self.walks for probe in walk.probes):
            probe.why_unsent = f"it was never sent, as {why}"

    def on_each_side(self, work: Callable[[Walk], R]) -> list[R]:
        """Begun in random order, and at the same moment where the sides may overlap. So it is not for timing."""
        order = random.sample(self.walks, len(self.walks))
        results = at_once(work, order) if may_overlap([w.side for w in order]) else [*map(work, order)]
        return [results[order.index(walk)] for walk in self.walks]

    def screen(self, *steps: Sequence[Sequence[float]]) -> None:
        """Takes each step's untimed replies on each side, in ms and with a failure as infinite.

        While none of the change's stands out, they spare the clock as many samples.
        """
        floor_ms = self.walks[-1].probes[0].conditions.rules.noise_floor_ms
        for base, own in steps:
            slowest = max(own, default=math.inf)
            self._has_shown_trouble |= slowest >= _SLOW * max(base, default=0) + floor_ms
        self.screened = 0 if self._has_shown_trouble else self.screened + len(steps[0][-1])

    @functools.cached_property
    def steps(self) -> list[Sequence[StepProbe]]:
        """For each step, its probe on each side."""
        return list(zip(*(walk.probes for walk in self.walks), strict=True))


def unique(*seed: object) -> str:
    """It starts with a letter, so that it can be a name."""
    return "a" + derived_id(*seed, digits=12)[1:]


def each_journey(doing: str, journeys: Sequence[WalkedJourney]) -> Iterator[WalkedJourney]:
    """A server that dies is blamed on the journey that was being measured."""
    for journey in journeys:
        tell(f"{doing} {journey.name}")
        yield journey
        for walk in journey.walks:
            walk.side.check_alive(f" while {journey.name} was measured")
