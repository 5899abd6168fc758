"""Which log files a question about some time needs, as their first and last lines tell. Nothing else is read.

A run's own span covers its calls, and is the first or last line of one of its files. Wherever that is in doubt, the
files are needed.
"""

import gzip
import os
import re
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from spanbench_core import vocabulary as v
from spanbench_core.store import CHECKS, Store, may_hold_baselines, subject_of
from .selection import DAY_NS, Bounds

WORTH_BYTES = 2**25  # With less to pass over, reading all is as quick, and tells more.

_LINE_BYTES = 2**13
_TIMES = re.compile(rb'"startTimeUnixNano":"(\d+)","endTimeUnixNano":"(\d+)"')
_TEXT = rb'{"key":"%s","value":{"stringValue":"([^"\\]*(?:\\.[^"\\]*)*)"'
_RUN_ID, _KIND, _SCENARIO, _MODE = (
    re.compile(_TEXT % re.escape(key).encode()) for key in (v.RUN_ID, v.KIND, v.SCENARIO_ID, v.MODE)
)

Unread = dict[str, list[str]]  # By mode, the scenarios of the runs whose files were not read.


class PeriodFiles(NamedTuple):
    files: list[str]
    unread: Unread


class _Edges(NamedTuple):
    lines: tuple[bytes, bytes]
    times: list[int]  # None of them, unless both lines have theirs.
    size: int


def period_files(store: Store, bounds_ns: Bounds) -> PeriodFiles | None:
    """All but the files of runs that lie over a day outside the period. None if those are few."""
    names, by_run = store.log_files(), defaultdict(list)
    for name in names:
        if not may_hold_baselines(name) and subject_of(name) != CHECKS:
            by_run[subject_of(name)].append(name)
    edges = _edges_of(store, [name for own in by_run.values() for name in own])
    since, until = (bounds_ns[0] or 0) - DAY_NS, (bounds_ns[1] or 2**62) + DAY_NS
    passed, cells = set(), defaultdict(set)
    for run_id, own in by_run.items():
        times = [time_ns for name in own for time_ns in edges[name].times or (since, until)]
        is_outside = max(times) < since or min(times) > until
        if is_outside and (cell := _cell_of(run_id, [line for name in own for line in edges[name].lines])):
            passed.update(own)
            cells[cell[1]].add(cell[0])
    if sum(edges[name].size for name in passed) < WORTH_BYTES:
        return None
    unread = {mode: sorted(scenarios) for mode, scenarios in sorted(cells.items())}
    return PeriodFiles([name for name in names if name not in passed], unread)


def checks_by_age(store: Store) -> list[tuple[int, str]]:
    """The checks' files, the newest first, each with the latest time that it shows."""
    edges = _edges_of(store, [name for name in store.log_files() if subject_of(name) == CHECKS])
    return sorted(
        ((max(own.times, default=time.time_ns()), name) for name, own in edges.items()), reverse=True
    )


def _cell_of(run_id: str, lines: list[bytes]) -> tuple[str, str] | None:
    """The scenario and mode of a run that has ended, if the lines are all its own and agree."""
    cells = set()
    for line in lines:
        owner, kind = _RUN_ID.search(line), _KIND.search(line)
        if not (owner and kind and owner[1].decode(errors="replace") == run_id):
            return None
        if kind[1] == b"run":
            cells.add(tuple(found and found[1] for found in (_SCENARIO.search(line), _MODE.search(line))))
    if len(cells) != 1 or not all(cell := cells.pop()):
        return None
    try:
        scenario, mode = (msgspec.json.decode(b'"%s"' % text) for text in cell)
    except (ValueError, msgspec.DecodeError):
        return None
    return scenario, mode


def _edges_of(store: Store, names: list[str]) -> dict[str, _Edges]:
    """A gzipped file has to be inflated for its last line, which threads can share."""
    log, packed = os.fspath(store.log), [name for name in names if name.endswith(".gz")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = dict(zip(packed, pool.map(_edges, [f"{log}/{name}" for name in packed]), strict=True))
    return {name: found.get(name) or _edges(f"{log}/{name}") for name in names}


def _edges(path: str) -> _Edges:
    try:
        with gzip.open(path) if path.endswith(".gz") else open(path, "rb", 0) as file:
            first = file.read(_LINE_BYTES)
            if path.endswith(".gz"):
                tail, size = first, len(first)
                while block := file.read(2**20):
                    tail, size = (tail + block)[-_LINE_BYTES:], size + len(block)
            else:
                file.seek(max(0, (size := file.seek(0, os.SEEK_END)) - _LINE_BYTES))
                tail = file.read(_LINE_BYTES)
    except (OSError, EOFError, zlib.error):  # Reading it whole will say what is wrong.
        return _Edges((b"", b""), [], 0)
    first, last = first[: first.find(b"\n")], tail[tail.rfind(b"\n", 0, -1) + 1 :]
    starts, ends = _TIMES.search(first), _TIMES.search(last) if last.endswith(b"}\n") else None
    times = [*map(int, starts.groups() + ends.groups())] if starts and ends else []
    return _Edges((first[:2000], last[:2000]), times, size)
