"""The base sets the rules: a change is held to the stricter of two settings, and to each route that either has."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from msgspec import Struct, structs

from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.probe.request import Prepared
from spanbench_collector.log.spans import Attributes
from spanbench_core import losses
from spanbench_core.metrics import BY_KEY
from spanbench_core.settings import read_settings, settings_file
from spanbench_core.settings.http import Rules
from spanbench_core.settings.service import ASSETS, Route
from spanbench_core.vocabulary import http as h
from .terms import ANY_URL, Terms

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
        start = {key: getattr(ours.service, key) for key in ("start", "url", "ready", "env")}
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
    """The assets first, then the routes that only read, so that none measures what another has written."""
    keys = dict.fromkeys([*ours.names, *(theirs.names if theirs else ())])
    held = [case for key in keys for case in _held(key, ours, theirs or without_acceptances(ours), base_name)]
    return sorted(
        held, key=lambda case: (case.key != ASSETS, case.route.verb not in ("GET", "HEAD", "OPTIONS"))
    )


def _held(key: str, ours: Terms, theirs: Terms, base_name: str) -> Iterator[HeldRoute]:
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
    if key not in ours.names:
        yield replace(held, terms=theirs, only_base_has="route")
    elif base and own and _request_of(theirs, base) != _request_of(ours, own):
        yield replace(
            held, name=f"{key}, as {base_name} sends it", terms=theirs, own=None, only_base_has="request"
        )
        yield replace(held, base=None)
    elif base and own and (base.expect not in (None, own.expect) or base.status not in (None, own.status)):
        yield replace(held, only_base_has="expect")
    else:
        yield held


def _request_of(terms: Terms, route: Route) -> object:
    request = terms.request(route, ANY_URL, {})
    return replace(request, data=None, bundle=False, obeys_proxy=False), Prepared(request).body
