"""Reads spans out of OTLP: our own log lines, other tools' exports, and request bodies."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from .spans import Attributes, Event, Span

_KINDS = ["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"]
_REMOTE_PARENT = 0x200  # In a span's flags.
_HEX = re.compile(r"[0-9a-fA-F]+")


def decode_spans(message: Any) -> list[Span]:
    """Every span of one export message. Raises ValueError when it is not one."""
    try:
        return list(_spans(message))
    except KeyError as error:
        raise ValueError(f"not OTLP: a span lacks {error}") from None
    except (AttributeError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"not OTLP: {error}") from None


def decode_protobuf(body: bytes) -> list[Span]:
    """Every span of one binary export message. Raises ValueError when it is not one."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        return list(_binary_spans(ExportTraceServiceRequest.FromString(body)))
    except DecodeError as error:
        raise ValueError(f"not OTLP protobuf: {error}") from None


def _binary_spans(message: Any) -> Iterator[Span]:
    """Protobuf's own conversion to the JSON form would take longer than all else that a receiver does."""
    for batch in message.resource_spans:
        resource = _binary_attributes(batch.resource.attributes)
        for group in batch.scope_spans:
            scope, version = group.scope.name, group.scope.version or None
            for span in group.spans:
                if not span.start_time_unix_nano:
                    raise ValueError("not OTLP: a span lacks its start time")
                yield Span(
                    name=span.name,
                    trace_id=_id(span.trace_id.hex(), 32),
                    span_id=_id(span.span_id.hex(), 16),
                    parent_id=_parent(span.parent_span_id.hex()),
                    parent_is_remote=bool(span.flags & _REMOTE_PARENT),
                    start_ns=_time(span.start_time_unix_nano),
                    end_ns=_time(span.end_time_unix_nano or span.start_time_unix_nano),
                    attributes=_binary_attributes(span.attributes),
                    is_error=span.status.code == 2,
                    status_message=span.status.message or None,
                    otlp_kind=(span.kind or 1) if 0 <= span.kind < len(_KINDS) else 0,
                    scope=scope,
                    scope_version=version,
                    resource=dict(resource),
                    events=[
                        Event(e.name, _time(e.time_unix_nano), _binary_attributes(e.attributes))
                        for e in span.events
                    ],
                )


def _binary_attributes(entries: Any) -> Attributes:
    return {entry.key: entry.value.string_value or _binary_value(entry.value) for entry in entries}


def _binary_value(value: Any) -> Any:
    field = value.WhichOneof("value")
    if field == "array_value":
        return [_binary_value(item) for item in value.array_value.values]
    if field == "kvlist_value":
        return _binary_attributes(value.kvlist_value.values)
    return field and getattr(value, field)


def _spans(message: Any) -> Iterator[Span]:
    # Tempo's exports, and OTLP before 0.15, use the second name of each pair.
    for batch in message.get("resourceSpans") or message.get("batches") or ():
        resource = _attributes(batch.get("resource") or {})
        for group in batch.get("scopeSpans") or batch.get("instrumentationLibrarySpans") or ():
            scope = group.get("scope") or group.get("instrumentationLibrary") or {}
            for span in group.get("spans") or ():
                status, kind = span.get("status") or {}, span.get("kind") or 1
                yield Span(
                    name=str(span.get("name") or ""),
                    trace_id=_id(span["traceId"], 32),
                    span_id=_id(span["spanId"], 16),
                    parent_id=_parent(span.get("parentSpanId")),
                    parent_is_remote=bool(int(span.get("flags") or 0) & _REMOTE_PARENT),
                    start_ns=_time(span["startTimeUnixNano"]),
                    end_ns=_time(span.get("endTimeUnixNano") or span["startTimeUnixNano"]),
                    attributes=_attributes(span),
                    is_error=status.get("code") in (2, "2", "STATUS_CODE_ERROR"),
                    status_message=str(status.get("message") or "") or None,
                    otlp_kind=_kind(kind),
                    scope=str(scope.get("name") or ""),
                    scope_version=str(scope.get("version") or "") or None,
                    resource=dict(resource),
                    events=[
                        Event(str(e.get("name") or ""), _time(e.get("timeUnixNano") or 0), _attributes(e))
                        for e in span.get("events") or ()
                    ],
                )


def _kind(kind: object) -> int:
    name = str(kind).removeprefix("SPAN_KIND_")
    return next((number for number, known in enumerate(_KINDS) if name in (known, str(number))), 0)


def _time(value: Any) -> int:
    if not 0 <= (nanoseconds := int(value)) < 2**62:
        raise ValueError(f"the time {value} is out of range")
    return nanoseconds


def _id(text: str, digits: int) -> str:
    """OTLP/JSON asks for hex; protobuf's own JSON mapping gives base64."""
    if text.endswith("=") and len(decoded := base64.b64decode(text).hex()) == digits:
        return decoded
    if len(text) > digits or not _HEX.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not an id of {digits} hex digits")
    return text.lower().zfill(digits)


def _parent(text: str | None) -> str | None:
    parent = _id(text, 16) if text else ""
    return parent if parent.strip("0") else None  # Some exporters give a root a parent of zeros.


def _attributes(owner: Any, field: str = "attributes") -> Attributes:
    return {str(entry["key"]): _value(entry.get("value") or {}) for entry in owner.get(field) or ()}


def _value(value: Any) -> Any:
    for field, content in value.items():
        if content is None:
            continue
        if field == "stringValue":
            return str(content)
        if field == "boolValue":
            return content in (True, "true")
        if field == "intValue":
            return int(content)
        if field == "doubleValue":
            return float(content)
        if field == "arrayValue":
            return [_value(item) for item in content.get("values") or ()]
        if field == "kvlistValue":
            return _attributes(content, "values")
        if field == "bytesValue":
            return base64.b64decode(content)
    return None
