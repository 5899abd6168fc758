"""Turns a service's settings into requests, and refuses what cannot work before anything is built."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.urls import shown_url, spellings
from spanbench_core.errors import InputError
from spanbench_core.fields import closest, convert
from spanbench_core.settings.http import HttpSettings, Rules, changed_rules
from spanbench_core.settings.service import Call, Route, Service
from spanbench_core.settings.variables import with_variables

ASSETS = "assets"  # In the place of a route's name.
_ANY_URL = "http://localhost"


def name_of(route: Route) -> str:
    return route.name or f"{route.verb} {shown_url(route.path)}"


@dataclass(frozen=True)
class Definition:
    """A service as one revision's settings describe it, with the command line's options on top."""

    service: Service
    http: HttpSettings
    file: Path  # For messages.
    folder: Path  # Where its commands run, in the user's checkout.
    options: Request  # Whose headers and switches apply to every route.
    overrides: dict[str, Any]  # Fields of `Rules`.
    is_given: bool = False  # By --settings, and so for every revision.

    @property
    def names(self) -> list[str]:
        """Of all that is gated."""
        return [*self.routes, *([ASSETS] if self.service.assets else [])]

    @property
    def routes(self) -> dict[str, Route]:
        """Those that only read come first, so that none measures what another has written."""
        ordered = sorted(self.service.routes, key=lambda route: route.verb not in ("GET", "HEAD", "OPTIONS"))
        return {name_of(route): route for route in ordered}

    def rules(self, route: Route | None = None) -> Rules:
        known_as = (
            [*spellings((self.service.url or _ANY_URL).rstrip("/") + route.path), name_of(route)]
            if route
            else []
        )
        values = self.http.values_for(known_as) | changed_rules(self.service)
        return convert(
            values | (changed_rules(route) if route else {}) | self.overrides, Rules, "the options"
        )

    def accepted(self, name: str) -> list[dict[str, Any]]:
        return [bound for entry in self.service.accept if entry.route == name for bound in entry.bounds()]

    def request(self, call: Call, url: str, token: str | None = None) -> Request:
        given = {"Content-Type": "application/json"} if call.json is not None else {}
        given |= {"Authorization": f"Bearer {token}"} if token else {}
        layers = (given, self.service.headers, call.headers)
        headers = {
            name.lower(): f"{name}: {with_variables(text)}"
            for layer in layers
            for name, text in layer.items()
        }
        headers |= {line.partition(":")[0].lower(): line for line in self.options.headers}
        body = with_variables(call.data)
        if call.json is not None:
            body = msgspec.json.encode(with_variables(call.json)).decode()
        elif body and body.startswith("@"):
            body = f"@{self.folder / body[1:]}"
        request = replace(
            self.options,
            url=url.rstrip("/") + call.path,
            method=call.verb,
            data=body,
            headers=list(headers.values()),
            obeys_proxy=not self.service.start,
        )
        if not isinstance(call, Route):
            return request
        switches = {
            name: getattr(call, name) or getattr(request, name) for name in ("follow", "compressed", "bundle")
        }
        return replace(request, name=name_of(call), expect=call.expect, status=call.status, **switches)

    def check(self, metrics: list[str]) -> None:
        """`metrics` are those that a regression can be accepted in."""
        try:
            problem = next(self._problems(metrics), None)
        except InputError as error:
            problem = str(error)
        if problem:
            raise InputError(f"{self.file}: {problem}")

    def _problems(self, metrics: list[str]) -> Iterator[str]:
        service, names = self.service, [name_of(route) for route in self.service.routes]
        if not names and not service.assets:
            yield "the service has no routes. Add [[service.routes]], or run: spanbench init --openapi URL"
        if names and bool(service.start) == bool(service.url):
            yield 'give [service] either start = ["program", "argument"], or the url of a server that is up.'
        for key, words in (("build", service.build), ("start", service.start)):
            if len(words) == 1 and " " in words[0].strip() and not (self.folder / words[0]).exists():
                yield f'service.{key} goes through no shell. Write it as a list of words: ["npm", "run", "{key}"].'
        for name, count in Counter([*names, ASSETS]).items():
            if count > 1:
                yield f'the name "{name}" is taken twice. Give each route a `name` of its own.'
        for name, route in self.routes.items():
            if route.concurrency and (route.follow or self.options.follow):
                yield f"{name}: a load follows no redirects. Give the path that they lead to, or drop concurrency."
        with_variables(service.env)
        for call in filter(None, [service.login, *service.routes]):
            try:
                Prepared(self.request(call, service.url or _ANY_URL))
            except InputError as error:
                yield f"{shown_url(call.path)}: {error}"
        for entry in service.accept:
            given = [
                (entry.route, "route", [*names, ASSETS]),
                *((b["metric"], "metric", metrics) for b in entry.bounds()),
            ]
            for word, kind, known in given:
                if word not in known:
                    likely = closest(word, [name.lower() for name in known])
                    offered = [name for name in known if name.lower() == likely] or known[:12]
                    yield f'service.accept names no {kind} "{word}". Remove it, or name one of: {", ".join(offered)}.'
