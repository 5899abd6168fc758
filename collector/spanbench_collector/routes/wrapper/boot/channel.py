"""Posts to the wrapper over loopback and waits until it has written, so a killed agent loses nothing."""

from __future__ import annotations

import atexit
import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

# Read once: the agent may clear its environment later.
SETTINGS: dict[str, Any] = json.loads(os.environ.get("SPANBENCH_HOOK") or "{}")
_TIMEOUT_S = 30

_idle: list[Any] = []  # Open connections. Taking one and putting it back are atomic, so there is no lock.
_noted: set[str] = set()
_thread = threading.local()
_unreachable = not SETTINGS


@contextmanager
def guarded(action: str) -> Iterator[None]:
    """A fault of ours becomes a caveat of the run, and never reaches the agent."""
    try:
        yield
    except Exception as error:
        # Other messages may quote the content that was being handled.
        detail = f": {error}" if isinstance(error, (ImportError, AttributeError)) else ""
        note("caveat", f"could not {action} ({type(error).__name__}{detail})")


def note(kind: str, text: str) -> None:
    """Say something once: a "caveat", a "hint" at why tool calls may be missing, or what is "attached"."""
    if text not in _noted:
        _noted.add(text)
        with suppress(Exception):  # Such as while the interpreter shuts down.
            post("note", {kind: text})


def post(route: str, message: dict[str, Any], payload: bytes = b"") -> None:
    """Send a line of JSON, and the payload after it."""
    body = json.dumps(message).encode() + b"\n" + payload
    waiting = getattr(_thread, "waiting", None)
    if waiting is not None:
        waiting.append((route, body))
        return
    # Posting can end spans: those the garbage collector closes, and those of a tool that traces
    # http.client. The first round of them is sent; to send the next would never end.
    waiting = _thread.waiting = []
    try:
        refused = [] if _send(route, body) else [route]
        refused += [entry[0] for entry in list(waiting) if not _send(*entry)]
    finally:
        _thread.waiting = None
    for name in refused:
        if name != "note":
            note("caveat", f"a {name} was too large or could not be recorded, so counts may be too low")


def _send(route: str, body: bytes) -> bool:
    global _unreachable
    if _unreachable:
        return False
    import http.client  # Unlike urllib, it never goes through a proxy.

    try:
        connection = _idle.pop()
    except IndexError:
        connection = http.client.HTTPConnection(SETTINGS["host"], SETTINGS["port"], timeout=_TIMEOUT_S)
    for is_last_try in (False, True):  # The receiver may have closed an idle connection.
        try:
            connection.request("POST", SETTINGS["path"] + route, body)
            response = connection.getresponse()
            response.read()
        except Exception as error:
            connection.close()
            # A reset is how a body over the limit is refused; the next post may well succeed.
            if is_last_try and not isinstance(error, (ConnectionResetError, BrokenPipeError)):
                _unreachable = True
                with suppress(Exception):
                    sys.stderr.write(f"spanbench: process {os.getpid()} is no longer recorded: {error}\n")
        else:
            _idle.append(connection)
            return bool(response.status < 300)
    return False


def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


atexit.register(_close_idle)
if hasattr(os, "register_at_fork"):  # Parent and child must not share a connection.
    os.register_at_fork(after_in_child=_close_idle)
