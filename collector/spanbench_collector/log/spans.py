"""A span as every source hands it over, and its line in the log: OTLP/JSON holding that one span."""

import base64
import functools
import hashlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from spanbench_core import vocabulary as v

Attributes = dict[str, Any]

_ERROR = 2  # OTLP's STATUS_CODE_ERROR.
_MAX_CUT_CHARS = 2**16
_encode = msgspec.json.Encoder().encode


class Event(Struct):
    name: str
    time_ns: int
    attributes: Attributes = {}


class Span(Struct):
    name: str
    trace_id: str
    span_id: str
    start_ns: int
    end_ns: int
    attributes: Attributes = {}
    parent_id: str | None = None
    is_error: bool = False
    status_message: str | None = None
    otlp_kind: int = 1  # OTLP's SpanKind: 1 internal, 2 server, 3 client.
    scope: str = "spanbench"
    scope_version: str | None = None
    resource: Attributes = {}
    events: list[Event] = []
    parent_is_remote: bool = False  # The parent is another process's. Not logged.


def random_id(digits: int = 16) -> str:
    # Not the random module: an agent that seeds it would give every run the same ids.
    return os.urandom(digits // 2).hex()


def derived_id(*parts: object, digits: int = 16) -> str:
    """An id that the same parts always give, so that a span seen twice counts once."""
    text = "\x1f".join(map(str, parts)).encode(errors="replace")
    return hashlib.blake2b(text, digest_size=digits // 2).hexdigest()


def encode_line(span: Span) -> bytes:
    """One line of valid UTF-8 within the line limit, whatever the attributes hold."""
    line = b"".join((_head(span), _json(_body(span)), b"]}]}]}\n"))
    return encode_line(_shortened(span)) if len(line) > v.MAX_LINE_BYTES else line


def _json(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:  # A lone surrogate would make the whole line unreadable.
        return compact(value).encode(errors="replace")


def _head(span: Span) -> bytes:
    """The line up to the span itself, which is the same for most spans of a process."""
    parts: tuple[Any, ...] = (span.scope, span.scope_version, *span.resource, *span.resource.values())
    try:
        return _cached_head(*parts)
    except TypeError:  # A list cannot be a key.
        return _new_head(*parts)


def _new_head(scope_name: str, scope_version: str | None, *names_then_values: Any) -> bytes:
    half = len(names_then_values) // 2
    given = dict(zip(names_then_values[:half], names_then_values[half:], strict=True))
    resource = {"attributes": _key_values({**given, v.FORMAT: v.FORMAT_VERSION})}
    scope = {"name": scope_name, "version": scope_version} if scope_version else {"name": scope_name}
    head = b'{"resourceSpans":[{"resource":%b,"scopeSpans":[{"scope":%b,"spans":['
    return head % (_json(resource), _json(scope))


_cached_head = functools.lru_cache(maxsize=64, typed=True)(_new_head)


def _body(span: Span) -> dict[str, Any]:
    body: dict[str, Any] = {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "name": span.name,
        "kind": span.otlp_kind,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "attributes": _key_values(span.attributes),
    }
    if span.parent_id:
        body["parentSpanId"] = span.parent_id
    if span.is_error:
        body["status"] = {"code": _ERROR, "message": span.status_message or ""}
    if span.events:
        body["events"] = [
            {"timeUnixNano": str(e.time_ns), "name": e.name, "attributes": _key_values(e.attributes)}
            for e in span.events
        ]
    return body


def _key_values(attributes: Attributes) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"stringValue": own} if type(own) is str else _any_value(own)}
        for key, own in attributes.items()
        if own is not None
    ]


def _any_value(value: object) -> dict[str, Any]:
    if type(value) is str:
        return {"stringValue": value}
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return {"boolValue": value} if type(value) is bool else {"intValue": f"{value:d}"}
    if isinstance(value, float):
        # JSON has no such numbers, so OTLP writes them as text.
        return {"doubleValue": float(value) if math.isfinite(value) else json.dumps(value)}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, (list, tuple)) and all(isinstance(item, (str, int, float)) for item in value):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    return {"stringValue": as_text(value)}


def as_text(value: object) -> str:
    """Text as it is; a nested value as JSON, which SQL can reach into."""
    if isinstance(value, Mapping | list | tuple):
        try:
            return json.dumps(value, ensure_ascii=False, default=_plain)
        except (TypeError, ValueError, RecursionError):
            return f"<{type(value).__name__} that JSON cannot hold>"
    return "" + str(value)


def compact(value: object) -> str:
    """JSON as a client writes it, with no spaces."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def compact_size(value: object) -> int:
    """The characters of parsed JSON as a client writes it."""
    try:
        return len(_encode(value).decode())
    except (ValueError, TypeError, OverflowError):  # Such as a lone surrogate.
        return len(compact(value))


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)


def _shortened(span: Span) -> Span:
    """Drop the events and the larger half of what is left to drop, and say so on the span."""
    sizes = {key: len(key) + len(as_text(value)) for key, value in span.attributes.items()}
    large = [key for key, size in sizes.items() if size > _MAX_CUT_CHARS]
    if not large and not span.events and not span.resource:
        large = sorted(sizes, key=lambda key: (key.startswith("spanbench."), -sizes[key]))[: len(sizes) // 2]
    dropped = set(large)
    attributes = {key: value for key, value in span.attributes.items() if key not in dropped}
    attributes[v.CAVEATS] = ["a span was over the log's line limit and lost its largest attributes"]
    if dropped & {v.OPENED_FILES, v.SURFACED_FILES}:
        attributes[v.FILES_UNKNOWN] = True
    return msgspec.structs.replace(
        span,
        attributes=attributes,
        events=[],
        resource={},
        name=span.name[:1000],
        scope=span.scope[:1000],
        scope_version=None,
        status_message=(span.status_message or "")[:1000],
    )
