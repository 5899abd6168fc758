"""A tracer that needs only the agent's OpenTelemetry API, and sends each span to the wrapper.

Frameworks depend on the API alone, and an SDK fits only the API of its own version, so ours cannot be
lent. This one never samples or cuts, and what it records does not reach the app's exporters.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from opentelemetry import trace

from .export import export

# The API's own kind, where it has one, can also decorate a coroutine function.
_contextmanager = contextmanager
_contextmanager = getattr(trace, "_agnosticcontextmanager", _contextmanager)


class Provider(trace.TracerProvider):
    def get_tracer(self, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(("instrumenting_module_name", "instrumenting_library_version"), args), **kwargs)
        return Tracer(given.get("instrumenting_module_name"), given.get("instrumenting_library_version"))


class Tracer:
    def __init__(self, name: str | None, version: str | None) -> None:
        self.scope = SimpleNamespace(name=name or "", version=version)

    def start_span(
        self,
        name: str,
        context: Any = None,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
        attributes: Any = None,
        links: Any = None,
        start_time: int | None = None,
        record_exception: bool = True,
        set_status_on_exception: bool = True,
        **_newer: Any,
    ) -> HookSpan:
        span = HookSpan(name, trace.get_current_span(context), kind, self.scope, start_time)
        span.set_attributes(attributes or {})
        span.fails_on_exception = set_status_on_exception
        return span

    @_contextmanager
    def start_as_current_span(self, name: str, *args: Any, **kwargs: Any) -> Iterator[trace.Span]:
        end_on_exit = kwargs.pop("end_on_exit", args[7] if len(args) > 7 else True)
        span = self.start_span(name, *args[:7], **kwargs)
        records = kwargs.get("record_exception", True)
        with trace.use_span(span, end_on_exit, records, span.fails_on_exception) as current:
            yield current


class HookSpan(trace.Span):
    """Has the fields of the SDK's spans too, which instrumentors read although the API has none."""

    resource = SimpleNamespace(attributes={})
    links = ()

    def __init__(self, name: str, parent: Any, kind: Any, scope: Any, start_time: int | None) -> None:
        outer = parent.get_span_context()
        self.name = name
        self.kind = kind
        self.instrumentation_scope = scope
        self.parent = outer if outer.is_valid else None
        # What would be the current span if we were not here.
        self.spanbench_displaced = getattr(parent, "spanbench_displaced", parent)
        trace_id = outer.trace_id if outer.is_valid else _random_id(16)
        self.context = trace.SpanContext(trace_id, _random_id(8), False, trace.TraceFlags(1))
        self.attributes: dict[str, Any] = {}
        self.events: list[Any] = []
        self.status = trace.Status()
        self.fails_on_exception = True
        self.start_time = start_time or time.time_ns()
        self.end_time: int | None = None

    def get_span_context(self) -> trace.SpanContext:
        return self.context

    def is_recording(self) -> bool:
        return self.end_time is None

    def update_name(self, name: str) -> None:
        self.name = name

    def set_attribute(self, key: str, value: Any) -> None:
        self.attributes[key] = value

    def set_attributes(self, attributes: Any) -> None:
        self.attributes.update(attributes)

    def add_event(
        self, name: str, attributes: Any = None, timestamp: int | None = None, **_newer: Any
    ) -> None:
        when = timestamp or time.time_ns()
        self.events.append(SimpleNamespace(name=name, attributes=dict(attributes or {}), timestamp=when))

    def add_link(self, *args: Any, **kwargs: Any) -> None:
        """The log keeps no links."""

    def set_status(self, status: Any, description: str | None = None, **_newer: Any) -> None:
        if isinstance(status, trace.StatusCode):
            status = trace.Status(status, description if status is trace.StatusCode.ERROR else None)
        # As in the specification: OK is final, and UNSET changes nothing.
        if self.status.status_code is not trace.StatusCode.OK and not status.is_unset:
            self.status = status

    def record_exception(
        self, exception: BaseException, attributes: Any = None, *_rest: Any, **_newer: Any
    ) -> None:
        described = {"exception.type": type(exception).__name__, "exception.message": str(exception)}
        self.add_event("exception", {**described, **(attributes or {})})

    def end(self, end_time: int | None = None, **_newer: Any) -> None:
        if self.end_time is None:
            self.end_time = end_time or time.time_ns()
            export(self)

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, Exception) and self.fails_on_exception:
            self.record_exception(error)
            self.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {error}")
        self.end()


# A method that a later API adds then does nothing, instead of making the class unusable.
HookSpan.__abstractmethods__ = Provider.__abstractmethods__ = frozenset()


def _random_id(size: int) -> int:
    # Not the random module: the agent may seed it, and must get the same numbers with us as without.
    return int.from_bytes(os.urandom(size), "big")
