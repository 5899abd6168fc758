"""One side of a service: its commands, and its running server."""

import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import IO, TypeVar

from spanbench_collector.children import processes
from spanbench_collector.children.usage import ProcessTree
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

T = TypeVar("T")
R = TypeVar("R")

_POLL_S = 0.05


class ServiceSide:
    commands: SideCommands  # Once it is equipped.

    def __init__(self, checkout: Checkout, terms: Terms) -> None:
        self.checkout, self.terms = checkout, terms
        self.folder = checkout.place(terms.folder)
        self.url = terms.service.url or ANY_URL
        self.notes: list[str] = []
        self.exports: Exports | None = None
        self.processes: ProcessTree | None = None  # If we started them, and they are what answers.
        self.starts_ms: list[float] = []  # How long each start took.
        self._server: tuple[processes.Child, IO[bytes]] | None = None
        self._running, self._launched_at = contextlib.ExitStack(), 0.0

    def equip(self, side: str, stack: contextlib.ExitStack) -> None:
        self.commands = SideCommands(self.checkout, self.terms, side, stack)

    def doing(self, step: str) -> contextlib.AbstractContextManager[None]:
        if not getattr(self.terms.service, step):
            return contextlib.nullcontext()
        tell(f"Running the {step} of {self.checkout.name}")
        return self.commands.doing(step)

    def run(self, step: str) -> None:
        with self.doing(step):
            pass

    def tear_down(self) -> None:
        try:
            self.run("teardown")
        except ServiceFailed as error:
            self.notes.append(f"Something may be left behind: {error}.")
            remark(f"{self.notes[-1]}\n{error.output}".rstrip())

    def prepare_to_serve(self, stack: contextlib.ExitStack) -> None:
        """No server that is launched outlasts the stack."""
        if self.terms.service.start:
            self.exports = stack.enter_context(Exports())
            self.url = f"http://localhost:{self.commands.places['port']}"
            stack.callback(self.stop)

    def launch(self) -> None:
        if self.exports:
            tell(f"Starting {self.checkout.name}")
            command = self.commands.command(self.terms.service.start)
            environment = self.commands.environment(self.exports.environment())
            environment, notes = attach(environment, command, self.folder, self.checkout.root)
            self.notes += [f"For {self.checkout.name}, {note}." for note in notes]
            self.commands.reserved.close()
            self._launched_at = time.monotonic()
            self._server = self._running.enter_context(self.commands.running("server", command, environment))

    def stop(self) -> None:
        self._running.close()

    def check_alive(self, when: str = "") -> None:
        if self._server and self._server[0].poll() is not None:
            child, output = self._server
            problem = f"the server of {self.checkout.name} ended with exit code {processes.exit_code(child)}"
            raise ServiceFailed(problem + when, self.commands.last_lines(output))

    def masked(self, text: str) -> str:
        return self.commands.masked(text) if hasattr(self, "commands") else text

    def wait_until_ready(self) -> None:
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
                return self._note_start()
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

    def _note_start(self) -> None:
        if self._server:
            self.starts_ms.append(round((time.monotonic() - self._launched_at) * 1000))
            tree = ProcessTree(self._server[0].pid)
            self.processes = tree if tree.listens_on(int(self.commands.places["port"])) else None


def may_overlap(sides: Sequence[ServiceSide]) -> bool:
    """Sides that share a database could stand in each other's way."""
    return all(side.terms.service.database != "shared" for side in sides)


def at_once(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """After a failure or a signal it waits for no thread. Those end as the servers do."""
    pool = ThreadPoolExecutor(len(items))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(wait=False)


def start(sides: Sequence[ServiceSide]) -> None:
    """Fresh processes in the place of any that run. Returns once all answer."""
    for side in sides:
        side.stop()
    for group in [sides] if may_overlap(sides) else [[side] for side in sides]:
        for side in group:
            side.launch()
        at_once(ServiceSide.wait_until_ready, group)


def tell(step: str) -> None:
    if sys.stderr.isatty():
        remark(f"{step}…")
