"""The base sets the rules: a change is held to the stricter of two settings, and to each route that either has."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, get_args

from msgspec import Struct, structs

from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.probe.request import Prepared
from spanbench_collector.log.spans import Attributes
from spanbench_core import losses
from spanbench_core.metrics import BY_KEY
from spanbench_core.settings import read_settings, settings_file
from spanbench_core.settings.http import ReplyRule, Rules
from spanbench_core.settings.service import ASSETS, SERVER, Route
from spanbench_core.vocabulary import http as h
from .terms import ANY_URL, Terms, name_of

S = TypeVar("S", bound=Struct)

_HIGHER_IS_STRICTER = ("least_size_pct",)
_SAMPLING = (
    "samples",
    "max_samples",
    "budget_s",
)  # Only more is stricter, and nothing is as good as the default.


@dataclass(frozen=True)
class HeldRoute:
    """A route, or the assets, with what the change is held to there."""

    name: str
    key: str  # Its name in the settings.
    terms: Terms  # Whose request it is.
    base: Route | None  # Each side's own settings for that request, if it has any.
    own: Route | None
    rules: Rules
    allowed: frozenset[str]  # The losses that the change accepts.
    only_base_has: Literal["route", "request", "expect"] | None = None
    journey: str | None = None  # The name that it shares with the other steps of its journey.

    @property
    def route(self) -> Route:
        return self.own or self.base or Route(path="/")

    @property
    def is_waived(self) -> bool:
        loss = {"route": losses.route(self.key), "request": losses.OTHER_REPLY}.get(self.only_base_has or "")
        return loss in self.allowed


def terms_at(base: Checkout, ours: Terms) -> Terms:
    """The base's own settings. One that has none takes ours, but for what they accept. Raises InputError."""
    folder = base.place(ours.folder)
    if ours.is_given:
        return without_acceptances(ours)
    file = settings_file(folder) if folder.is_dir() else None
    if file is None or not file.is_relative_to(base.root):
        return without_acceptances(ours)
    settings = read_settings(file)
    if ours.settings.service and not settings.service:
        settings.service = without_acceptances(ours).service
    elif settings.service and ours.service.start and not settings.service.start:  # Its own cannot start it.
        start = {
            key: getattr(ours.service, key)
            for key in ("setup", "start", "teardown", "database", "url", "ready", "env")
        }
        settings.service = structs.replace(settings.service, **start)
    theirs = replace(
        ours,
        settings=settings,
        folder=base.origin / file.parent.relative_to(base.root),
        own_folder=file.parent,
    )
    theirs.refuse_if_unusable()
    return theirs


def without_acceptances(terms: Terms) -> Terms:
    settings = terms.settings
    service = settings.service and structs.replace(settings.service, accept=[])
    return replace(
        terms,
        settings=structs.replace(settings, service=service, check=structs.replace(settings.check, accept=[])),
    )


def stricter(base: S, own: S) -> S:
    def of(name: str, old: Any, new: Any) -> Any:
        if isinstance(old, list):
            return list(dict.fromkeys(old + new))
        if name == "replies":
            return min(old, new, key=get_args(ReplyRule).index)
        if name in _SAMPLING:
            return None if None in (old, new) else max(old, new)
        return (max if name in _HIGHER_IS_STRICTER else min)(
            old, new, key=lambda n: math.inf if n is None else n
        )

    return type(own)(
        **{name: of(name, getattr(base, name), value) for name, value in structs.asdict(own).items()}
    )


def looser_settings(base: Struct, own: Struct) -> list[str]:
    """Those of the change's that do not hold yet."""
    held = structs.asdict(stricter(base, own))
    return [name for name, value in structs.asdict(own).items() if value != held[name]]


def acceptance_attributes(terms: list[dict[str, Any]]) -> Attributes:
    bounds = [term for term in terms if "metric" in term]
    allowed = {term["loss"]: term["reason"] for term in terms if "loss" in term}
    return {
        h.ACCEPTED: json.dumps(bounds) if bounds else None,
        h.ALLOWED: json.dumps(allowed) if allowed else None,
    }


def held_routes(ours: Terms, theirs: Terms | None = None, base_name: str = "") -> list[HeldRoute]:
    """The assets first. The steps of a journey follow one another."""
    theirs, held = theirs or without_acceptances(ours), list[list[HeldRoute]]()
    old, new = dict(theirs.journeys), dict(ours.journeys)
    for name in {**new, **old}:
        base, own = ([name_of(step) for step in side.get(name, ())] for side in (old, new))
        pair = [[_held(key, ours, theirs) for key in keys] for keys in (base, own)]
        if [_request_of(theirs, step) for step in old.get(name, ())] == [
            _request_of(ours, s) for s in new.get(name, ())
        ]:
            held.append([replace(case, journey=name) for case in pair[1]])
            continue
        # Both versions run on both sides.
        suffix = f", as {base_name} sends it" * bool(own or any(case.own for case in pair[0]))
        steps = [_as_the_base_has_it(case, theirs, suffix, name) for case in pair[0]]
        # The steps after one that is let go may need what it did.
        held.append(steps[: next((n for n, case in enumerate(steps, 1) if case.is_waived), None)])
        held.append([replace(case, base=None, only_base_has=None, journey=name) for case in pair[1]])
    assets = [_held(ASSETS, ours, theirs)] if ours.service.assets or theirs.service.assets else []
    assets = [c if ours.service.assets else _as_the_base_has_it(c, theirs, "", ASSETS) for c in assets]
    return assets + [case for steps in held for case in steps]


def held_server(ours: Terms, theirs: Terms) -> HeldRoute:
    return HeldRoute(SERVER, SERVER, ours, None, None, stricter(theirs.rules(), ours.rules()), frozenset())


def _as_the_base_has_it(case: HeldRoute, theirs: Terms, suffix: str, journey: str) -> HeldRoute:
    lost: Literal["request", "route"] = "request" if case.own else "route"
    return replace(
        case, name=case.name + suffix, terms=theirs, own=None, only_base_has=lost, journey=journey + suffix
    )


def _held(key: str, ours: Terms, theirs: Terms) -> HeldRoute:
    base, own = theirs.routes.get(key), ours.routes.get(key)
    new = [
        term for term in ours.accepted(key) if term not in theirs.accepted(key)
    ]  # The others were for an earlier change.
    rules = ours.rules(own or base)
    if key in theirs.names:
        # A ceiling that the change raises holds at once where it also accepts that metric.
        raised = [BY_KEY[term["metric"]] for term in new if term.get("metric") in BY_KEY]
        ceilings = {metric.name: getattr(rules, metric.name) for metric in raised if metric.has_ceiling}
        rules = structs.replace(
            stricter(theirs.rules(base), rules) if key in ours.names else theirs.rules(base), **ceilings
        )
    held = HeldRoute(
        key, key, ours, base, own, rules, frozenset(term["loss"] for term in new if "loss" in term)
    )
    expects_less = (
        base and own and (base.expect not in (None, own.expect) or base.status not in (None, own.status))
    )
    return replace(held, only_base_has="expect") if expects_less else held


def _request_of(terms: Terms, route: Route) -> object:
    request = terms.request(route, ANY_URL, dict(sorted(terms.service.headers.items())))
    bare = replace(request, data=None, bundle=False, obeys_proxy=False)
    return bare, Prepared(request).body, route.capture, terms.service.login
