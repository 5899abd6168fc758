"""Samples a running server's stacks: Python's with py-spy from outside, and Node's with V8's own profiler."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import psutil

from spanbench_collector.children import processes
from spanbench_core.reading import decode
from spanbench_core.stacks import Function, stack_key
from .node_control import profiled_stacks
from .server import ServiceSide

Runtime = Literal["python", "node"]

_RATE = "250"
_ENDING_S = 10
_PYTHON_FRAME = re.compile(r"(.*?) \((.*?)(?::(\d+))?\)")
_PART_OF_ITS_CALLER = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")
# A thread that has woken and waits for a core counts as running.
_WAITING = re.compile(
    r"(?:select|wait|accept|_worker) \([^;]*/(?:selectors|threading|socket|futures/thread)\.py[:\d]*\)$"
)
_OLD_PYTHON = re.compile(r"python3\.(?:\d|10)")
_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages|node_modules|lib/python[\d.]+)/")
_OURS = str(Path(__file__).parent)


class StackSamples:
    def __init__(self, side: ServiceSide) -> None:
        self.stacks: Counter[str] = Counter()  # Samples, by `stack_key`.
        self.ticks = 0  # How often py-spy looked, where it also counted threads that wait.
        self.problem: str | None = None
        self._root = os.path.realpath(side.checkout.root) + os.sep

    def add(self, frames: list[tuple[str, str, int]], count: int) -> None:
        """Each frame is a name, a file and a line, the outermost first."""
        named = [f for f in frames if not f[0].endswith(_PART_OF_ITS_CALLER) and not f[1].startswith(_OURS)]
        if named:
            self.stacks[stack_key([self._function(*frame) for frame in named])] += count

    def _function(self, name: str, file: str, line: int) -> Function:
        if file.startswith(self._root) and not _INSTALLED.match(file):
            return Function(name, os.path.normpath(file.removeprefix(self._root)), line)
        if file.endswith(".py") and not os.path.isabs(
            file
        ):  # As before Python 3.9, or by a relative sys.path.
            return Function(name, os.path.normpath(file), line)
        return Function(name, _INSTALLED.sub("", file) if _INSTALLED.match(file) else Path(file).name, None)


def runtime_of(side: ServiceSide) -> Runtime | None:
    """By the last process that has one, since npm may start Python, and Python Node."""
    names = (name for name in _programs(side)[::-1] if name.startswith(("python", "uwsgi", "node")))
    return next(("node" if name.startswith("node") else "python" for name in names), None)


def _programs(side: ServiceSide) -> list[str]:
    names = []
    for member in side.processes.members() if side.processes else ():
        with contextlib.suppress(psutil.Error):
            names.append(Path(member.exe()).name.lower())
    return names


@contextlib.contextmanager
def profiling(side: ServiceSide, runtime: Runtime, with_waits: bool) -> Iterator[StackSamples]:
    """It is filled on leaving."""
    profile = StackSamples(side)
    if runtime == "python":
        with _py_spy(side, profile, with_waits):
            yield profile
    else:
        with profiled_stacks(side) as stacks:
            yield profile
        for frames, count in stacks:
            profile.add(frames, count)


@contextlib.contextmanager
def _py_spy(side: ServiceSide, profile: StackSamples, with_waits: bool) -> Iterator[None]:
    assert side.processes
    program = shutil.which("py-spy", path=sysconfig.get_path("scripts")) or "py-spy"
    file = Path(side.commands.places["scratch"], ".spanbench-profile")
    words = ["record", "--pid", str(side.processes.pid), "--output", str(file), "--rate", _RATE]
    words += ["--format", "raw", "--subprocesses", "--threads", "--function", "--full-filenames"]
    words += ["--duration", "600", *["--idle"] * with_waits]  # So that it cannot outlive a kill by long.
    # Pausing a thread wakes it, so that it counts as running. Before Python 3.11 it must be paused to be known.
    words += ["--nonblocking"] * (not any(map(_OLD_PYTHON.fullmatch, _programs(side))))
    try:
        spy = processes.start([program, *words], os.environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    except processes.CannotStart:
        profile.problem = "py-spy is not installed"
        yield
        return
    try:
        said = spy.stdout.readline() if spy.stdout else b""  # Once it has attached, or failed to.
        yield
        spy.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            said += spy.communicate(timeout=_ENDING_S)[0]
    finally:
        spy.kill()
        spy.wait()
    _read_raw(decode(file.read_bytes()) if file.exists() else "", profile, with_waits)
    file.unlink(missing_ok=True)
    if not profile.stacks:
        lines = [
            line for line in decode(said).splitlines() if line.strip() and not line.startswith("py-spy>")
        ]
        profile.problem = f"py-spy says: {side.masked(lines[0]).rstrip('.')}" if lines else None


def _read_raw(text: str, profile: StackSamples, with_waits: bool) -> None:
    """A line is `process …;thread …;name (file:line);… COUNT`. The command of a process may hold anything."""
    by_thread: Counter[str] = Counter()
    lines = sorted(re.findall(r";(thread \([^;\n]*);(.*) (\d+)$", text, re.M), key=lambda line: int(line[2]))
    # A generator that yields as it is read has lost its callers. It gets those that it has most often.
    whole = {stack.rpartition(";")[2]: stack for _, stack, _ in lines if ";" in stack}
    for thread, stack, count in lines:
        by_thread[thread] += int(count)
        if _WAITING.search(stack) and not with_waits:
            continue
        frames = filter(None, map(_PYTHON_FRAME.fullmatch, whole.get(stack, stack).split(";")))
        profile.add([(frame[1], frame[2], int(frame[3] or 0)) for frame in frames], int(count))
    profile.ticks = max(by_thread.values(), default=0)
