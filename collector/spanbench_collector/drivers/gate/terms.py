"""What one revision's settings ask of a check. What cannot work is refused before anything is built."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.urls import shown_url, spellings
from spanbench_core.errors import InputError
from spanbench_core.fields import closest, convert
from spanbench_core.metrics import BY_KEY
from spanbench_core.settings import Settings
from spanbench_core.settings.check import Acceptance
from spanbench_core.settings.http import Rules, changed_rules
from spanbench_core.settings.service import ASSETS, Route, Service, Step
from spanbench_core.settings.variables import with_variables

ANY_URL = "http://localhost"


def name_of(route: Route) -> str:
    return route.name or f"{route.verb} {shown_url(route.path)}"


@dataclass(frozen=True)
class Terms:
    """With the command line's options on top."""

    settings: Settings
    file: Path  # For messages.
    folder: Path  # Where its commands run, in the user's checkout.
    options: Request = field(
        default_factory=lambda: Request("")
    )  # Whose headers and switches apply to every route.
    overrides: dict[str, Any] = field(default_factory=dict)  # Fields of `Rules`.
    is_given: bool = False  # By --settings, and so for every revision.
    own_folder: Path | None = None  # The base's copy of `folder`.

    @property
    def service(self) -> Service:
        return self.settings.service or Service()

    @property
    def routes(self) -> dict[str, Route]:
        return {name_of(route): route for route in self.service.routes}

    @property
    def names(self) -> list[str]:
        return [*self.routes, *([ASSETS] if self.service.assets else [])]

    def rules(self, route: Route | None = None) -> Rules:
        address = (self.service.url or ANY_URL).rstrip("/")
        known_as = [*spellings(address + route.path), name_of(route)] if route else []
        values = self.settings.http.values_for(known_as) | changed_rules(self.service)
        return convert(
            values | (changed_rules(route) if route else {}) | self.overrides, Rules, "the options"
        )

    def accepted(self, route: str | None = None, scenario: str | None = None) -> list[dict[str, Any]]:
        return [
            term
            for entry in self.settings.acceptances
            if entry.is_for(route, scenario)
            for term in entry.terms()
        ]

    def request(self, step: Step, url: str, headers: dict[str, str]) -> Request:
        """`headers` are those that its side sends with every request."""
        given = {"Content-Type": "application/json"} if step.json is not None else {}
        lines = {
            name.lower(): f"{name}: {with_variables(text)}"
            for layer in (given, headers, step.headers)
            for name, text in layer.items()
        }
        lines |= {line.partition(":")[0].lower(): line for line in self.options.headers}
        body = with_variables(step.data)
        if step.json is not None:
            body = msgspec.json.encode(with_variables(step.json)).decode()
        elif body and body.startswith("@"):
            own = (self.own_folder or self.folder) / body[1:]
            body = f"@{own if own.exists() else self.folder / body[1:]}"
        request = replace(self.options, url=url.rstrip("/") + step.path, method=step.verb, data=body)
        request = replace(request, headers=list(lines.values()), obeys_proxy=not self.service.start)
        if not isinstance(step, Route):
            return request
        switches = {
            name: getattr(step, name) or getattr(request, name) for name in ("follow", "compressed", "bundle")
        }
        return replace(request, name=name_of(step), **switches)

    def refuse_if_unusable(self) -> None:
        try:
            problem = next(self._problems(), None) if self.settings.service else None
        except InputError as error:
            problem = str(error)
        if problem:
            raise InputError(f"{self.file}: {problem}")

    def refuse_unknown_names(
        self, entries: Sequence[Acceptance], routes: Sequence[str], scenarios: Sequence[str] | None
    ) -> None:
        """An entry that names nothing would accept nothing. `scenarios` is None where none are gated."""
        for entry in entries:
            given = [(entry.route, "route", [*routes, ASSETS]), (entry.scenario, "scenario", scenarios)]
            for word, kind, known in [
                *given,
                *((term.get("metric"), "metric", [*BY_KEY]) for term in entry.terms()),
            ]:
                if word and known is not None and word not in known:
                    likely = closest(word, [name.lower() for name in known])
                    offered = [name for name in known if name.lower() == likely] or known[:12]
                    raise InputError(
                        f'{self.file}: accept names no {kind} "{word}". '
                        f"Remove it, or name one of: {', '.join(offered)}."
                    )

    def _problems(self) -> Iterator[str]:
        service, names = self.service, [name_of(route) for route in self.service.routes]
        self.rules()
        if not names and not service.assets:
            yield "the service has no routes. Add [[service.routes]], or run: spanbench init --openapi URL"
        if names and bool(service.start) == bool(service.url):
            yield 'give [service] either start = ["program", "argument"], or the url of a server that is up.'
        for key, words in (("build", service.build), ("start", service.start)):
            if (
                len(words) == 1
                and " " in words[0].strip()
                and not ((self.own_folder or self.folder) / words[0]).exists()
            ):
                yield f'service.{key} goes through no shell. Write it as a list of words: ["npm", "run", "{key}"].'
        for name, count in Counter([*names, ASSETS]).items():
            if count > 1:
                yield f'the name "{name}" is taken twice. Give each route a `name` of its own.'
        for name, route in self.routes.items():
            if route.concurrency and (route.follow or self.options.follow):
                yield f"{name}: a load follows no redirects. Give the path that they lead to, or drop concurrency."
        with_variables(service.env)
        for step in filter(None, [service.login, *service.routes]):
            try:
                Prepared(self.request(step, service.url or ANY_URL, service.headers))
            except InputError as error:
                yield f"{shown_url(step.path)}: {error}"
