"""Which machine this is and how fast it is running, so that a stored baseline can be doubted."""

import contextlib
import functools
import hashlib
import os
import platform
import re
from pathlib import Path
from time import perf_counter, thread_time

_BLOCK = bytes(2**16)
_SECONDS = 0.03  # Several of the scheduler's turns, so that a competing load shows.


@functools.cache
def machine() -> str:
    """Its kind, and not its name."""
    processor = platform.machine()
    with contextlib.suppress(OSError):
        if named := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M):
            processor = " ".join(named[1].split())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{platform.system()}, {cores} × {processor}"


def speed() -> float:
    """The MB that one thread hashes in a second: at its best pace, for the share of the time that it gets a core."""
    began, cpu_before, quickest = perf_counter(), thread_time(), _SECONDS
    while (now := perf_counter()) - began < _SECONDS:
        hashlib.blake2b(_BLOCK)
        quickest = min(quickest, perf_counter() - now)
    return len(_BLOCK) / 10**6 / quickest * min(1, (thread_time() - cpu_before) / (now - began))
