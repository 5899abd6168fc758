"""The Python API: `run`, `setup`, `tool` and `mark`. Outside a run the last three do nothing."""

import contextvars
import functools
import inspect
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, get_args

from spanbench_collector.measure.results import result_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.recording import Recording, new_run
from spanbench_core import vocabulary as v
from spanbench_core.store import find_store
from spanbench_scenarios.scenario import resolve_scenario
from .context import Place, current_place, follow_threads, inside_run, standing_in

F = TypeVar("F", bound=Callable[..., Any])
_Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

# Right for a subagent, whose model reads the inner results, and wrong for a helper. Only the user knows.
_NESTED = "a tool was called inside another, and both results count"
_in_tool = contextvars.ContextVar("spanbench_tool", default=False)


class ActiveRun:
    """What `with spanbench.run(...)` gives."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self._answer: str | None = None

    def answer(self, text: str) -> None:
        """Give the final answer, to be checked against the scenario's `expect.answer`."""
        self._answer = str(text)


@contextmanager
def run(
    scenario: str | os.PathLike[str],
    mode: str = "manual",
    *,
    label: str | None = None,
    notes: str | None = None,
    internal: str | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Iterator[ActiveRun]:
    """Record the block as one run of a scenario, given as a file or a bare id.

    An exception makes the run failed and passes through. A bad scenario or settings file raises
    ValueError before the block starts.
    """
    recording = Recording(new_run(resolve_scenario(scenario), mode, label, internal), find_store(store))
    active, process = ActiveRun(recording.run.run_id), os.getpid()
    status: v.Status = "ok"
    follow_threads()
    recording.start({v.NOTES: notes})
    try:
        with inside_run(recording):
            yield active
    except BaseException as error:
        if not isinstance(error, SystemExit) or error.code:
            status = "failed"
        raise
    finally:
        if os.getpid() == process:  # A forked child that leaves the block does not end the run.
            recording.finish(status, recording.run.answer_attributes(active._answer))


@contextmanager
def setup() -> Iterator[None]:
    """Mark the block as setup, which a warm mode leaves out of every time and count."""
    place = current_place()
    if place is None:
        yield
        return
    follow_threads()
    start_ns, lasting = time.time_ns(), threading.Event()
    lasting.set()
    try:
        with standing_in(place._replace(setup=lasting)):
            yield
    finally:
        lasting.clear()
        recording = place.recording
        recording.add([recording.run.span("setup", start_ns, time.time_ns(), {v.KIND: "setup"})])


def mark(name: v.MarkName, *, answer_quality: v.Quality | None = None, notes: str | None = None) -> None:
    """Note the moment of the first good answer, the full proof, or a change of plan."""
    now = time.time_ns()
    if name not in get_args(v.MarkName):
        raise ValueError(f"unknown mark {name!r}; use one of {', '.join(get_args(v.MarkName))}")
    if answer_quality not in (None, *get_args(v.Quality)):
        raise ValueError(f"unknown quality {answer_quality!r}; use one of {', '.join(get_args(v.Quality))}")
    if place := current_place():
        place.recording.add([place.recording.run.mark_span(name, now, answer_quality, notes)])


class Tool:
    """One tool call as a `with` block, or every call of a function as its decorator."""

    def __init__(self, name: str | None, target: str | os.PathLike[str] | None) -> None:
        self._name = name
        self._target = target
        self._arguments: Callable[[], object] = lambda: None
        self._result: tuple[object, _Paths | None, _Paths | None] = (None, None, None)
        self._place: Place | None = None
        self._in_setup = False
        self._start_ns = 0
        self._is_nested = False

    def result(self, text: object, *, opened: _Paths | None = None, surfaced: _Paths | None = None) -> None:
        """Give what the model is handed. File lists, when given, replace those we would work out."""
        self._result = (text, opened, surfaced)

    def __enter__(self) -> "Tool":
        place = self._place = current_place()
        self._in_setup = bool(place and place.setup and place.setup.is_set())
        self._is_nested = _in_tool.get()
        _in_tool.set(True)
        self._start_ns = time.time_ns()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        _in_tool.set(self._is_nested)
        if self._place:
            end_ns = time.time_ns()
            try:
                self._record(self._place, end_ns, error)
            except Exception as fault:  # Such as a result whose __str__ raises.
                self._place.recording.report(fault)

    async def __aenter__(self) -> "Tool":
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        def new_call(args: Any, kwargs: Any) -> Tool:
            call = Tool(self._name or function.__name__, self._target)
            call._arguments = lambda: _named_arguments(function, args, kwargs)
            return call

        @functools.wraps(function)
        def recorded(*args: Any, **kwargs: Any) -> Any:
            with new_call(args, kwargs) as call:
                return call._returning(function(*args, **kwargs))

        @functools.wraps(function)
        async def recorded_async(*args: Any, **kwargs: Any) -> Any:
            with new_call(args, kwargs) as call:
                return call._returning(await function(*args, **kwargs))

        return cast(F, recorded_async if inspect.iscoroutinefunction(function) else recorded)

    def _returning(self, value: Any) -> Any:
        # What a generator will yield is not known yet, and reading it would take it from the caller.
        if not (inspect.isgenerator(value) or inspect.isasyncgen(value) or inspect.isawaitable(value)):
            self.result("" if value is None else value)
        return value

    def _record(self, place: Place, end_ns: int, error: BaseException | None) -> None:
        result, opened, surfaced = self._result
        call = ToolCall(
            str(self._name or "tool"),
            arguments=self._arguments(),
            target=None if self._target is None else str(self._target),
            result=str(error) if error is not None and result is None else result_text(result),
            is_error=error is not None,
            opened=_path_list(opened),
            surfaced=_path_list(surfaced),
            is_setup=self._in_setup,
        )
        recording = place.recording
        attributes = {v.RECORDER: "api", v.CAVEATS: [_NESTED] if self._is_nested else None}
        recording.add([recording.run.tool_span(call, self._start_ns, end_ns, attributes)])


def tool(name: str | None = None, target: str | os.PathLike[str] | None = None) -> Tool:
    """Record a tool call: `with tool("read_file", target=path) as call`, or `@tool()` on a function.

    A decorated function gives the name, its arguments the target, and its return value the result.
    """
    if callable(name):  # Written as @tool, without parentheses.
        return cast(Tool, Tool(None, None)(name))
    return Tool(name, target)


def _named_arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, object] | None:
    try:
        named = inspect.signature(function).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):  # The call itself was wrong, or the function is a built-in.
        return None
    return {
        key: os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in {**named, **kwargs}.items()
        if key not in ("self", "cls")
    }


def _path_list(paths: _Paths | None) -> list[str] | None:
    if paths is None:
        return None
    return [str(paths)] if isinstance(paths, str | os.PathLike) else [str(path) for path in paths]
