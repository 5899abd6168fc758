"""The JSON that Jaeger's page downloads and its query API gives. Its spans are then read like OTLP ones."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from spanbench_collector.log.spans import Attributes, Event, Span
from .contract import ImportOptions
from .otlp_file import runs_in
from .records import typed_file

NAME = "Jaeger"

_SIGN = re.compile(r'\s*\{\s*(?:"data"\s*:\s*\[\s*\{\s*)?"(?:traceID|spans|processes)"')
_KINDS = {"server": 2, "client": 3, "producer": 4, "consumer": 5}

_Id = Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{1,32}$")]
_Micros = Annotated[int, Meta(ge=0, lt=2**51)]


class _Tag(Struct):
    key: str
    value: Any = None


class _Log(Struct):
    timestamp: _Micros = 0
    fields: list[_Tag] | None = None


class _Reference(Struct):
    span_id: _Id = field(name="spanID")
    trace_id: _Id | None = field(default=None, name="traceID")


class _Span(Struct, rename="camel"):
    trace_id: _Id = field(name="traceID")
    span_id: _Id = field(name="spanID")
    start_time: _Micros
    duration: _Micros = 0
    operation_name: str = ""
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None
    process_id: str = field(default="", name="processID")


class _Process(Struct, rename="camel"):
    service_name: str | None = None
    tags: list[_Tag] | None = None


class _Trace(Struct):
    spans: list[_Span] = []
    processes: dict[str, _Process] = {}
    data: "list[_Trace] | None" = None


def detect(head: str) -> bool:
    return _SIGN.match(head) is not None and '"spanID"' in head


def read(path: Path, options: ImportOptions) -> Iterator[list[Span]]:
    file = typed_file(path, _Trace)
    spans = [_span(span, trace) for trace in file.data or [file] for span in trace.spans]
    return runs_in(spans, path, options)


def _span(given: _Span, trace: _Trace) -> Span:
    """Jaeger keeps a span's kind, status and scope among its tags, and leaves out an id's leading zeros."""
    tags, process = _table(given.tags), trace.processes.get(given.process_id, _Process())
    parents = [r.span_id for r in given.references or () if r.trace_id in (None, given.trace_id)]
    events = []
    for log in given.logs or ():
        fields = _table(log.fields)
        events.append(Event(str(fields.pop("event", "log")), log.timestamp * 1000, fields))
    span = Span(
        given.operation_name,
        given.trace_id.lower().zfill(32),
        given.span_id.lower().zfill(16)[-16:],
        given.start_time * 1000,
        (given.start_time + given.duration) * 1000,
        tags,
        parents[0].lower().zfill(16)[-16:] if parents else None,
        resource={"service.name": process.service_name, **_table(process.tags)},
        events=events,
    )
    span.is_error = tags.pop("otel.status_code", None) == "ERROR" or tags.get("error") in (True, "true")
    span.status_message = str(tags.pop("otel.status_description", "")) or None
    span.otlp_kind = _KINDS.get(str(tags.pop("span.kind", "")), 1)
    span.scope = str(tags.pop("otel.scope.name", None) or tags.pop("otel.library.name", ""))
    return span


def _table(tags: list[_Tag] | None) -> Attributes:
    return {tag.key: tag.value for tag in tags or ()}
