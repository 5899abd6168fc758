"""OTLP/JSON files: another tool's export, or a file of our own log.

A file is one run unless its spans say otherwise, since one run often makes several traces.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spanbench_collector.formats.intake import find_length_limit, normalise
from spanbench_collector.log.otlp import decode_spans
from spanbench_collector.log.spans import Span, derived_id
from spanbench_collector.runs.grouping import DEFAULT_MODE, SOURCE, RunLabels, Traces, is_call
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError, remark
from spanbench_core.reading import is_json_lines, json_records
from spanbench_scenarios.scenario import Scenario
from .contract import ImportOptions
from .records import HEAD_CHARS, Lines, read_head

NAME = SOURCE

_START = re.compile(r'[\s\[]*\{\s*"(?:resourceSpans"|batches"\s*:\s*\[\s*\{\s*"(?:resource|\w+Spans)")')
# The Collector's file exporter writes all three signals into one file.
_OTHER_SIGNAL = re.compile(r'\s*\{\s*"resource(?:Logs|Metrics)"')
_UNLABELLED = RunLabels()


def detect(head: str) -> bool:
    return bool(_START.match(head) or (_OTHER_SIGNAL.match(head) and '"resourceSpans"' in head))


def read(path: Path, options: ImportOptions) -> Iterator[list[Span]]:
    if not is_json_lines(head := read_head(path)) and (len(head) < HEAD_CHARS or "\n" in head):
        return runs_in(list(_spans(json_records(path))), path, options)
    lines = Lines(path, object)
    spans = list(_spans((f"{path}:{number}", message) for number, message in lines))
    if lines.first_fault and not spans:
        raise InputError(lines.first_fault)
    return runs_in(spans, path, options, lines)


def runs_in(
    spans: list[Span], path: Path, options: ImportOptions, lines: Lines[object] | None = None
) -> Iterator[list[Span]]:
    if not spans:
        raise InputError(f"{path}: holds no spans. Check that the sampler was not off, and export it again.")
    logged: dict[str | None, list[Span]] = defaultdict(list)
    loose = []
    # A JsonlSpanExporter outside any run logs calls that are still without one.
    has_loose_calls = any(is_call(span) and v.RUN_ID not in span.attributes for span in spans)
    for span in spans:
        if v.FORMAT not in span.resource:
            loose.append(span)
        elif has_loose_calls and v.RUN_ID not in span.attributes:
            del span.resource[v.FORMAT]
            loose.append(span)
        else:
            logged[span.attributes.get(v.RUN_ID)].append(span)
    if logged and (options.scenario or options.mode or options.label):
        remark(f"{path}: is a spanbench log, whose runs keep their own scenario, mode and revision.")
    if logged and lines and lines.first_fault:  # Its runs' own spans are not ours to mark.
        raise InputError(lines.first_fault)
    yield from logged.values()
    groups = _by_labels(loose)
    for labels, group in groups.items():
        found = _run_spans(group, labels, path, options)
        if lines and lines.lost:
            own = found[0].attributes
            own |= {v.LOST: len(lines.lost), v.CAVEATS: [*(own.get(v.CAVEATS) or ()), lines.caveat]}
        if len(groups) > 1 and not (labels.run or labels.scenario or any(map(is_call, found))):
            remark(f"{path}: left out {len(group)} spans that name none of its runs and hold no call.")
        else:
            yield found


def _spans(messages: Iterable[tuple[str, Any]]) -> Iterator[Span]:
    for place, given in messages:
        exports = given if isinstance(given, list) else [given]
        try:
            spans = [span for export in exports for span in decode_spans(export)]
        except ValueError as error:
            raise InputError(f"{place}: {error}. Export it again.") from None
        for span in spans:
            version = span.resource.get(v.FORMAT, 0)
            if not isinstance(version, int) or version > v.FORMAT_VERSION:
                raise InputError(f"{place}: has log format {version}, which is newer. Upgrade spanbench.")
            if not isinstance(span.attributes.get(v.RUN_ID, ""), str) and version:
                raise InputError(f"{place}: {v.RUN_ID} is not text. Copy the log again.")
        yield from spans


def _by_labels(spans: list[Span]) -> dict[RunLabels, list[Span]]:
    """A span takes the labels it lacks from its ancestors, else its trace, else the file's only run."""
    by_id = {(span.trace_id, span.span_id): span for span in spans}
    labels = _inherited(by_id)
    in_trace: dict[str, set[RunLabels]] = defaultdict(set)
    for (trace_id, _), found in labels.items():
        in_trace[trace_id].add(found)
    fullest = {trace_id: _fullest(found) for trace_id, found in in_trace.items()}
    labels = {key: fullest[key[0]][found] for key, found in labels.items()}
    in_file = _fullest(set(labels.values()))
    groups: dict[RunLabels, list[Span]] = defaultdict(list)
    for key, span in by_id.items():
        if labels.get((span.trace_id, span.parent_id or ""), labels[key]) != labels[key]:
            span.parent_is_remote = True  # Its parent is not missing, only outside this run.
        groups[in_file[labels[key]]].append(span)
    return groups


def _inherited(by_id: dict[tuple[str, str], Span]) -> dict[tuple[str, str], RunLabels]:
    labels: dict[tuple[str, str], RunLabels] = {}
    for key in by_id:
        line: dict[tuple[str, str], None] = {}  # Up to the first ancestor that is known; parents may loop.
        while key in by_id and key not in labels and key not in line:
            line[key] = None
            key = key[0], by_id[key].parent_id or ""
        found = labels.get(key, _UNLABELLED)
        for descendant in reversed(line):
            found = labels[descendant] = RunLabels.of(by_id[descendant]).over(found)
    return labels


def _fullest(found: set[RunLabels]) -> dict[RunLabels, RunLabels]:
    """Complete each set of labels to the one fuller set that agrees with it, where there is just one."""
    fuller: dict[RunLabels, set[RunLabels]] = defaultdict(set)
    for labels in found:
        for kept in range(2 ** len(labels) - 1):
            part = RunLabels(*(value if kept >> n & 1 else None for n, value in enumerate(labels)))
            if part != labels and part in found:
                fuller[part].add(labels)
    widest = {part: {labels for labels in wider if labels not in fuller} for part, wider in fuller.items()}
    return {labels: only.pop() if len(only := widest.get(labels, set())) == 1 else labels for labels in found}


def _run_spans(spans: list[Span], labels: RunLabels, path: Path, options: ImportOptions) -> list[Span]:
    # The span that ended first stays the same when the file grows, is reordered or is renamed.
    first = min(spans, key=lambda span: (span.end_ns, span.span_id))
    run = options.run(
        labels.run_id() or derived_id(SOURCE, first.trace_id, first.span_id),
        Scenario(labels.scenario or Path(path.name.removesuffix(".gz").removesuffix(".zst")).stem),
        labels.mode or DEFAULT_MODE,
        label=labels.revision,
    )
    limit = find_length_limit(spans)
    traces = Traces()
    for span in spans:
        traces.add(normalise(span, run, limit))
    kept = [span for trace in traces.by_id.values() for span in trace.spans.values()]
    return [traces.run_span(run, is_named=labels.run is not None), *kept]
