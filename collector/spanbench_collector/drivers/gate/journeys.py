"""A journey's steps on one side, each sent with what those before it captured. A route is a journey of one step."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from spanbench_collector.drivers.captures import Values, lacking
from spanbench_collector.drivers.probe.fetch import Reply
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.log.spans import Attributes, derived_id
from spanbench_core.errors import InputError
from spanbench_core.settings.service import Route
from spanbench_core.vocabulary import http as h
from .server import ServiceSide, tell


class StepProbe(Probe):
    """It is known by its template, so that no captured value is logged."""

    route: Route
    side: ServiceSide
    request_for: Callable[[Values], Request]
    _values: dict[str, Any]
    _why_unsent: str | None = None

    def prepare(self, values: dict[str, Any]) -> bool:
        """Says whether the step can be sent."""
        self._values = values
        try:
            if name := lacking(self.route.template, values):
                raise InputError(f"no earlier step gave {{{name}}}")
            request = replace(self.request_for(values), shown_url=self.template.request.url)
            if request != self.fetcher.prepared.request:
                self.fetcher.prepared = Prepared(request, self.side.cookies)
        except InputError as error:
            self._why_unsent = f"it was never sent, as {self.side.masked(str(error)).rstrip('.')}"
            values |= dict.fromkeys(self.route.capture)
            return False
        return True

    def fetch(self, role: str, keep: bool = False) -> Reply:
        reply = super().fetch(role, keep or bool(self.route.capture))
        self.side.capture(self.route.capture, reply, self._values)
        return reply

    def last_facts(self) -> Attributes:
        is_unsent = not (self.samples["error_pct"] or self.has_ended)
        return {h.PROBLEM: self._why_unsent if is_unsent else None}


class Walk:
    """One side's passes through a journey."""

    def __init__(self, side: ServiceSide, probes: Sequence[StepProbe], seed: str) -> None:
        self.side, self.probes, self._seed, self._passes = side, probes, seed, 0

    def new_pass(self) -> Iterator[Probe]:
        """Each step that can be sent, which the caller must do before it asks for the next."""
        self._passes += 1
        values = self.side.values | {"unique": unique(self._seed, self._passes)}
        return (probe for probe in self.probes if not self.has_ended and probe.prepare(values))

    @property
    def has_ended(self) -> bool:
        return any(probe.has_ended for probe in self.probes)

    def sample(self, is_warmup: bool) -> bool:
        return all(probe.sample(is_warmup) for probe in self.new_pass()) and not self.has_ended


class WalkedJourney:
    def __init__(self, name: str, walks: Sequence[Walk]) -> None:
        """A walk for each side. The side to be judged comes last."""
        self.name, self.walks = name, walks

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
