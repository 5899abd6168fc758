"""Takes in the spans that a started server exports, and finds those under each of our requests."""

import os
import time
from collections.abc import Iterable
from typing import Literal, Self
from urllib.parse import urlsplit

import msgspec

from spanbench_collector.log.otlp import decode_protobuf, decode_spans
from spanbench_collector.log.spans import Span
from spanbench_collector.privacy.masking import mask
from spanbench_collector.recorders.otlp.receiver import Receiver
from spanbench_collector.recorders.serving.server import past_any_proxy
from .instrumentation import ATTACHED, PORT_VARIABLE, packages

_DELAY_MS = 100
_QUIET_S = 3 * _DELAY_MS / 1000
_FIRST_WAIT_S = 1  # For a server that has exported nothing so far.
_LONGEST_WAIT_S = 6.5  # An SDK that ignores our delay waits 5 s.


class _Message(msgspec.Struct):
    """What a hook says, beside any spans."""

    needs: Literal["python", "node"] | None = None
    problem: str | None = None
    has_driver: bool = False
    control: tuple[int, int] | None = None  # A Node process's id, and the port on which it takes orders.


class Exports:
    """Bodies are only kept as they come, and read later: reading would take time from our clock."""

    def __init__(self) -> None:
        self._receiver = Receiver(len, routes={"/v1/traces": self._take, "/attached": self._hear})
        self._bodies: list[tuple[bytes, bool]] | None = None  # Each with whether a hook sent it.
        self._arrivals: dict[bool, float] = {}  # The last from a hook, and from the server's own SDK.
        self._needs: set[str] = set()
        self._problems: set[str] = set()
        self._has_driver = False
        self.control_ports: dict[int, int] = {}  # By process id.

    @property
    def notes(self) -> list[str]:
        """Why tracing could not be attached. They are complete once the traced requests are in."""
        return [f"tracing could not be attached: {mask(text)}" for text in sorted(self._problems)]

    @property
    def sees_queries(self) -> bool:
        """If not, a request without queries may have made some through a driver that nothing traces."""
        return self._has_driver or False in self._arrivals

    def __enter__(self) -> Self:
        self._receiver.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._receiver.__exit__()

    def environment(self) -> dict[str, str]:
        url = self._receiver.url
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{url}/v1/traces",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
            "OTEL_TRACES_SAMPLER": "parentbased_always_on",
            "OTEL_BSP_SCHEDULE_DELAY": str(_DELAY_MS),
            "OTEL_BSP_MAX_QUEUE_SIZE": "100000",  # A full queue drops spans, and a count would be too low.
            PORT_VARIABLE: str(urlsplit(url).port),
            **past_any_proxy(os.environ),
        }

    def listen(self) -> None:
        """Call this before the traced requests. The first time on a machine, it installs what the hooks need."""
        for runtime in sorted(self._needs):
            if problem := packages.install(runtime, packages.folder_of(runtime)):
                self._problems.add(problem)
        self._bodies = []

    def under(self, requests: Iterable[Span], sent_at: float) -> dict[str, list[Span]]:
        """Wait for the spans under each request, by its span id. Those that got none are left out."""
        wanted = {(request.trace_id, request.span_id) for request in requests}
        children: dict[tuple[str, str | None], dict[str, Span]] = {}
        answered: dict[bool, set[tuple[str, str | None]]] = {False: set(), True: set()}
        while True:
            while self._bodies:
                body, is_attached = self._bodies.pop()
                for span in _spans_in(body):
                    span.scope = ATTACHED if is_attached else span.scope
                    answered[is_attached].add((span.trace_id, span.parent_id))
                    children.setdefault((span.trace_id, span.parent_id), {})[span.span_id] = span
            now, arrivals = time.monotonic(), dict(self._arrivals)
            if arrivals and all(
                wanted <= answered[by] and now - at > _QUIET_S for by, at in arrivals.items()
            ):
                break
            if now - sent_at > (_LONGEST_WAIT_S if arrivals else _FIRST_WAIT_S):
                break
            time.sleep(0.02)
        found = {}
        for trace_id, request_id in wanted & children.keys():
            spans = list(children.pop((trace_id, request_id)).values())
            for span in spans:  # The list grows as it is walked.
                spans += children.pop((trace_id, span.span_id), {}).values()
            found[request_id] = spans
        return found

    def _take(self, body: bytes, is_attached: bool = False) -> None:
        self._arrivals[is_attached] = time.monotonic()
        if (bodies := self._bodies) is not None:
            bodies.append((body, is_attached))

    def _hear(self, body: bytes) -> None:
        message = msgspec.json.decode(body, type=_Message)
        if message.needs:
            self._needs.add(message.needs)
        elif message.control:
            self.control_ports[message.control[0]] = message.control[1]
        elif message.problem:
            self._problems.add(message.problem)
        else:
            self._has_driver |= message.has_driver
            self._take(body, is_attached=True)


def _spans_in(body: bytes) -> list[Span]:
    try:
        return decode_spans(msgspec.json.decode(body)) if body.startswith(b"{") else decode_protobuf(body)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return []  # Its requests then have no spans, which the verdict notes.
