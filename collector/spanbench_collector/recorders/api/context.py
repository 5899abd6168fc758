"""Which run the calling code belongs to, across tasks, threads and child processes."""

import contextvars
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

from spanbench_collector.log.spans import random_id
from spanbench_collector.runs.losses import leave_count
from spanbench_collector.runs.recording import RUN_VARIABLE, Recording, join_run
from spanbench_core.errors import warn_once
from spanbench_core.store import find_store


class Place(NamedTuple):
    recording: Recording
    # Set while a setup block lasts. A thread or task that was started in the block may outlive it.
    setup: threading.Event | None = None


_place: contextvars.ContextVar[Place | None] = contextvars.ContextVar("spanbench", default=None)
_open_runs: list[Recording] = []


def current_place() -> Place | None:
    place = _place.get()
    if place and place.recording.is_open:
        return place
    if _open_runs and _is_worker_thread():
        # A worker that was started before the run, and is fed through a queue, inherits nothing.
        runs = list(_open_runs)
        if len(runs) == 1:
            return Place(runs[0])
        warn_once("a thread older than several open runs made a call, which is not recorded.")
        for recording in runs:
            recording.lose("a thread older than several open runs made a call")
    run_id = os.environ.get(RUN_VARIABLE)
    try:
        return Place(_wrapping_run(run_id)) if run_id else None
    except Exception as error:  # The agent called us, and runs on whatever we lack.
        warn_once(f"cannot join run {run_id}: {error}")
        if isinstance(error, OSError):  # Else there is no such run.
            leave_count(find_store(), str(run_id), random_id(), 1)
        return None


def _is_worker_thread() -> bool:
    if threading.current_thread() is threading.main_thread():
        return False
    asyncio = sys.modules.get("asyncio")
    return asyncio is None or asyncio._get_running_loop() is None


@functools.cache
def _wrapping_run(run_id: str) -> Recording:
    return join_run(find_store(), run_id)


@contextmanager
def standing_in(place: Place | None) -> Iterator[None]:
    previous = _place.get()
    _place.set(place)
    try:
        yield
    finally:
        _place.set(previous)  # Unlike `reset`, this works when a generator resumes in another context.


@contextmanager
def inside_run(recording: Recording) -> Iterator[None]:
    _open_runs.append(recording)
    try:
        with standing_in(Place(recording)):
            yield
    finally:
        _open_runs.remove(recording)


@functools.cache
def follow_threads() -> None:
    """Hand our place, and no other context, to new threads and pool jobs, which start with none."""
    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    def carrying(place: Place | None, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with standing_in(place):
                return function(*args, **kwargs)

        return call

    @functools.wraps(start)
    def start_in_place(thread: threading.Thread) -> None:
        if place := _place.get():
            thread.run = carrying(place, thread.run)  # type: ignore[method-assign]
        start(thread)

    @functools.wraps(submit)
    def submit_in_place(pool: ThreadPoolExecutor, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Subclasses may send the job to another interpreter, where a closure cannot go.
        local = "Interpreter" not in type(pool).__name__
        return submit(pool, carrying(_place.get(), job) if local else job, *args, **kwargs)

    threading.Thread.start = start_in_place  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_place  # type: ignore[method-assign,assignment]
