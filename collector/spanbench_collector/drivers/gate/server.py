"""One side of a service: its commands, and its running server."""

import contextlib
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

from spanbench_collector.children import processes
from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.probe.fetch import Fetcher
from spanbench_collector.drivers.probe.request import Prepared
from spanbench_collector.log.spans import random_id
from spanbench_core.errors import remark
from spanbench_core.settings.service import Step
from spanbench_core.vocabulary import http as h
from .commands import SideCommands
from .exports import Exports
from .failure import ServiceFailed
from .instrumentation import attach
from .terms import ANY_URL, Terms

_POLL_S = 0.05


class ServiceSide:
    commands: SideCommands  # Once it is equipped.

    def __init__(self, checkout: Checkout, terms: Terms) -> None:
        self.checkout, self.terms = checkout, terms
        self.folder = checkout.place(terms.folder)
        self.url = terms.service.url or ANY_URL
        self.notes: list[str] = []
        self.exports: Exports | None = None
        self._server: tuple[processes.Child, IO[bytes]] | None = None

    @property
    def pid(self) -> int | None:
        """Of the server, if we started it."""
        return self._server[0].pid if self._server else None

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

    def check_alive(self, when: str = "") -> None:
        if self._server and self._server[0].poll() is not None:
            child, output = self._server
            problem = f"the server of {self.checkout.name} ended with exit code {processes.exit_code(child)}"
            raise ServiceFailed(problem + when, self.commands.last_lines(output))

    def masked(self, text: str) -> str:
        return self.commands.masked(text) if hasattr(self, "commands") else text

    def _wait_until_ready(self) -> None:
        service = self.terms.service
        deadline = time.monotonic() + (service.start_timeout_s if service.start else 0)
        unknown = dict.fromkeys(self.terms.captured_names)
        request = self.terms.request(Step(path=service.ready or "/"), self.url, service.headers, unknown)
        fetcher = Fetcher(
            Prepared(replace(request, follow=False)), min(service.start_timeout_s, 10), random_id(32)
        )
        while True:
            reply = fetcher.fetch("setup")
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


def tell(step: str) -> None:
    if sys.stderr.isatty():
        remark(f"{step}…")
