"""Copies bytes from one descriptor to another as they come, showing each block to a watcher first."""

import contextlib
import os
import select
import subprocess
import threading
import time
from collections.abc import Callable

Watcher = Callable[[bytes], object]

_QUIET_S = 0.5
_MAX_LEFT_BYTES = 2**20  # No pipe holds more, so the rest is from a process that was left behind.


class Pump(threading.Thread):
    def __init__(self, source: int, target: int, watch: Watcher, close: Callable[[], None]) -> None:
        """`close` is called when either end is gone, so that the child learns of it as it would without us."""
        super().__init__(daemon=True)
        self._source, self._sink, self._watch, self._close = source, target, watch, close
        self._is_busy = self._is_handing_over = False
        self._busy_s = 0.0
        self._copied = 0

    def run(self) -> None:
        with contextlib.suppress(OSError):
            while block := self._read():
                self._is_busy, began = True, time.monotonic()
                self._watch(block)  # First, so that it is in the log before its reader can act on it.
                self._write(block)
                self._copied += len(block)
                self._is_busy, self._busy_s = False, self._busy_s + time.monotonic() - began
        if not self._is_handing_over:
            self._close()

    def finish(self) -> None:
        """The writer has ended. Wait for a slow reader, but not for a process that it left behind."""
        copied, busy_s, began = self._copied, self._busy_s, time.monotonic()
        while self.is_alive() and self._copied - copied <= _MAX_LEFT_BYTES:
            self.join(0.05)
            if not self._is_busy and time.monotonic() - began - (self._busy_s - busy_s) > _QUIET_S:
                return

    def hand_over(self) -> None:
        """A process that the writer left behind keeps its output when we end. The source must not block."""
        if self.is_alive() and os.name == "posix":
            self._is_handing_over = True
            self.join()
            with contextlib.suppress(OSError):
                os.set_blocking(self._source, True)
                streams = {"stdin": self._source, "stdout": self._sink, "stderr": subprocess.DEVNULL}
                subprocess.Popen(["cat"], cwd="/", start_new_session=True, **streams).returncode = 0  # type: ignore[call-overload]
            self._close()

    # Node leaves the pipes that it shares non-blocking.
    def _read(self) -> bytes:
        while not self._is_handing_over:
            try:
                return os.read(self._source, 2**16)
            except BlockingIOError:
                select.select([self._source], [], [], _QUIET_S)
        return b""

    def _write(self, block: bytes) -> None:
        left = memoryview(block)
        while left:
            try:
                left = left[os.write(self._sink, left) :]
            except BlockingIOError:
                select.select([], [self._sink], [])
