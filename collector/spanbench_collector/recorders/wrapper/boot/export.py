"""Sends one finished span as OTLP/JSON, whether the app's SDK made it or our own tracer."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from .channel import guarded, note, post


def export(span: Any, cut_at: tuple[int, ...] = ()) -> None:
    """`cut_at` holds the lengths at which the span's provider cuts text."""
    with guarded("record a span", is_loss=True):
        scope = getattr(span, "instrumentation_scope", None) or span.instrumentation_info
        body = {
            "traceId": f"{span.context.trace_id:032x}",
            "spanId": f"{span.context.span_id:016x}",
            "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
            "name": str(span.name),
            "kind": span.kind.value + 1,  # OTLP keeps 0 for "unspecified".
            "startTimeUnixNano": str(int(span.start_time)),
            "endTimeUnixNano": str(int(span.end_time)),
            "attributes": _key_values(span.attributes, cut_at),
            "status": {"code": span.status.status_code.value, "message": span.status.description or ""},
            "events": [
                {
                    "name": str(event.name),
                    "timeUnixNano": str(int(event.timestamp)),
                    "attributes": _key_values(event.attributes, cut_at),
                }
                for event in span.events
            ],
        }
        resource = {"attributes": _key_values(span.resource.attributes)}
        group = {"scope": {"name": scope.name, "version": scope.version or ""}, "spans": [body]}
        post("span", {"resourceSpans": [{"resource": resource, "scopeSpans": [group]}]})


def _key_values(attributes: Any, cut_at: tuple[int, ...] = ()) -> list[dict[str, Any]]:
    pairs = []
    for key, value in (attributes or {}).items():
        if isinstance(value, str) and len(value) in cut_at:
            # The SDK leaves no mark of a cut. Without the value its size is unknown, rather than wrong.
            note("caveat", f"the app's tracer cuts attributes at {len(value)} characters; those were dropped")
        elif value is not None:
            pairs.append({"key": str(key), "value": _any_value(value)})
    return pairs


def _any_value(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(int(value))}
    if isinstance(value, float):
        return {"doubleValue": repr(float(value))}  # As text, because JSON has no NaN.
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _key_values(value)}}
    if isinstance(value, (list, tuple)):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    return {} if value is None else {"stringValue": str(value)}
