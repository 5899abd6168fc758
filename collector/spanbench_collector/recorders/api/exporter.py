"""An OpenTelemetry exporter that appends each span to the log before it returns."""

import os
from collections.abc import Sequence

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from spanbench_collector.formats.intake import normalise
from spanbench_collector.log.files import LogWriter
from spanbench_collector.log.sdk import from_sdk
from spanbench_collector.runs.recording import warn_cannot_record
from spanbench_core.store import find_store
from .context import current_place


class JsonlSpanExporter(SpanExporter):
    """Writes standard OTLP/JSON, one span a line. Inside a run, the spans join it.

    Tool and model calls are measured, and content and credentials are dropped, as by every recorder.
    Use it with a SimpleSpanProcessor: a batching one drops spans in a burst and when killed.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        self._writer = LogWriter(find_store(store), "spans")
        self._follows_run = store is None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        try:
            place = current_place()
            run = place.recording.run if place else None
            converted = [normalise(from_sdk(span), run) for span in spans]
            if place and self._follows_run:
                written = place.recording.add(converted)
                return SpanExportResult.SUCCESS if written else SpanExportResult.FAILURE
            self._writer.append(converted)
        except Exception as error:  # A full disk must not end the agent's run.
            warn_cannot_record(self._writer.store, error)
            return SpanExportResult.FAILURE
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True  # Nothing is ever held back.

    def shutdown(self) -> None:
        try:
            self._writer.close()
        except OSError as error:
            warn_cannot_record(self._writer.store, error)
