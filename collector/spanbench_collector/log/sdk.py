"""A tracer provider of our own, which neither touches the app's nor obeys its OTEL variables."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import StatusCode

from spanbench_collector.log.spans import Attributes, Event, Span, random_id

Sink = Callable[[Iterable[Span]], object]


def private_provider(sink: Sink) -> TracerProvider:
    """Hands each span to `sink` as it ends: unsampled, uncut and on the same thread."""
    unset = SpanLimits.UNSET
    provider = TracerProvider(
        sampler=ALWAYS_ON,
        resource=Resource({"service.name": "spanbench"}),
        shutdown_on_exit=False,
        id_generator=_SystemIds(),
        span_limits=SpanLimits(
            max_span_attributes=unset, max_attribute_length=unset, max_span_attribute_length=unset
        ),
    )
    provider._disabled = False  # OTEL_SDK_DISABLED is meant for the app's telemetry.
    provider.add_span_processor(SimpleSpanProcessor(_SinkExporter(sink)))
    return provider


class _SystemIds(IdGenerator):
    """The SDK's own ids come from the random module, and repeat when the agent seeds it."""

    def generate_span_id(self) -> int:
        return int(random_id(16), 16)

    def generate_trace_id(self) -> int:
        return int(random_id(32), 16)


class _SinkExporter(SpanExporter):
    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._sink(map(from_sdk, spans))
        return SpanExportResult.SUCCESS


def from_sdk(span: ReadableSpan) -> Span:
    context, parent, scope, status = span.context, span.parent, span.instrumentation_scope, span.status
    return Span(
        name=span.name,
        trace_id=f"{context.trace_id if context else 0:032x}",
        span_id=f"{context.span_id if context else 0:016x}",
        parent_id=f"{parent.span_id:016x}" if parent else None,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or span.start_time or 0,
        attributes=_copy(span.attributes),
        is_error=status.status_code is StatusCode.ERROR,
        status_message=status.description,
        otlp_kind=span.kind.value + 1,  # The SDK counts from 0; OTLP keeps 0 for "unspecified".
        scope=scope.name if scope else "",
        scope_version=scope.version if scope else None,
        resource=_copy(span.resource.attributes),
        events=[Event(event.name, event.timestamp, _copy(event.attributes)) for event in span.events],
    )


def _copy(attributes: Any) -> Attributes:
    # dict() would walk the SDK's mapping key by key in Python; its own copy does not.
    return dict(attributes.copy() if hasattr(attributes, "copy") else attributes or {})
