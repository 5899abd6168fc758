"""Signals: passing each on to a child exactly once, and how we end on one ourselves."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import NoReturn

from .processes import Child

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGBREAK")
# Nothing tells a process whether a signal went to it alone or to its whole group, the child included. So a third
# member keeps them blocked, and says when asked whether it has had this one too.
_WITNESS = """
import os, time, _signal
while asked := os.read(0, 1):
    if asked[0] not in _signal.sigpending():
        time.sleep(0.02)
    os.write(1, b"y" if asked[0] in _signal.sigpending() and _signal.sigwait([asked[0]]) else b"n")
"""
_received: set[int] = set()


@contextlib.contextmanager
def passing_signals(child: Child) -> Iterator[None]:
    """While the block lasts, signals sent to us are the child's to handle."""
    # One that is ignored stays so, as under nohup.
    numbers = [n for n in _handleable(*_PASSED_ON) if signal.getsignal(n) != signal.SIG_IGN]
    waiting: deque[int] = deque()

    def pass_on(number: int, _: object) -> None:
        _received.add(number)
        waiting.append(number)
        if len(waiting) == 1:  # Else this handler has interrupted itself.
            while waiting:
                if not _has_had(waiting[0], child, witness):
                    child.send_signal(waiting[0])
                waiting.popleft()

    witness = None
    with contextlib.ExitStack() as stack, _handling(numbers, pass_on):
        if numbers and os.name == "posix":
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
            with contextlib.suppress(OSError):
                command, pipe = [sys.executable, "-I", "-S", "-c", _WITNESS], subprocess.PIPE
                witness = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
                stack.callback(stack.enter_context(witness).kill)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield


@contextlib.contextmanager
def _handling(numbers: list[signal.Signals], handler: Callable[..., object] | int) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def _handleable(*names: str) -> list[signal.Signals]:
    """Those that this system has. Only the main thread may set a handler."""
    on_main = threading.current_thread() is threading.main_thread()
    return [getattr(signal, name) for name in names if on_main and hasattr(signal, name)]


def _has_had(number: int, child: Child, witness: Child | None) -> bool:
    if os.name != "posix":  # A console sends its keys to all that share it.
        return number != signal.SIGTERM
    with contextlib.suppress(OSError):
        if witness and witness.stdin and witness.stdout:
            witness.stdin.write(bytes([number]))
            return witness.stdout.read(1) == b"y" and os.getpgid(child.pid) == os.getpgrp()
    return False


def exit_as_child(code: int) -> NoReturn:
    """A shell stops its loop on Ctrl-C only if the program died of the signal, and not if it exited with 130."""
    if code == 128 + signal.SIGINT and signal.SIGINT in _received:
        die_of_interrupt()
    sys.exit(code)


def die_of_interrupt() -> None:
    if os.name == "posix":
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """For a server: Ctrl-C or SIGTERM ends the block, and no more."""
    with _handling([signal.SIGTERM], signal.default_int_handler), contextlib.suppress(KeyboardInterrupt):
        yield


def ending_politely() -> contextlib.AbstractContextManager[None]:
    """Turn SIGTERM and SIGHUP into an exception, so that our children end with us."""
    numbers = [n for n in _handleable("SIGTERM", "SIGHUP") if signal.getsignal(n) == signal.SIG_DFL]
    return _handling(numbers, lambda number, _: sys.exit(128 + number))


def undisturbed() -> contextlib.AbstractContextManager[None]:
    """For cleaning up, which a second Ctrl-C must not cut short."""
    return _handling(_handleable("SIGINT", "SIGTERM", "SIGHUP"), signal.SIG_IGN)
