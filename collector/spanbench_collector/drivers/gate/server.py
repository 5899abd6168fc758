"""One side of a service: its build, its running server, and a session on that."""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import httpx
import msgspec

from spanbench_collector.children import processes, signals
from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.probe.fetch import Fetcher, Reply
from spanbench_collector.drivers.probe.loopback import cookie_jar
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_collector.drivers.probe.request import Prepared
from spanbench_collector.log.spans import random_id
from spanbench_collector.privacy.given import mask_given
from spanbench_core.errors import remark
from spanbench_core.reading import decode
from spanbench_core.settings.service import Step
from spanbench_core.settings.variables import variables_in, with_variables
from spanbench_core.vocabulary import http as h
from .exports import Exports
from .terms import ANY_URL, Terms

_OUTPUT_BYTES = 16_000
_OUTPUT_LINES = 30
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_POLL_S = 0.05


class ServiceFailed(Exception):
    """The service cannot be measured. That is a verdict of ERROR, and not bad input."""

    def __init__(self, problem: str, output: str = "", excerpt: str = "") -> None:
        super().__init__(problem)
        self.output, self.excerpt = output, excerpt


class ServiceSide:
    def __init__(self, checkout: Checkout, terms: Terms) -> None:
        self.checkout, self.terms = checkout, terms
        self.folder = checkout.place(terms.folder)
        self.url = terms.service.url or ANY_URL
        self.cookies = cookie_jar()
        self.token: str | None = None
        self.exports: Exports | None = None
        self._server: tuple[processes.Child, IO[bytes]] | None = None

    @property
    def pid(self) -> int | None:
        """Of the server, if we started it."""
        return self._server[0].pid if self._server else None

    @property
    def headers(self) -> dict[str, str]:
        """Those of every request to a route."""
        return ({"Authorization": f"Bearer {self.token}"} if self.token else {}) | self.terms.service.headers

    def build(self) -> None:
        service = self.terms.service
        if service.build:
            tell(f"Building {self.checkout.name}")
            with self._running("build", service.build, {}) as (child, output):
                ended = processes.wait(child, service.build_timeout_s)
                if not ended or child.returncode:
                    how = f"failed with exit code {processes.exit_code(child)}"
                    how = (
                        how
                        if ended
                        else f"took over {service.build_timeout_s:g} s (the setting build_timeout_s)"
                    )
                    raise ServiceFailed(f"the build of {self.checkout.name} {how}", self._last_lines(output))

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Returns once the server answers, so that the next side's port cannot be the same."""
        service = self.terms.service
        with contextlib.ExitStack() as stack:
            if service.start:
                self.exports = stack.enter_context(Exports())
                with socket.create_server(("127.0.0.1", 0)) as spare:
                    port = str(spare.getsockname()[1])
                self.url = f"http://localhost:{port}"
                given = {"PORT": port, **self.exports.environment()}
                self._server = stack.enter_context(self._running("server", service.start, given))
            self._wait_until_ready()
            yield

    def log_in(self) -> None:
        if (login := self.terms.service.login) is None:
            return
        body = bytearray()
        reply = self._fetch(
            login, self.terms.rules().timeout_s, lambda response: body.extend(response.read())
        )
        failure = f"the login to {self.checkout.name} failed"
        if reply.failed:
            self.check_alive()
            raise ServiceFailed(f"{failure}: {reply.span.attributes[h.PROBLEM]}", excerpt=reply.excerpt)
        if login.bearer is None and not self.cookies:
            raise ServiceFailed(
                f"{failure}: it set no cookie. If it replies with a token, name that field in `bearer`"
            )
        if login.bearer:
            self.token = _token(bytes(body), login.bearer)
            if self.token is None:
                raise ServiceFailed(f'{failure}: its reply is not JSON with a token in "{login.bearer}"')

    def check_alive(self, when: str = "") -> None:
        if self._server and self._server[0].poll() is not None:
            child, output = self._server
            problem = (
                f"the server of {self.checkout.name} ended with exit code {processes.exit_code(child)}{when}"
            )
            raise ServiceFailed(problem, self._last_lines(output))

    def masked(self, text: str) -> str:
        service = self.terms.service
        given = [*variables_in(service), *service.env.items(), ("token", self.token or "")]
        return mask_given(text, [*given, *self.checkout.env_values])

    def _wait_until_ready(self) -> None:
        service = self.terms.service
        deadline = time.monotonic() + (service.start_timeout_s if service.start else 0)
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
            self._last_lines(self._server[1]),
            reply.excerpt,
        )

    def _fetch(
        self, step: Step, timeout_s: float, read: Callable[[httpx.Response], object] = httpx.Response.read
    ) -> Reply:
        request = replace(
            self.terms.request(step, self.url, self.terms.service.headers),
            follow=step is self.terms.service.login,
        )
        return Fetcher(Prepared(request, self.cookies), timeout_s, random_id(32)).fetch("setup", read=read)

    @contextlib.contextmanager
    def _running(
        self, what: str, words: list[str], given: dict[str, str]
    ) -> Iterator[tuple[processes.Child, IO[bytes]]]:
        def filled(text: str) -> str:
            return text.replace("{port}", given.get("PORT", "{port}"))

        if not self.folder.is_dir():
            raise ServiceFailed(f"{self.checkout.name} has no folder {self.terms.folder.name}")
        environment = self.checkout.environment(self.terms.folder) | {"PYTHONUNBUFFERED": "1"} | given
        environment |= {name: filled(text) for name, text in with_variables(self.terms.service.env).items()}
        command = self.checkout.command([*map(filled, words)], self.terms.folder)
        # A file and not a pipe, which would stall a server that logs, or need a thread beside our clock.
        with tempfile.TemporaryFile("a+b") as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                child = processes.start(
                    command, environment, cwd=self.folder, start_new_session=True, **streams
                )
            except processes.CannotStart as error:
                raise ServiceFailed(f"the {what} of {self.checkout.name}: {str(error).rstrip('.')}") from None
            try:
                yield child, output
            finally:
                with signals.undisturbed():
                    processes.end_tree(child)
                    child.wait()

    def _last_lines(self, output: IO[bytes]) -> str:
        size = output.seek(0, os.SEEK_END)
        output.seek(max(0, size - _OUTPUT_BYTES))
        # A line that was cut may hold a secret without the name that gives it away.
        lines = _COLOUR.sub("", decode(output.read())).splitlines()[size > _OUTPUT_BYTES :]
        text = self.masked("\n".join(lines).replace(f"{self.checkout.root}{os.sep}", ""))
        return "\n".join(text.split("\n")[-_OUTPUT_LINES:]).strip("\n")


def tell(step: str) -> None:
    if sys.stderr.isatty():
        remark(f"{step}…")


def each_route(
    doing: str, sides: Sequence[ServiceSide], routes: Sequence[Sequence[Probe]]
) -> Iterator[Sequence[Probe]]:
    """A server that dies is blamed on the route that was being measured."""
    for probes in routes:
        name = probes[-1].fetcher.prepared.request.name
        tell(f"{doing} {name}")
        yield probes
        for side in sides:
            side.check_alive(f" while {name} was measured")


def _token(body: bytes, field: str) -> str | None:
    try:
        value = msgspec.json.decode(body)
        for key in [field] if field in value else field.split("."):
            value = value[key]
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, RecursionError):
        return None
    return value if isinstance(value, str) and re.fullmatch(r"[!-~]+", value) else None
