"""Posts to the wrapper over loopback and waits until it has written, so a killed agent loses nothing.

Messages are numbered, so that the wrapper sees a gap. One that cannot be sent is kept for another try, and its
number is left as a folder's name in case none succeeds. The socket is the interpreter's own: gevent, vcrpy and
tests replace those of `socket` and `http.client`.
"""

from __future__ import annotations

import _socket
import atexit
import itertools
import json
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .interruptions import ignoring, is_from_signal_handler

# Read once: the agent may clear its environment later.
SETTINGS: dict[str, Any] = json.loads(os.environ.get("SPANBENCH_HOOK") or "{}")
_TIMEOUT_S = 30
_MAX_KEPT = 1000
_Socket, _monotonic = _socket.socket, time.monotonic

_noted: set[str] = set()


@contextmanager
def guarded(action: str, is_loss: bool = False) -> Iterator[None]:
    """A fault of ours becomes a caveat of the run, and never reaches the agent."""
    try:
        yield
    except Exception as error:
        if is_loss and not getattr(error, "_spanbench_is_kept", False):
            _writer.leave(next(_writer.numbers))
        if is_from_signal_handler(error):
            raise
        # Other messages may quote the content that was being handled.
        detail = f": {error}" if isinstance(error, (ImportError, AttributeError)) else ""
        note("caveat", f"could not {action} ({type(error).__name__}{detail})")


def note(kind: str, text: str) -> None:
    """Say once a "caveat", a "hint" at why calls may be missing, or what is "attached", "unread" or "dropped"."""
    if text not in _noted:
        _noted.add(text)
        _writer.send(0, "note", json.dumps({kind: text}).encode())


def post(route: str, message: dict[str, Any], payload: bytes = b"") -> None:
    """Send a line of JSON, and the payload after it."""
    body, number = json.dumps(message).encode() + b"\n" + payload, next(_writer.numbers)
    _writer.send(number, route, f"{_writer.name} {number}\n".encode() + body)


class _Writer:
    """A process's messages. Taking from its lists and adding to them are atomic, so there is no lock."""

    def __init__(self) -> None:
        self.name, self.numbers = os.urandom(8).hex(), itertools.count(1)
        self._idle: list[tuple[Any, int]] = []  # Open connections, each with its inode.
        self._kept: deque[tuple[int, str, bytes]] = deque()
        self._left = 0
        self._paused_until = 0.0

    def send(self, number: int, route: str, body: bytes) -> None:
        is_settled = False
        try:
            is_settled = self.send_kept() and self._try(number, route, body)
        except Exception as error:  # The agent's own.
            error._spanbench_is_kept = True  # type: ignore[attr-defined]
            raise
        finally:
            if not is_settled:
                self.leave(number)
                if len(self._kept) < _MAX_KEPT:
                    self._kept.append((number, route, body))

    def send_kept(self) -> bool:
        while True:
            try:
                message, is_settled = self._kept.popleft(), False
            except IndexError:
                return True
            try:
                is_settled = self._try(*message)
            finally:
                if not is_settled:
                    self._kept.appendleft(message)
            if not is_settled:
                return False

    def leave(self, number: int) -> None:
        if number > self._left and SETTINGS:
            earlier, self._left = self._left, number
            with ignoring(OSError):
                os.makedirs(os.path.join(SETTINGS["losses"], f"{self.name}-{number}"))
                os.rmdir(os.path.join(SETTINGS["losses"], f"{self.name}-{earlier}"))

    def close(self) -> None:
        while self._idle:
            connection = self._take_idle()
            if connection:
                connection.close()

    def _try(self, number: int, route: str, body: bytes) -> bool:
        """Say whether the wrapper has answered, since another try would not change its answer."""
        if not SETTINGS or _monotonic() < self._paused_until:
            return False
        head = f"POST {SETTINGS['path']}{route} HTTP/1.1\r\nHost: hook\r\nContent-Length: {len(body)}\r\n\r\n"
        for _ in range(2):  # The wrapper may have closed an idle connection.
            try:
                if not self._exchange(head.encode() + body):
                    self.leave(number)
                return True
            except Exception as error:
                if is_from_signal_handler(error):
                    raise
                if isinstance(error, (ConnectionRefusedError, _socket.timeout)):
                    if not self._paused_until:
                        with ignoring(Exception):
                            sys.stderr.write(
                                f"spanbench: process {os.getpid()} is no longer recorded: {error}\n"
                            )
                    self._paused_until = _monotonic() + 2 * _TIMEOUT_S
                    break
        return False

    def _exchange(self, request: bytes) -> bool:
        connection, reply = self._take_idle(), b""
        try:
            if connection is None:
                connection = _Socket(_socket.AF_INET, _socket.SOCK_STREAM)
                connection.settimeout(_TIMEOUT_S)
                connection.connect((SETTINGS["host"], SETTINGS["port"]))
            connection.sendall(request)
            while not reply.endswith(b"}"):  # Each of the wrapper's replies is a short JSON object.
                block = connection.recv(4096)
                if not block:
                    raise ConnectionResetError
                reply += block
            is_taken = reply[9:12] == b"200"
            if is_taken:
                entry = connection, os.fstat(connection.fileno()).st_ino if os.name == "posix" else 0
                connection = None
                self._idle.append(entry)
            return is_taken
        finally:
            if connection is not None:
                connection.close()

    def _take_idle(self) -> Any:
        try:
            connection, inode = self._idle.pop()
        except IndexError:
            return None
        with ignoring(OSError):
            if os.name != "posix" or os.fstat(connection.fileno()).st_ino == inode:
                return connection
        connection.detach()  # The agent closed it, as a daemon does, and its number may be another file's by now.
        return None


_writer = _Writer()


def _end() -> None:
    _writer.send_kept()
    _writer.close()


def _start_afresh() -> None:
    """Parent and child must share neither a connection nor their numbers."""
    global _writer
    _writer.close()
    _writer = _Writer()


atexit.register(_end)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
