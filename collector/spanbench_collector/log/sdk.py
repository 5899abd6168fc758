"""Where we meet the OpenTelemetry SDK: its spans as ours, and a tracer provider of our own."""

import os
from collections.abc import Callable
from typing import Any

from opentelemetry.sdk.environment_variables import OTEL_SDK_DISABLED
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler
from opentelemetry.trace import StatusCode

from .spans import Attributes, Event, Span


def private_provider(sink: Callable[[Span], object], is_sampled: bool = True) -> TracerProvider:
    """Hands each span to `sink` as it ends. It obeys no OTEL variable, as those are meant for the app.

    Unless `is_sampled`, the traceparent of its spans asks servers not to trace.
    """

    class Handover(SpanProcessor):
        def on_end(self, span: ReadableSpan) -> None:
            sink(from_sdk(span))

    sampler = StaticSampler(Decision.RECORD_AND_SAMPLE if is_sampled else Decision.RECORD_ONLY)
    # A provider reads this as it is made, and has no argument for it.
    switch = os.environ.pop(OTEL_SDK_DISABLED, None)
    provider = TracerProvider(sampler, Resource({"service.name": "spanbench"}), shutdown_on_exit=False)
    if switch is not None:
        os.environ[OTEL_SDK_DISABLED] = switch
    provider.add_span_processor(Handover())
    return provider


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
