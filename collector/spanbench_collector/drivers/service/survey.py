"""Measures the sides of a service: each route's times, then what the server does for it, then its throughput."""

import contextlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from spanbench_collector.drivers.probe.measurement import (
    Measurement,
    Occasion,
    Stored,
    folder_identity,
    measure,
)
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.sampler import SERVICE_CHANCE, Plan
from spanbench_collector.log.spans import Span, random_id
from spanbench_core import vocabulary as v
from spanbench_core.settings.service import Route
from spanbench_core.vocabulary import http as h
from .assets import weigh
from .routes import ASSETS
from .server import Side
from .work import work_of

TRACED_REQUESTS = 9
TRACED_IN_DOUBT = 32  # More, where those differ.


@dataclass
class Survey:
    """One baseline or check. `measured` has each route's measurements, in the order of the sides."""

    service: str
    task: str
    purpose: str
    tell: Callable[[str], None]
    id: str = field(default_factory=random_id)
    trace_id: str = field(default_factory=lambda: random_id(32))
    start_ns: int = field(default_factory=time.time_ns)
    measured: dict[str, list[Measurement]] = field(default_factory=dict)

    def run(self, sides: Sequence[Side], stored: Mapping[str, Stored]) -> None:
        """The side to be judged comes last. Raises Breakdown. No server outlasts it."""
        definition = sides[-1].definition
        for side in sides:
            if side.definition.service.build:
                self.tell(f"Building {side.checkout.name}")
                side.build()
        if definition.service.assets:
            self._weigh_assets(sides)
        with contextlib.ExitStack() as stack:
            for side in sides if definition.routes else ():
                self.tell(f"Starting {side.checkout.name}")
                stack.enter_context(side.serving())
                side.log_in()
            for name, route in definition.routes.items():
                self.tell(f"Sampling {name}")
                self.measured[name] = [
                    self._of_route(side, sides, name, route, stored.get(name)) for side in sides
                ]
                measure(self.measured[name])
                _check_alive(sides, name)
            self._trace(sides)
            for name, route in definition.routes.items():
                if route.concurrency and (usable := [m for m in self.measured[name] if m.is_usable]):
                    from .load import measure_load

                    self.tell(f"Loading {name}")
                    measure_load(
                        usable, route.concurrency, stored[name].throughput_rps if name in stored else None
                    )
                    _check_alive(sides, name)

    def span(self, facts: Mapping[str, object]) -> Span:
        own = {v.KIND: "http_service", h.SERVICE: self.service, h.TASK: self.task, h.PURPOSE: self.purpose}
        return Span(
            f"service {self.purpose}", self.trace_id, self.id, self.start_ns, time.time_ns(), own | {**facts}
        )

    def _of_route(
        self, side: Side, sides: Sequence[Side], name: str, route: Route, stored: Stored | None
    ) -> Measurement:
        """Every side gets the same request, but is held to the reply that its own settings expect."""
        definition, own = sides[-1].definition, side.definition.routes.get(name, route)
        request = definition.request(route, side.url, side.token)
        bundle = request.bundle or bool(stored and stored.has_bundle)
        request = replace(request, expect=own.expect, status=own.status, bundle=bundle)
        chance = SERVICE_CHANCE / len(definition.routes)
        plan = Plan(True, self.purpose == "baseline", stored.reference if stored else None, chance)
        measurement = self._measurement(side, sides, name, Prepared(request, side.cookies), plan)
        measurement.facts |= {h.HAS_EXPECT: own.expect is not None, h.EXPECTED_STATUS: own.status}
        return measurement

    def _weigh_assets(self, sides: Sequence[Side]) -> None:
        self.measured[ASSETS] = []
        for side in sides:
            folder = side.definition.service.assets or sides[-1].definition.service.assets or ""
            if (
                side is not sides[-1]
                and not side.definition.service.assets
                and not (side.folder / folder).is_dir()
            ):
                continue  # The front end is new.
            sizes = weigh(
                side.checkout.place(side.definition.folder / folder), f'"{folder}" of {side.checkout.name}'
            )
            measurement = self._measurement(
                side, sides, ASSETS, Prepared(Request("localhost", ASSETS)), Plan(True)
            )
            measurement.facts |= {**folder_identity(folder), h.ASSET_SIZES: json.dumps(sizes)}
            self.measured[ASSETS].append(measurement)

    def _measurement(
        self, side: Side, sides: Sequence[Side], name: str, prepared: Prepared, plan: Plan
    ) -> Measurement:
        definition = sides[-1].definition
        rules = definition.rules(definition.routes.get(name))
        occasion = Occasion(self.task, side.checkout.revision, rules, self.trace_id, plan)
        measurement = Measurement(prepared, self.purpose if side is sides[-1] else "against", occasion)
        accepted = side.definition.accepted(name)
        measurement.facts |= {
            h.SERVICE: self.service,
            h.SERVICE_REPORT: self.id,
            h.ACCEPTED: json.dumps(accepted) if accepted else None,
        }
        return measurement

    def _trace(self, sides: Sequence[Side]) -> None:
        """Apart from the samples, so that exporting spans adds to no time that is judged."""
        routes = [self.measured[name] for name in sides[-1].definition.routes]
        varying = _trace_each(sides, routes, TRACED_REQUESTS)
        _trace_each(sides, [own for own in routes if not varying.isdisjoint(own)], TRACED_IN_DOUBT)


def _trace_each(sides: Sequence[Side], routes: list[list[Measurement]], count: int) -> set[Measurement]:
    """Gives the measurements whose requests did not all make as many queries and calls."""
    sent = []
    for index, side in enumerate(sides):
        wanted = [own[index] for own in routes if own[index].is_usable]
        if side.traces and wanted:
            side.traces.listen()
            replies = [
                (m, m.fetcher.fetch("traced")) for m in wanted for _ in range(min(count, m.sample_count))
            ]
            sent.append(
                (side.traces, [(m, reply.span) for m, reply in replies if not reply.failed], time.monotonic())
            )
    counts: dict[Measurement, set[int]] = {}
    for traces, requests, sent_at in sent:
        found = traces.under([request for _, request in requests], sent_at)
        for measurement, request in requests:
            if request.span_id in found:
                work = work_of(found[request.span_id])
                request.attributes[h.SERVER_WORK] = json.dumps(work)
                counts.setdefault(measurement, set()).add(
                    sum(w["count"] for w in work if w["kind"] != "other")
                )
    return {measurement for measurement, seen in counts.items() if len(seen) > 1}


def _check_alive(sides: Sequence[Side], name: str) -> None:
    for side in sides:
        side.check_alive(f" while {name} was measured")
