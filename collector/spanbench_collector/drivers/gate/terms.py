"""What one revision's settings ask of a check. What cannot work is refused before anything is built."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec
from msgspec import structs

from spanbench_collector.drivers.captures import Values, filled, lacking, names_in, refuse_bad_capture
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.urls import shown_url, spellings
from spanbench_core.errors import InputError
from spanbench_core.fields import closest, convert
from spanbench_core.metrics import BY_KEY
from spanbench_core.settings import Settings
from spanbench_core.settings.check import Acceptance
from spanbench_core.settings.http import Rules, changed_rules
from spanbench_core.settings.service import ASSETS, SERVER, Journey, Route, Service, Step
from spanbench_core.settings.variables import with_variables

ANY_URL = "http://localhost"
DATABASE_VARIABLES = ("DATABASE_URL", "PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGDATABASE")


def name_of(route: Route) -> str:
    return route.name or f"{route.verb} {shown_url(route.path)}"


def _named_steps(journey: Journey) -> list[Route]:
    steps, seen = [], Counter[str]()
    for step in journey.steps:
        seen[name := name_of(step)] += 1
        steps.append(
            structs.replace(step, name=f"{journey.name}: {name}" + f" ({seen[name]})" * (seen[name] > 1))
        )
    return steps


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

    @cached_property
    def journeys(self) -> list[tuple[str, list[Route]]]:
        """Each by its name, with its steps. A route is a journey of one step."""
        service = self.service
        return [(name_of(r), [r]) for r in service.routes] + [
            (j.name, _named_steps(j)) for j in service.journeys
        ]

    @cached_property
    def routes(self) -> dict[str, Route]:
        return {name_of(step): step for _, steps in self.journeys for step in steps}

    @property
    def captured_names(self) -> list[str]:
        return [name for step in (*self.service.login, *self.routes.values()) for name in step.capture]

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

    def request(self, step: Step, url: str, headers: dict[str, str], values: Values | None = None) -> Request:
        """`headers` are those that its side sends with every request. Without `values` it is the template."""
        given, values = {"Content-Type": "application/json"} if step.json is not None else {}, values or {}
        texts = {
            name.lower(): (name, text)
            for layer in (given, headers, step.headers)
            for name, text in layer.items()
        }
        lines = {
            key: f"{name}: {filled(with_variables(text), values, str)}"
            for key, (name, text) in texts.items()
            if not lacking(text, values)
        }
        lines |= {line.partition(":")[0].lower(): line for line in self.options.headers}
        body = with_variables(step.data)
        if step.json is not None:
            body = msgspec.json.encode(filled(with_variables(step.json), values))
        elif body and body.startswith("@"):
            own = (self.own_folder or self.folder) / body[1:]
            body = f"@{own if own.exists() else self.folder / body[1:]}"
        elif body:
            body = filled(body, values, _quoting(lines.get("content-type"))).encode(errors="surrogateescape")
        request = replace(
            self.options, url=url.rstrip("/") + _path(step.path, values), method=step.verb, data=body
        )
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
            given = [
                (entry.route, "route", [*routes, ASSETS, SERVER]),
                (entry.scenario, "scenario", scenarios),
            ]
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
        service, names = self.service, [name_of(step) for _, steps in self.journeys for step in steps]
        self.rules()
        if not names and not service.assets:
            yield "the service has no routes. Add [[service.routes]], or run: spanbench init --openapi URL"
        if names and bool(service.start) == bool(service.url):
            yield 'give [service] either start = ["program", "argument"], or the url of a server that is up.'
        for key in ("build", "setup", "start", "teardown"):
            words = getattr(service, key)
            if (
                len(words) == 1
                and " " in words[0].strip()
                and not ((self.own_folder or self.folder) / words[0]).exists()
            ):
                yield f'service.{key} goes through no shell. Write it as a list of words: ["npm", "run", "{key}"].'
        for name, count in Counter(
            [*names, *(journey.name for journey in service.journeys), ASSETS, SERVER]
        ).items():
            if count > 1:
                yield f'the name "{name}" is taken twice. Give each route and journey a `name` of its own.'
        for name, route in self.routes.items():
            if route.concurrency and (route.follow or self.options.follow):
                yield f"{name}: a load follows no redirects. Give the path that they lead to, or drop concurrency."
            if route.concurrency and "unique" in names_in([route.template, route.headers]):
                yield f"{name}: a load repeats one request, so it cannot have {{unique}}. Drop concurrency."
        for journey in service.journeys:
            if any(step.concurrency for step in journey.steps):
                yield f"{journey.name}: a journey has one user. Give concurrency to a route of its own."
        if service.url and service.database not in (None, "shared"):
            yield "a server that is already up has its own database. Drop `database`, or give `start`."
        has_own = service.database not in (None, "shared")
        with_variables(service.env, dict.fromkeys(DATABASE_VARIABLES if has_own else (), ""))
        with_variables(service.database)
        logged_in = {name: "" for step in service.login for name in step.capture}
        walks: list[Sequence[Step]] = [service.login, *(steps for _, steps in self.journeys)]
        for steps in walks:
            known = {} if steps is service.login else logged_in
            values: dict[str, str | None] = {**dict.fromkeys(self.captured_names), **known}
            for step in steps:
                try:
                    if early := lacking(step.template, values):
                        raise InputError(f"{{{early}}} is captured, but not by the login or an earlier step.")
                    Prepared(self.request(step, service.url or ANY_URL, service.headers))
                    for name, expression in step.capture.items():
                        refuse_bad_capture(name, expression)
                except InputError as error:
                    yield f"{shown_url(step.path)}: {error}"
                values |= dict.fromkeys(step.capture, "")


def _path(template: str, values: Values) -> str:
    """A path that is just {name}, as for a captured Location, takes all of it but its host."""
    whole = re.fullmatch(r"/\{(\w+)\}", template)
    if whole and (address := re.fullmatch(r"(?:https?://[^/?#]*)?(/.*)", str(values.get(whole[1])))):
        return address[1]
    return str(filled(template, values, lambda text: quote(text, safe="")))


def _quoting(content_type: str | None) -> Callable[[str], str]:
    if content_type is None or "urlencoded" in content_type.lower():
        return quote_plus
    return (lambda text: json.dumps(text)[1:-1]) if "json" in content_type.lower() else str
