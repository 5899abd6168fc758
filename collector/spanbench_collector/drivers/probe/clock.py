"""Times one request at its socket, so that neither httpx's nor OpenTelemetry's own work is counted."""

from time import perf_counter
from typing import Any

import httpx


class Clock:
    """Follows httpcore's trace events. It stands still between the hops of a redirect."""

    def __init__(self, timeout_s: float) -> None:
        self._deadline = perf_counter() + timeout_s
        self._earlier_hops_s = 0.0
        self._started: float | None = None
        self._step_started = 0.0
        self._first_byte: float | None = None
        self._last_byte = 0.0
        self.connect_ms: float | None = None
        self.tls_ms: float | None = None
        self.connected = False

    @property
    def remaining_s(self) -> float:
        return max(self._deadline - perf_counter(), 1e-6)

    @property
    def ttfb_ms(self) -> float | None:
        return self._since_start(self._first_byte)

    @property
    def total_ms(self) -> float | None:
        return self._since_start(self._last_byte)

    def next_hop(self) -> None:
        self._earlier_hops_s = (self.total_ms or 0) / 1000
        self._started = self._first_byte = self.connect_ms = self.tls_ms = None

    def trace(self, event: str, info: dict[str, Any]) -> None:
        now = perf_counter()
        self._started = self._started or now
        step = event.partition(".")[2]
        if step == "connect_tcp.started":
            self._step_started, self.connected = now, False
        elif step == "start_tls.started":
            self._step_started = now
        elif step == "connect_tcp.complete":
            self.connect_ms, self.connected = round((now - self._step_started) * 1000, 3), True
            self._watch(info["return_value"])
        elif step == "start_tls.complete":
            self.tls_ms = round((now - self._step_started) * 1000, 3)
            self._watch(info["return_value"])
        elif step == "receive_response_headers.started":
            self._first_byte = None  # What came before was a proxy's answer.

    def _watch(self, stream: Any) -> None:
        """httpx reports whole headers, not the first byte, and limits each read, not their sum."""
        read = stream.read

        def timed_read(max_bytes: int, timeout: float | None = None) -> Any:
            if perf_counter() >= self._deadline:
                raise httpx.ReadTimeout("the deadline passed")
            data = read(max_bytes, self.remaining_s)
            self._last_byte = perf_counter()
            if data and self._first_byte is None:
                self._first_byte = self._last_byte
            return data

        stream.read = timed_read

    def _since_start(self, moment: float | None) -> float | None:
        if moment is None or self._started is None:
            return None
        return round((self._earlier_hops_s + moment - self._started) * 1000, 3)
