"""The runs of a gateway that stands alone: each lasts until the calls pause."""

import os
import time
from collections.abc import Callable

from msgspec import structs

from spanbench_collector.formats.model_apis.observer import Exchange, WireObserver
from spanbench_collector.log.spans import random_id
from spanbench_collector.runs.identity import Run
from spanbench_collector.runs.recording import Recording
from spanbench_core import vocabulary as v
from spanbench_core.store import Store
from .gateway import base_urls


class StandingRuns:
    """Each run is like `pattern`, under an id of its own. Calls to it must not overlap."""

    def __init__(self, store: Store, pattern: Run, on_run: Callable[[Run], object]) -> None:
        self._store, self._pattern, self._on_run = store, pattern, on_run
        self._open: tuple[Recording, WireObserver] | None = None
        self._last_ns = 0

    def observe(self, exchange: Exchange, request: bytes, reply: bytes) -> None:
        recording, wire = self._run_at(exchange.start_ns, exchange.end_ns)
        recording.add(wire.whole(exchange, request, reply))

    def lose(self, why: str) -> None:
        self._run_at(now := time.time_ns(), now)[0].lose(why)

    def end_after(self, idle_seconds: float) -> None:
        if self._open and time.time_ns() - self._last_ns >= idle_seconds * 1e9:
            (recording, wire), self._open = self._open, None
            recording.lose(None, wire.uncounted)
            recording.finish("ok", {v.CAVEATS: wire.caveats(()) or None}, self._last_ns)

    def _run_at(self, start_ns: int, end_ns: int) -> tuple[Recording, WireObserver]:
        if self._open is None:
            run = structs.replace(self._pattern, run_id=random_id())
            self._open = Recording(run, self._store), WireObserver(run, base_urls(os.environ))
            self._open[0].start({v.SOURCE: "gateway"})
            self._on_run(run)
        self._open[0].start_ns = min(self._open[0].start_ns, start_ns)
        self._last_ns = max(self._last_ns, end_ns)
        return self._open
