"""The CPU time and the memory of a process and all its descendants, read from outside."""

import contextlib
import os
import sys
import time
from collections.abc import Container, Iterator

import psutil

_MEMBERS_LAST_S = 0.5  # Finding them reads every process of the machine.


class ProcessTree:
    def __init__(self, pid: int) -> None:
        self.pid, self._members, self._found_at = pid, list[psutil.Process](), -_MEMBERS_LAST_S

    def cpu_ms(self) -> float:
        """So far. A child that has ended stays in it, through the parent that waited for it."""
        if time.monotonic() - self._found_at < _MEMBERS_LAST_S:
            with contextlib.suppress(psutil.Error):  # One has ended, and another may have taken its place.
                return 1000 * sum(map(_cpu_s, self._members))
        total = 0.0
        for member in self.members():
            with contextlib.suppress(psutil.Error):
                total += _cpu_s(member)
        return 1000 * total

    def memory_bytes(self, but: Container[int] = ()) -> int:
        """On Linux, a page that several processes share is divided among them. Elsewhere each counts it."""
        total = 0
        for member in self.members():
            with contextlib.suppress(psutil.Error):
                total += 0 if member.pid in but else _memory_bytes(member)
        return total

    def listens_on(self, port: int) -> bool:
        """If not, the work is done elsewhere, as in a container."""
        for member in self.members():
            with contextlib.suppress(psutil.Error):
                if any(link.laddr.port == port for link in member.net_connections("tcp") if link.laddr):
                    return True
        return False

    @contextlib.contextmanager
    def on_one_core(self) -> Iterator[None]:
        """The same core for every tree. The cores of a shared machine differ in speed from moment to moment."""
        if sys.platform != "linux":
            yield
            return
        ours, own = os.sched_getaffinity(0), dict[int, set[int]]()
        core = sorted(ours)[os.getpid() % len(ours)]  # So that checks side by side do not all take one.
        for thread in self._threads():
            with contextlib.suppress(OSError):
                own[thread] = os.sched_getaffinity(thread)
                os.sched_setaffinity(thread, {core})
        try:
            yield
        finally:
            for thread in self._threads():  # Those that began meanwhile have inherited the one core.
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(thread, own.get(thread, ours))

    def _threads(self) -> Iterator[int]:
        for member in self.members():
            with contextlib.suppress(psutil.Error):
                yield from (thread.id for thread in member.threads())

    def members(self) -> list[psutil.Process]:
        self._members, self._found_at = [], time.monotonic()
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(self.pid)
            self._members = [root, *root.children(recursive=True)]
        return self._members


def _cpu_s(process: psutil.Process) -> float:
    times = process.cpu_times()
    return (
        (_fine_clock(process.pid) or times.user + times.system) + times.children_user + times.children_system
    )


def _fine_clock(pid: int) -> float | None:
    """Linux's clock of a process. It has nanoseconds, where psutil has ticks of 10 ms, and keeps threads that ended."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return time.clock_gettime(~pid << 3 | 2)  # The id that clock_getcpuclockid(3) gives.
    return None


def _memory_bytes(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.AccessDenied, AttributeError):
        return int(process.memory_full_info().pss)
    return int(process.memory_info().rss)
