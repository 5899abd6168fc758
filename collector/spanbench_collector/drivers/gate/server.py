"""One side of a service: its running server, and a session on that."""

import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

from spanbench_collector.children import processes
from spanbench_collector.drivers.captures import CaptureSource, Values, as_text, found_nothing, lacking
from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.probe.fetch import Fetcher, Reply
from spanbench_collector.drivers.probe.loopback import cookie_jar
from spanbench_collector.drivers.probe.request import Prepared
from spanbench_collector.log.spans import random_id
from spanbench_core.errors import InputError, remark
from spanbench_core.settings.service import Login, Step
from spanbench_core.vocabulary import http as h
from .commands import SideCommands
from .exports import Exports
from .failure import ServiceFailed
from .instrumentation import attach
from .terms import ANY_URL, Terms

_POLL_S = 0.05
_TOKEN = "_bearer"  # The name under which `bearer` is captured.


class ServiceSide:
    commands: SideCommands  # Once it is equipped.

    def __init__(self, checkout: Checkout, terms: Terms) -> None:
        self.checkout, self.terms = checkout, terms
        self.folder = checkout.place(terms.folder)
        self.url = terms.service.url or ANY_URL
        self.cookies = cookie_jar()
        self.values: dict[str, Any] = {}  # What the login captured.
        self.notes: list[str] = []
        self.exports: Exports | None = None
        self._server: tuple[processes.Child, IO[bytes]] | None = None

    @property
    def pid(self) -> int | None:
        """Of the server, if we started it."""
        return self._server[0].pid if self._server else None

    @property
    def headers(self) -> dict[str, str]:
        """Those of every request."""
        bearer = {"Authorization": f"Bearer {{{_TOKEN}}}"} if self.values.get(_TOKEN) else {}
        return bearer | self.terms.service.headers

    def equip(self, side: str, stack: contextlib.ExitStack) -> None:
        self.commands = SideCommands(self.checkout, self.terms, side, stack)

    def run(self, step: str) -> None:
        if getattr(self.terms.service, step):
            tell(f"Running the {step} of {self.checkout.name}")
            self.commands.run(step)

    def tear_down(self) -> None:
        try:
            self.run("teardown")
        except ServiceFailed as error:
            self.notes.append(f"Something may be left behind: {error}.")
            remark(f"{self.notes[-1]}\n{error.output}".rstrip())

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Returns once the server answers."""
        commands = self.commands
        with contextlib.ExitStack() as stack:
            if self.terms.service.start:
                self.exports = stack.enter_context(Exports())
                self.url = f"http://localhost:{commands.places['port']}"
                command = commands.command(self.terms.service.start)
                environment = commands.environment(self.exports.environment())
                environment, notes = attach(environment, command, self.folder, self.checkout.root)
                self.notes += [f"For {self.checkout.name}, {note}." for note in notes]
                commands.reserved.close()
                self._server = stack.enter_context(commands.running("server", command, environment))
            self._wait_until_ready()
            yield

    def log_in(self, values: Values) -> None:
        self.values = dict(values)
        steps = self.terms.service.login
        for number, step in enumerate(steps, 1):
            failure = f"the login to {self.checkout.name} failed" + f" at step {number}" * bool(steps[1:])
            try:
                reply = self._fetch(step, self.terms.rules().timeout_s)
            except InputError as error:
                raise ServiceFailed(f"{failure}: {error}".rstrip(".")) from None
            self.capture(step.capture, reply, self.values)
            if reply.failed:
                self.check_alive()
                raise ServiceFailed(f"{failure}: {reply.span.attributes[h.PROBLEM]}", excerpt=reply.excerpt)
            if step.bearer and not self._take_token(reply, step.bearer):
                raise ServiceFailed(f'{failure}: its reply is not JSON with a token in "{step.bearer}"')
        if steps and not (self.cookies or any(step.bearer or step.capture for step in steps)):
            raise ServiceFailed(
                f"the login to {self.checkout.name} failed: it set no cookie. "
                "If it replies with a token, name that field in `bearer` or `capture`"
            )

    def capture(self, expressions: dict[str, str], reply: Reply, values: dict[str, Any]) -> None:
        """A capture that finds nothing fails the reply."""
        values |= dict.fromkeys(expressions)
        if reply.failed or not expressions:
            return
        cookies = {cookie.name: cookie.value or "" for cookie in self.cookies.jar}
        source = CaptureSource(reply.text, reply.headers, cookies)
        for name, expression in expressions.items():
            values[name] = source.find(expression)
            if values[name] is not None:
                self.commands.secrets[as_text(values[name])] = name
            elif not reply.failed:
                reply.fail("expect", found_nothing(name, expression))
                reply.quote(reply.text)

    def check_alive(self, when: str = "") -> None:
        if self._server and self._server[0].poll() is not None:
            child, output = self._server
            problem = f"the server of {self.checkout.name} ended with exit code {processes.exit_code(child)}"
            raise ServiceFailed(problem + when, self.commands.last_lines(output))

    def masked(self, text: str) -> str:
        return self.commands.masked(text) if hasattr(self, "commands") else text

    def _take_token(self, reply: Reply, field: str) -> bool:
        value = CaptureSource(reply.text).document
        for key in [field] if isinstance(value, dict) and field in value else field.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if is_token := isinstance(value, str) and value.isascii() and value.isprintable() and bool(value):
            self.values[_TOKEN], self.commands.secrets[value] = value, "token"
        return is_token

    def _wait_until_ready(self) -> None:
        service = self.terms.service
        deadline = time.monotonic() + (service.start_timeout_s if service.start else 0)
        self.values = dict.fromkeys(self.terms.captured_names)
        while True:
            reply = self._fetch(Step(path=service.ready or "/"), min(service.start_timeout_s, 10))
            self.check_alive(" before it was ready")
            if reply.status and not (service.ready and reply.failed):
                return
            if time.monotonic() >= deadline:
                break
            time.sleep(_POLL_S)
        said = f"{service.ready or '/'} gave {reply.span.attributes[h.PROBLEM]}"
        if self._server is None:
            raise ServiceFailed(f"the server at service.url is not ready: {said}", excerpt=reply.excerpt)
        advice = "" if reply.status else ". It must listen on the port in PORT, or on {port} in its command"
        raise ServiceFailed(
            f"the server of {self.checkout.name} was not ready within {service.start_timeout_s:g} s: {said}{advice}",
            self.commands.last_lines(self._server[1]),
            reply.excerpt,
        )

    def _fetch(self, step: Step, timeout_s: float) -> Reply:
        if name := lacking(step.template, self.values):
            raise InputError(f"no earlier step captures {{{name}}}")
        request = self.terms.request(step, self.url, self.headers, self.values)
        request = replace(request, follow=isinstance(step, Login))
        return Fetcher(Prepared(request, self.cookies), timeout_s, random_id(32)).fetch("setup", keep=True)


def tell(step: str) -> None:
    if sys.stderr.isatty():
        remark(f"{step}…")
