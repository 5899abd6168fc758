"""A run as the log holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from spanbench_collector.log.spans import Attributes, Span
from spanbench_core import vocabulary as v
from spanbench_core.vocabulary.imports import SESSION


@dataclass
class LoggedRun:
    """The spans of a run that count, after every correction."""

    run_id: str
    spans: dict[tuple[str, str], Span] = field(default_factory=dict)
    sequence: int = 0  # The highest so far.
    # Two merged stores gave these the same sequence. The views break such a tie, and an import writes them anew.
    tied: set[tuple[str, str]] = field(default_factory=set)
    _roots: dict[str, Span] = field(default_factory=dict)

    def put(self, span: Span) -> None:
        if span.attributes.get(v.RETRACTED):
            self.spans.pop(ids(span), None)
            self._roots = {kind: root for kind, root in self._roots.items() if ids(root) != ids(span)}
            return
        self.spans[ids(span)] = span
        if span.attributes.get(v.KIND) in ("run", "run_start"):
            span.attributes = {key: value for key, value in span.attributes.items() if value is not None}
            self._roots[span.attributes[v.KIND]] = span

    def root(self) -> Span:
        return self._roots.get("run") or self._roots["run_start"]

    @property
    def attributes(self) -> Attributes:
        return self.root().attributes if self._roots else {}

    @property
    def is_wrapped(self) -> bool:
        """Whether spanbench itself started this run, so that its labels and times are not ours to set."""
        return self.attributes.get(v.ORIGIN) == "live" and SESSION not in self.attributes


def ids(span: Span) -> tuple[str, str]:
    return span.trace_id, span.span_id


def logged_count(spans: Iterable[Span], end_ns: int) -> int:
    """The value of LOGGED. A mark may be added long after the end, and must not stand in for a lost call."""
    counted = (s for s in spans if s.attributes.get(v.KIND) in v.COUNTED_KINDS)
    return len({ids(s) for s in counted if s.attributes[v.KIND] != "mark" or s.start_ns <= end_ns})
