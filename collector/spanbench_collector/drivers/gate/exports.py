"""Takes in the spans that a started server exports, and finds those under each of our requests."""

import os
import time
from collections.abc import Iterable
from typing import Self

import msgspec

from spanbench_collector.log.otlp import decode_protobuf, decode_spans
from spanbench_collector.log.spans import Span
from spanbench_collector.recorders.otlp.receiver import Receiver
from spanbench_collector.recorders.serving.server import past_any_proxy

_DELAY_MS = 100
_QUIET_S = 3 * _DELAY_MS / 1000
_FIRST_WAIT_S = 1  # For a server that has exported nothing so far.
_LONGEST_WAIT_S = 6.5  # An SDK that ignores our delay waits 5 s.


class Exports:
    """Bodies are only kept as they come, and read later: reading would take time from our clock."""

    def __init__(self) -> None:
        self._receiver = Receiver(len, routes={"/v1/traces": self._take})
        self._bodies: list[bytes] | None = None
        self._last_arrival: float | None = None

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
            **past_any_proxy(os.environ),
        }

    def listen(self) -> None:
        self._bodies = []

    def under(self, requests: Iterable[Span], sent_at: float) -> dict[str, list[Span]]:
        """Wait for the spans under each request, by its span id. Those that got none are left out."""
        wanted = {(request.trace_id, request.span_id) for request in requests}
        children: dict[tuple[str, str | None], dict[str, Span]] = {}
        while True:
            while self._bodies:
                for span in _spans_in(self._bodies.pop()):
                    children.setdefault((span.trace_id, span.parent_id), {})[span.span_id] = span
            now, last = time.monotonic(), self._last_arrival
            if last is not None and wanted <= children.keys() and now - last > _QUIET_S:
                break
            if now - sent_at > (_FIRST_WAIT_S if last is None else _LONGEST_WAIT_S):
                break
            time.sleep(0.02)
        found = {}
        for trace_id, request_id in wanted & children.keys():
            spans = list(children.pop((trace_id, request_id)).values())
            for span in spans:  # The list grows as it is walked.
                spans += children.pop((trace_id, span.span_id), {}).values()
            found[request_id] = spans
        return found

    def _take(self, body: bytes) -> None:
        self._last_arrival = time.monotonic()
        if (bodies := self._bodies) is not None:
            bodies.append(body)


def _spans_in(body: bytes) -> list[Span]:
    try:
        return decode_spans(msgspec.json.decode(body)) if body.startswith(b"{") else decode_protobuf(body)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return []  # Its requests then have no spans, which the verdict notes.
