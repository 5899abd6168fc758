"""Sorts the spans that reach `spanbench serve` into runs, and logs them.

A trace stays together. It belongs to the run that its labels name; without a run id, to what its
process has been sending since it last fell silent. A trace with no call and no label is in no run.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from spanbench_collector.formats.intake import find_length_limit, masked, normalise
from spanbench_collector.log.files import LogWriter, files_by_subject, last_span, opening_files, read_spans
from spanbench_collector.log.spans import Span, derived_id
from spanbench_collector.measure.tools import ToolRules
from spanbench_collector.runs.grouping import DEFAULT_MODE, INTERRUPTED, SOURCE, RunLabels, Traces, is_call
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_core.store import Store
from spanbench_scenarios.scenario import Scenario

_SENDER = ("service.name", "service.instance.id", "host.name", "process.pid")
_MIXED = "one trace named several runs, and was counted as the first"
# A trace that awaits its root is remembered this long, so that a slow call does not split its run.
_PATIENCE_SECONDS = 6 * 3600
_MAX_OPEN_FILES = 64  # macOS allows a process 256, sockets included.


@dataclass(eq=False)
class _OpenRun:
    run: Run
    labels: RunLabels
    writer: LogWriter
    is_ours: bool = True  # Else a live run that the spans name, which writes its own run span.
    traces: Traces = field(default_factory=Traces)
    caveats: set[str] = field(default_factory=set)
    logged: Span | None = None
    heard_at: float = 0


class RunSorter:
    """`add` is a receiver's `on_spans`. The scenario, mode and label are for spans that name none."""

    def __init__(
        self,
        store: Store,
        rules: ToolRules,
        scenario: Scenario | None = None,
        mode: str | None = None,
        label: str | None = None,
        idle_seconds: float = 300,
        on_run: Callable[[Run], object] = lambda run: None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._store, self._rules, self._scenario = store, rules, scenario
        self._defaults = RunLabels(None, scenario.scenario_id if scenario else None, mode, label)
        self._idle_seconds, self._on_run, self._clock = idle_seconds, on_run, clock
        self._lock = threading.Lock()
        self._runless = LogWriter(store, "spans")
        self._by_key: dict[object, _OpenRun] = {}
        self._by_trace: dict[str, _OpenRun] = {}
        self._writers: dict[LogWriter, None] = {}  # Those that may hold a file, least recently used first.
        self._sequence = 0
        self._swept_at, self._started_ns = clock(), time.time_ns()
        self._changed: dict[_OpenRun, None] = {}
        self._files = files_by_subject(store) if store.log.is_dir() else {}
        self._cut_off = self._traces_left_open()

    def add(self, spans: list[Span]) -> None:
        by_trace: dict[str, list[Span]] = defaultdict(list)
        logged = []
        for span in spans:
            if v.FORMAT in span.resource:  # A line of another store's log, passed on by a Collector.
                logged.append(masked(span))
            else:
                by_trace[span.trace_id].append(span)
        limit = find_length_limit(spans)
        with self._lock:
            self._forget_idle()
            self._runless.append(logged)
            for group in by_trace.values():
                self._add_trace(group, limit)
            for opened in list(self._changed):
                self._update(opened)
                del self._changed[opened]

    def close(self) -> None:
        with self._lock:
            for writer in [self._runless, *self._writers]:
                writer.close()

    def _add_trace(self, spans: list[Span], limit: int | None) -> None:
        trace_id = spans[0].trace_id
        home = self._by_trace.get(trace_id)
        named = dict.fromkeys(map(RunLabels.of, spans))
        labels = home.labels if home else RunLabels()
        for more in named:
            labels = labels.over(more)
        if home is None and labels == RunLabels() and not any(map(_starts_a_run, spans)):
            # A default run, so that the rules hold; the span is then logged without it.
            kept = [normalise(span, Run(Scenario(SOURCE), "", "", rules=self._rules)) for span in spans]
            self._write(self._runless, [_moved(span, None) for span in kept])
            return
        if home is None or home.labels.over(labels) != home.labels:
            home = self._move(trace_id, home, self._open(labels, spans[-1]))
        if any(more.over(labels) != labels for more in named):
            home.caveats.add(_MIXED)
        kept = [_moved(normalise(span, home.run, limit), home.run.run_id) for span in spans]
        self._write(home.writer, kept)
        for span in kept:
            home.traces.add(span)
        trace = home.traces.by_id[trace_id]
        # An exporter gives up after a few tries, and nothing tells us what it dropped while we were away.
        if trace_id in self._cut_off or trace.start_ns < self._started_ns < trace.end_ns:
            home.caveats.add(INTERRUPTED)
        self._by_trace[trace_id], self._changed[home], home.heard_at = home, None, self._clock()

    def _traces_left_open(self) -> set[str]:
        """Those that still awaited their roots when an earlier receiver stopped."""
        since, found = time.time() - _PATIENCE_SECONDS, set[str]()
        for paths in self._files.values():
            if any(path.stat().st_mtime > since and _may_be_open(path) for path in paths):
                traces = Traces()
                for span in read_spans(paths, v.SEQUENCE):
                    traces.add(span)
                found |= {trace_id for trace_id, trace in traces.by_id.items() if trace.missing_parents}
        return found

    def _open(self, labels: RunLabels, span: Span) -> _OpenRun:
        key = labels.run_id() or (labels, *(str(span.resource.get(name)) for name in _SENDER))
        if key not in self._by_key:
            filled = labels.over(self._defaults)
            service = str(span.resource.get("service.name") or "unknown_service")[:200]
            is_given = self._scenario and filled.scenario == self._scenario.scenario_id
            run = Run(
                (is_given and self._scenario) or Scenario(filled.scenario or service),
                filled.mode or DEFAULT_MODE,
                labels.run_id() or derived_id(SOURCE, span.trace_id, span.span_id, *labels),
                label=filled.revision,
                rules=self._rules,
            )
            if run.scenario is self._scenario:
                run.repo = str(run.scenario.repo())
            opened = self._by_key[key] = _OpenRun(run, labels, LogWriter(self._store, run.run_id))
            if labels.run:
                self._resume(opened)
            self._on_run(opened.run)
        return self._by_key[key]

    def _resume(self, opened: _OpenRun) -> None:
        """A named run may be in the log already, from before a pause or a restart."""
        run_id = opened.run.run_id
        live = opening_files(self._store, run_id) if run_id == opened.labels.run else []
        for span in read_spans(dict.fromkeys([*self._files.get(run_id, []), *live])):
            if span.attributes.get(v.RETRACTED):
                opened.traces.remove(span.trace_id)  # Traces move whole.
            elif span.attributes.get(v.KIND) in ("run", "run_start"):
                if span.attributes.get(v.SOURCE) != SOURCE:
                    opened.run, opened.is_ours = Run.from_span(span), False
                opened.caveats |= {INTERRUPTED, _MIXED} & {*span.attributes.get(v.CAVEATS, ())}
            elif span.attributes.get(v.KIND) != "mark":  # A mark may come long after the run.
                opened.traces.add(span)

    def _move(self, trace_id: str, old: _OpenRun | None, new: _OpenRun) -> _OpenRun:
        """A root span arrives last. When only it has the labels, its trace was logged under another run."""
        if old is not None and old is not new and trace_id in old.traces.by_id:
            spans = list(old.traces.by_id[trace_id].spans.values())
            moved = [_moved(span, new.run.run_id) for span in spans]
            self._write(new.writer, moved)
            self._write(old.writer, [_retracted(span) for span in spans])
            old.traces.remove(trace_id)
            for span in moved:
                new.traces.add(span)
            self._changed[old] = None
        return new

    def _update(self, opened: _OpenRun) -> None:
        """Keep the run's span current, so that nothing is lost however the server ends."""
        if not opened.is_ours:
            return
        span = None
        if opened.traces.by_id:
            span = opened.traces.run_span(opened.run, bool(opened.labels.run), opened.caveats)
            span.attributes[v.LOGGED] = opened.traces.call_count
        if span != opened.logged and (change := span or (opened.logged and _retracted(opened.logged))):
            self._write(opened.writer, [change])
        opened.logged = span

    def _write(self, writer: LogWriter, spans: list[Span]) -> None:
        self._writers.pop(writer, None)
        self._writers[writer] = None
        if len(self._writers) > _MAX_OPEN_FILES:
            del self._writers[oldest := next(iter(self._writers))]
            oldest.close()
        # The time of receipt, so that the later of two versions wins across restarts too.
        self._sequence = max(self._sequence + 1, time.time_ns())
        writer.append(replace(s, attributes={**s.attributes, v.SEQUENCE: self._sequence}) for s in spans)

    def _forget_idle(self) -> None:
        now = self._clock()
        if now - self._swept_at < min(1, self._idle_seconds / 10):
            return
        self._swept_at = now
        known = {*self._by_key.values(), *self._by_trace.values()}
        idle = {opened for opened in known if now - opened.heard_at > self._idle_seconds}
        if not idle:
            return
        for opened in idle:
            opened.writer.close()
            self._files.setdefault(opened.run.run_id, []).extend(opened.writer.paths)
            opened.writer.paths.clear()
        self._by_trace = {
            trace_id: opened
            for trace_id, opened in self._by_trace.items()
            if opened not in idle
            or (now - opened.heard_at < _PATIENCE_SECONDS and opened.traces.by_id[trace_id].missing_parents)
        }
        waiting = set(self._by_trace.values())
        self._by_key = {
            key: opened
            for key, opened in self._by_key.items()
            if opened not in idle or (opened in waiting and opened.labels.run)
        }


def _may_be_open(path: Path) -> bool:
    """A file of ours ends with its run's span, unless we were killed in the middle of a batch."""
    if path.suffix == ".gz" or (last := last_span(path)) is None:
        return True
    given = last.attributes
    is_received = v.SEQUENCE in given and given.get(v.RECORDER) != "transcript"
    return is_received and given.get(v.STATUS, "incomplete") == "incomplete"


def _starts_a_run(span: Span) -> bool:
    """A call does, unless a shared MCP server saw it on behalf of a client that has a run of its own."""
    measured = normalise(span, None)
    is_served = measured.attributes.get(v.RECORDER) == "mcp" and span.otlp_kind == 2 and span.parent_id
    return is_call(measured) and not is_served


def _moved(span: Span, run_id: str | None) -> Span:
    return replace(span, attributes={**span.attributes, v.RUN_ID: run_id})


def _retracted(span: Span) -> Span:
    return replace(span, attributes={**span.attributes, v.RETRACTED: True}, events=[])
