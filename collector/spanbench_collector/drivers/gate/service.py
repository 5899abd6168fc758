"""Builds and starts the sides of a service, and has each meter read every route on them."""

import contextlib
import functools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from spanbench_collector.drivers.captures import Values
from spanbench_collector.drivers.probe.probe import Probe, folder_identity
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.sampler import SERVICE_CHANCE, SUSPICION, Readings, SamplingConditions
from spanbench_collector.log.spans import Attributes, Span, random_id
from spanbench_core import losses
from spanbench_core import vocabulary as v
from spanbench_core.settings.service import ASSETS, SERVER, Route
from spanbench_core.vocabulary import http as h
from .databases.sharing import keep_data_apart
from .failure import ServiceFailed
from .journeys import StepProbe, Walk, WalkedJourney, unique
from .meters import read_all
from .meters.assets import weigh_assets
from .rules import HeldRoute, acceptance_attributes, held_server
from .server import ServiceSide, start
from .session import Session

# After a redirect, as to a login page, the route's own work may never run.
_NO_REDIRECT = frozenset([*range(300), 304])


@dataclass
class CheckRecord:
    """What the spans of one check, or of one baseline, have in common."""

    service: str
    task: str
    purpose: str
    id: str = field(default_factory=random_id)
    trace_id: str = field(default_factory=lambda: random_id(32))
    start_ns: int = field(default_factory=time.time_ns)

    def span(self, facts: Attributes) -> Span:
        own = {v.KIND: "http_service", h.SERVICE: self.service, h.TASK: self.task, h.PURPOSE: self.purpose}
        return Span(
            f"service {self.purpose}", self.trace_id, self.id, self.start_ns, time.time_ns(), own | facts
        )


def measure_service(
    record: CheckRecord,
    sides: Sequence[ServiceSide],
    cases: Sequence[HeldRoute],
    stored: Mapping[str, Readings],
) -> dict[str, list[Probe]]:
    """Each case's probes in the order of the sides, with the one to be judged last. No server outlasts it."""
    head, probes = sides[-1], dict[str, list[Probe]]()
    can_serve = head.terms.service.start or head.terms.service.url
    gone = [
        case
        for case in cases
        if case.is_waived or not (case.key == ASSETS or (can_serve and (case.own or case.base)))
    ]
    routes = [case for case in cases if case not in gone and case.key != ASSETS]

    def probe(case: HeldRoute, side: ServiceSide, request: Request) -> StepProbe:
        chance = SERVICE_CHANCE / max(len(routes), 1)
        conditions = SamplingConditions(
            case.rules, True, record.purpose == "baseline", stored.get(case.name), chance
        )
        identity = (
            record.purpose if side is head else "against",
            record.task,
            side.checkout.revision,
            record.trace_id,
        )
        made = StepProbe(Prepared(replace(request, name=case.name)), conditions, *identity)
        made.facts |= {h.SERVICE: record.service, h.SERVICE_REPORT: record.id, h.SUSPICION: SUSPICION}
        made.facts |= {h.ROUTE: case.key, h.ONLY_BASE_HAS: case.only_base_has}
        made.facts |= acceptance_attributes(side.terms.accepted(case.key))
        return made

    def step(case: HeldRoute, session: Session) -> StepProbe:
        has_bundle = bool(stored.get(case.name, {}).get("bundle_bytes") or (case.base and case.base.bundle))
        request_for = functools.partial(_request, case, session, sides, has_bundle)
        made = probe(case, session.side, request_for({}))
        made.route, made.session, made.request_for = case.route, session, request_for
        # Only what the base expects vouches for a reply that has changed.
        vouching = (case.base if sides[1:] else None) or case.route
        made.facts |= {h.HAS_EXPECT: vouching.expect is not None, h.EXPECTED_STATUS: vouching.status}
        probes.setdefault(case.name, []).append(made)
        return made

    def server(side: ServiceSide) -> Probe:
        made = probe(held_server(head.terms, sides[0].terms), side, Request("localhost"))
        made.facts |= folder_identity(SERVER)
        probes.setdefault(SERVER, []).append(made)
        return made

    with contextlib.ExitStack() as stack:
        _build(sides if len(gone) < len(cases) else (), [case.route for case in routes], stack)
        for case in cases:
            if case in gone or case.key == ASSETS:
                weights = {} if case in gone else weigh_assets(sides, losses.route(ASSETS) in case.allowed)
                probes[case.name] = []
                for side, (folder, facts) in (weights or {head: (case.name, {h.IS_GONE: True})}).items():
                    probes[case.name].append(made := probe(case, side, Request("localhost")))
                    made.facts |= folder_identity(folder) | facts
        if routes:
            _set_up_and_start(sides, stack)
            own, as_the_base = _logged_in(sides, routes, record.id)
            journeys = []
            for name, steps in (
                (name, list(steps)) for name, steps in groupby(routes, lambda c: c.journey or "")
            ):
                sessions = own if steps[0].own else as_the_base
                walks = [Walk([step(case, each) for case in steps], record.id + name) for each in sessions]
                journeys.append(WalkedJourney(name, walks, all(case.own and case.base for case in steps)))
            read_all(journeys, [server(side) for side in sides] if sides[1:] else [])
    return probes


def _build(sides: Sequence[ServiceSide], routes: Sequence[Route], stack: contextlib.ExitStack) -> None:
    for name, side in zip(("head", "base"), sides[::-1], strict=False):
        side.equip(name, stack)
    if sides[1:] and routes:
        keep_data_apart(sides[0], sides[1], routes, stack)
    for side in sides:
        stack.callback(side.tear_down)
        side.run("build")


def _set_up_and_start(sides: Sequence[ServiceSide], stack: contextlib.ExitStack) -> None:
    are_apart = all(side.commands.database for side in sides)
    for group in [sides] if are_apart else [[side] for side in sides]:
        with contextlib.ExitStack() as setups:
            for side in reversed(group):  # So that the base's is awaited first.
                setups.enter_context(side.doing("setup"))
    for side in sides:
        side.prepare_to_serve(stack)
    start(sides)


def _logged_in(
    sides: Sequence[ServiceSide], routes: Sequence[HeldRoute], seed: str
) -> tuple[list[Session], list[Session]]:
    """A session on each side by its own login, and by the base's. Another user may have less to load."""
    values = dict.fromkeys(name for side in sides for name in side.terms.captured_names)
    own = [Session(side, side.terms, values | {"unique": unique(seed)}) for side in sides]
    for session in own:
        session.log_in()
    base, head = sides[0], sides[-1]
    if base.terms.service.login == head.terms.service.login or all(case.own for case in routes):
        return own, own
    session = Session(head, base.terms, values | {"unique": unique(seed, "base")})
    try:
        session.log_in()
    except ServiceFailed as error:
        head.check_alive()
        session.problem = f"{error}, where it is made as {base.checkout.name} makes it"
    return own, [own[0], session]


def _request(
    case: HeldRoute, session: Session, sides: Sequence[ServiceSide], has_bundle: bool, values: Values
) -> Request:
    """Both get the same request. The base is held to the reply that it expects, and the change to both sides'."""
    base, own, side = case.base, case.own, session.side
    if side is not sides[-1]:
        held = [base or case.route]
    else:
        held = [
            route for route in (None if own and losses.OTHER_REPLY in case.allowed else base, own) if route
        ]
    # A header that the change adds never breaks the base.
    headers = (side if own else sides[0]).terms.service.headers
    request = case.terms.request(case.route, side.url, session.headers_with(headers), values)
    login = session.terms.service.login
    return replace(
        request,
        name=case.name,
        bundle=request.bundle or has_bundle,
        expect=tuple(dict.fromkeys(route.expect for route in held if route.expect)),
        status=next((route.status for route in held if route.status), None),
        usual_statuses=_NO_REDIRECT | {case.route.status or 200},
        concurrency=None if request.follow else (base and base.concurrency) or case.route.concurrency,
        login_path=login[-1].path if login else "/login",
    )
