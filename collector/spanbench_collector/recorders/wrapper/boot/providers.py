"""Gets a copy of the app's spans from every TracerProvider it makes, and stands in while it has none.

The global provider is never set: only the first to be set counts, and that must be the app's.
"""

from __future__ import annotations

import functools
from typing import Any

from .channel import guarded, note
from .export import export


def supply(trace: Any) -> None:
    """Tracers that wait for a global provider record to ours until one comes."""
    from .tracer import Tracer

    resolve = trace.ProxyTracer._tracer.fget

    def current(proxy: Any) -> Any:
        tracer = resolve(proxy)
        if tracer is not getattr(proxy, "_noop_tracer", None):
            return tracer
        return Tracer(proxy._instrumenting_module_name, proxy._instrumenting_library_version)

    trace.ProxyTracer._tracer = property(current)
    note("attached", "opentelemetry")


def join(sdk: Any) -> None:
    create = sdk.TracerProvider.__init__

    class Copier(sdk.SpanProcessor):  # type: ignore[misc]
        def __init__(self, cut_at: tuple[int, ...]) -> None:
            self._cut_at = cut_at

        def on_end(self, span: Any) -> None:
            export(span, self._cut_at)

        def force_flush(self, timeout_millis: int = 0) -> bool:
            return True  # Anything else would keep the processors after this one from being flushed.

    @functools.wraps(create)
    def create_and_join(provider: Any, *args: Any, **kwargs: Any) -> None:
        create(provider, *args, **kwargs)
        with guarded("attach to the app's TracerProvider"):
            if getattr(provider, "_disabled", False):
                note("hint", "OTEL_SDK_DISABLED switches off the app's own spans.")
            limits = getattr(provider, "_span_limits", None)
            lengths = [getattr(limits, f"max_{kind}attribute_length", None) for kind in ("", "span_")]
            provider.add_span_processor(Copier(tuple(filter(None, lengths))))

    sdk.TracerProvider.__init__ = create_and_join
    _keep_parents(sdk)


def _keep_parents(sdk: Any) -> None:
    """The app's spans get the parent they would have had without us, as its backend never sees ours."""
    start, api = sdk.Tracer.start_span, sdk.trace_api

    @functools.wraps(start)
    def start_span(tracer: Any, name: str, context: Any = None, *args: Any, **kwargs: Any) -> Any:
        displaced = getattr(api.get_current_span(context), "spanbench_displaced", None)
        if displaced is not None:
            context = api.set_span_in_context(displaced, context)
        span = start(tracer, name, context, *args, **kwargs)
        if not span.is_recording():
            note("dropped", "the app's sampler dropped spans; calls that no other recorder saw are missing")
        return span

    sdk.Tracer.start_span = start_span
