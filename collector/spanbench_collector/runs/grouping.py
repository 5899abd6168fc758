"""Makes runs out of spans that no `spanbench run` was around: which run they name, and how it ended."""

import functools
import re
from collections.abc import Collection
from typing import NamedTuple

from spanbench_collector.log.spans import Span, derived_id
from spanbench_collector.privacy.masking import mask
from spanbench_core import vocabulary as v
from .identity import Run

SOURCE = "otlp"
DEFAULT_MODE = "manual"

_NO_ROOT = "a trace lacks its root span, so the agent was stopped early or is still running"
_GAPS = "some spans' parents are missing, so calls may be missing too"


class Labels(NamedTuple):
    """What a span, or its resource, says of its run."""

    run: str | None = None
    scenario: str | None = None
    mode: str | None = None
    revision: str | None = None

    @classmethod
    def of(cls, span: Span) -> "Labels":
        names = (v.RUN_ID, v.SCENARIO_ID, v.MODE, v.REVISION)
        values = (span.attributes.get(name, span.resource.get(name)) for name in names)
        run, scenario, mode, revision = (
            None if value is None else mask(str(value).strip()[:200]) or None for value in values
        )
        return cls(run, scenario, mode and mode.lower(), revision)

    def over(self, other: "Labels") -> "Labels":
        """These labels, with their gaps filled from the other's."""
        return Labels(*(own or inherited for own, inherited in zip(self, other, strict=True)))

    def run_id(self) -> str | None:
        """An id of ours stays. Any other, such as "1", is one run within its scenario and mode."""
        if self.run is None or is_run_id(self.run):
            return self.run
        return derived_id(SOURCE, *self)


def is_run_id(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(r"[0-9a-f]{16}", text) is not None


def is_call(span: Span) -> bool:
    return span.attributes.get(v.KIND) in ("tool", "llm")


@functools.lru_cache(maxsize=4096)
def _is_token_count(name: str) -> bool:
    return (
        re.search(r"(?:output|completion)_?tokens|token_?count\.completion", name, re.I) is not None
        and "max" not in name
    )


class Trace:
    """The normalised spans of one trace, tallied as they come."""

    def __init__(self) -> None:
        self.spans: dict[str, Span] = {}
        self.start_ns, self.end_ns = 2**63, 0
        self.has_calls = self.has_replies = False
        self.stray_usage: str | None = (
            None  # The name of a span that has tokens, and is no reply that we know.
        )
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


def run_span(run: Run, traces: Collection[Trace], is_named: bool, more_caveats: Collection[str] = ()) -> Span:
    """The span of a run that these traces make up. Only traces with calls decide how it ended."""
    working = [trace for trace in traces if trace.has_calls] or list(traces)
    # A call that is its own root, such as a request that was retried, does not speak for the run.
    roots = [top for trace in working if (top := trace.root or trace.entry) and not is_call(top)]
    status: v.Status = "failed" if roots and max(roots, key=lambda root: root.end_ns).is_error else "ok"
    caveats = list(more_caveats)
    if any(trace.missing_parents and not trace.root for trace in working):
        status = "incomplete"
        caveats.append(_NO_ROOT)
    elif any(trace.missing_parents for trace in working):
        caveats.append(_GAPS)
    stray = (
        None
        if any(trace.has_replies for trace in traces)
        else next(filter(None, (t.stray_usage for t in traces)), None)
    )
    if stray:
        caveats.append(f'spans such as "{stray}" hold token counts in a dialect that is not read')
    if not is_named and len(working) > 1:
        caveats.append(f"{len(working)} traces were taken as one run; set {v.RUN_ID} to tell runs apart")
    start_ns, end_ns = min(trace.start_ns for trace in traces), max(trace.end_ns for trace in traces)
    return run.end_span(
        start_ns,
        end_ns,
        status,
        {v.SOURCE: SOURCE, v.CAVEATS: caveats or None, v.UNREAD: bool(stray) or None},
    )
