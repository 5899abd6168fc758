"""Adds an imported run to the log so that importing it again changes nothing."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from spanbench_collector import vocabulary as v
from spanbench_collector.log import files_by_subject, read_spans, write_whole
from spanbench_collector.spans import Span, encode_line
from spanbench_collector.store import Store

Outcome = Literal["new", "updated", "unchanged"]


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._files = files_by_subject(store)

    def add(self, spans: list[Span]) -> Outcome:
        """Write the spans of one run that the log lacks or holds otherwise, as corrections."""
        run_id = spans[0].attributes[v.RUN_ID]
        logged: dict[tuple[str, str], Span] = {}
        sequence = 0
        for span in sorted(read_spans(self._files.get(run_id, [])), key=_sequence):
            sequence = _sequence(span) + 1
            span.attributes.pop(v.SEQUENCE, None)
            logged[span.trace_id, span.span_id] = span
        source = _source(logged.values())
        if logged and source != _source(spans):
            return "unchanged"  # A record that was exported from a run which this store holds itself.
        changed = [
            span
            for span in spans
            if (known := logged.get((span.trace_id, span.span_id))) is None
            or encode_line(known) != encode_line(span)
        ]
        if not changed:
            return "unchanged"
        if sequence:
            changed = [
                msgspec.structs.replace(span, attributes={**span.attributes, v.SEQUENCE: sequence})
                for span in changed
            ]
        self._files.setdefault(run_id, []).append(write_whole(self._store, run_id, changed))
        return "updated" if logged else "new"


def _sequence(span: Span) -> int:
    return int(span.attributes.get(v.SEQUENCE, 0))


def _source(spans: Iterable[Span]) -> object:
    return next((span.attributes.get(v.SOURCE) for span in spans if v.STATUS in span.attributes), None)
