"""Makes runs out of spans that no `spanbench run` was around: which run they name, and how it ended."""

import functools
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from spanbench_collector.log.spans import Span, derived_id
from spanbench_collector.privacy.masking import mask
from spanbench_core import vocabulary as v
from .identity import Run

SOURCE = "otlp"
DEFAULT_MODE = "manual"

_NO_ROOT = "a trace lacks its root span, so the agent was stopped early or is still running"
INTERRUPTED = "the receiver was not running for all of a trace, so calls may be missing"
_GAPS = "some spans' parents are missing, so calls may be missing too"


class RunLabels(NamedTuple):
    """What a span, or its resource, says of its run."""

    run: str | None = None
    scenario: str | None = None
    mode: str | None = None
    revision: str | None = None

    @classmethod
    def of(cls, span: Span) -> "RunLabels":
        names = (v.RUN_ID, v.SCENARIO_ID, v.MODE, v.REVISION)
        values = (span.attributes.get(name, span.resource.get(name)) for name in names)
        return _tidied(*(None if value is None else str(value) for value in values))

    def over(self, other: "RunLabels") -> "RunLabels":
        """These labels, with their gaps filled from the other's."""
        if self == other:
            return self
        return RunLabels(*(own or inherited for own, inherited in zip(self, other, strict=True)))

    def run_id(self) -> str | None:
        """An id of ours stays. Any other, such as "1", is one run within its scenario and mode."""
        if self.run is None or is_run_id(self.run):
            return self.run
        return derived_id(SOURCE, *self)


@functools.lru_cache(maxsize=256)
def _tidied(*texts: str | None) -> RunLabels:
    run, scenario, mode, revision = ((text and mask(text.strip()[:200])) or None for text in texts)
    return RunLabels(run, scenario, mode and mode.lower(), revision)


def is_run_id(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(r"[0-9a-f]{16}", text) is not None


def is_call(span: Span) -> bool:
    return span.attributes.get(v.KIND) in ("tool", "llm")


@functools.lru_cache(maxsize=4096)
def _is_token_count(name: str) -> bool:
    is_output = re.search(r"(?:output|completion)_?tokens|token_?count\.completion", name, re.I)
    return is_output is not None and "max" not in name


class Trace:
    """The normalised spans of one trace, tallied as they come."""

    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}
        self.start_ns, self.end_ns = 2**63, 0
        self.has_calls = self.has_replies = False
        # The name of a span that has tokens, and is no reply that we know.
        self.stray_usage: str | None = None
        self.root: Span | None = None
        self.entry: Span | None = None  # The last to end of those that another process started.
        self.missing_parents: set[str] = set()

    def add(self, span: Span) -> None:
        self.spans[span.span_id] = span
        self.start_ns = min(self.start_ns, span.start_ns)
        self.end_ns = max(self.end_ns, span.start_ns, span.end_ns)
        self.has_calls = self.has_calls or is_call(span)
        self.has_replies = self.has_replies or span.attributes.get(v.KIND) == "llm"
        if not (self.has_replies or self.stray_usage) and any(map(_is_token_count, span.attributes)):
            self.stray_usage = span.name
        self.missing_parents.discard(span.span_id)
        if span.parent_id is None:
            self.root = span
        elif span.parent_is_remote:
            self.entry = span if span.end_ns == self.end_ns else self.entry
        elif span.parent_id not in self.spans:
            self.missing_parents.add(span.parent_id)


class Traces:
    """A run's traces, tallied as they change, so that one more costs the same however many there are."""

    def __init__(self) -> None:
        self.by_id: dict[str, Trace] = {}
        self._tally_anew()

    def add(self, span: Span) -> None:
        if trace := self.by_id.get(span.trace_id):
            self._counts[_state(trace)] -= 1
        else:
            trace = self.by_id[span.trace_id] = Trace()
        self.call_count += is_call(span) and span.span_id not in trace.spans
        trace.add(span)
        self._tally(trace)

    def remove(self, trace_id: str) -> None:
        if self.by_id.pop(trace_id, None):
            self._tally_anew()

    def _tally_anew(self) -> None:
        self._counts: Counter[tuple[bool, str | None]] = Counter()
        # The root that ended last, of traces with calls and of those without.
        self._last: dict[bool, Span] = {}
        self._start_ns, self._end_ns, self._has_replies = 2**63, 0, False
        self._stray: str | None = None
        self.call_count = 0
        for trace in self.by_id.values():
            self.call_count += sum(map(is_call, trace.spans.values()))
            self._tally(trace)

    def _tally(self, trace: Trace) -> None:
        self._counts[_state(trace)] += 1
        self._start_ns, self._end_ns = min(self._start_ns, trace.start_ns), max(self._end_ns, trace.end_ns)
        self._has_replies |= trace.has_replies
        self._stray = self._stray or trace.stray_usage
        # A call that is its own root, such as a request that was retried, does not speak for the run.
        if (top := trace.root or trace.entry) and not is_call(top):
            last = self._last.get(trace.has_calls)
            if last is None or last.trace_id == top.trace_id or top.end_ns > last.end_ns:
                self._last[trace.has_calls] = top

    def run_span(self, run: Run, is_named: bool, more_caveats: Collection[str] = ()) -> Span:
        """The span of the run that they make up. Only traces with calls decide how it ended."""
        has_calls = self.call_count > 0
        working = {gap: count for (calls, gap), count in self._counts.items() if calls == has_calls and count}
        last = self._last.get(has_calls)
        status: v.Status = "failed" if last and last.is_error else "ok"
        caveats = [*sorted(more_caveats), *[gap for gap in (_NO_ROOT, _GAPS) if gap in working][:1]]
        if {_NO_ROOT, INTERRUPTED} & {*caveats}:
            status = "incomplete"
        if stray := None if self._has_replies else self._stray:
            caveats.append(f'spans such as "{stray}" hold token counts in a dialect that is not read')
        if not is_named and (count := sum(working.values())) > 1:
            caveats.append(f"{count} traces were taken as one run; set {v.RUN_ID} to tell runs apart")
        facts = {v.SOURCE: SOURCE, v.CAVEATS: caveats or None, v.UNREAD: bool(stray) or None}
        return run.end_span(self._start_ns, self._end_ns, status, facts)


def _state(trace: Trace) -> tuple[bool, str | None]:
    return trace.has_calls, None if not trace.missing_parents else _GAPS if trace.root else _NO_ROOT
