"""A measurement of one URL: its requests, and the spans that say what they were made for."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from spanbench_collector.log.spans import Attributes, Span, derived_id, random_id
from spanbench_core import vocabulary as v
from spanbench_core.http_settings import Rules
from spanbench_core.vocabulary import http as h
from .bundle import fetch_bundle
from .fetch import Fetcher
from .request import Prepared
from .sampler import Timings, interval_rank, take_samples
from .urls import shown_url, url_fingerprint, url_key


@dataclass(frozen=True)
class Occasion:
    """What one command's measurements share."""

    task: str
    revision: str | None
    rules: Rules
    trace_id: str


class Measurement:
    def __init__(self, prepared: Prepared, purpose: str, occasion: Occasion) -> None:
        self._fetcher = Fetcher(prepared, occasion.rules.timeout_s, occasion.trace_id)
        self._purpose = purpose
        self._occasion = occasion
        self._start_ns = time.time_ns()
        self._first_status: int | None = None
        self._sample_count = 0
        self._caveats: list[str] = []
        self.id = self._fetcher.measurement_id
        self.failed = False

    def sample(self, is_warmup: bool) -> Timings | None:
        reply = self._fetcher.fetch("warmup" if is_warmup else "sample")
        if not reply.failed and not is_warmup:
            self._first_status = self._first_status or reply.status
            if reply.status != self._first_status:
                reply.fail("status", f"the status changed from {self._first_status} to {reply.status}")
        if reply.failed:
            self.failed = True
            return None
        self._sample_count += not is_warmup
        return reply.span.attributes[h.TTFB_MS], reply.span.attributes[h.TOTAL_MS]

    def add_bundle(self) -> None:
        if self._fetcher.prepared.request.bundle:
            self._caveats += fetch_bundle(self._fetcher, self._occasion.rules.asset_hosts)

    def spans(self) -> list[Span]:
        prepared, occasion, requests = self._fetcher.prepared, self._occasion, self._fetcher.spans
        attributes = {
            **_identity(self.id, self._purpose, occasion.task, prepared.request.url, prepared.request.name),
            h.REVISION: None if self._purpose == "against" else occasion.revision,
            h.METHOD: prepared.method,
            h.COMPRESSED: prepared.compressed,
            h.REQUEST_COUNT: len(requests),
            h.INTERVAL_RANK: interval_rank(self._sample_count),
            h.PRECISION_PCT: occasion.rules.precision_pct,
            v.CAVEATS: self._caveats or None,
            **{h.THRESHOLD + name: getattr(occasion.rules, name) for name in h.THRESHOLD_FIELDS},
        }
        end_ns = max([self._start_ns, *(span.end_ns for span in requests)])
        name = f"measure {self._purpose}"
        return [*requests, Span(name, occasion.trace_id, self.id, self._start_ns, end_ns, attributes)]

    def check_span(self, baseline_id: str | None, baseline_file: str | None) -> Span:
        """Asks for this measurement to be judged. The verdict itself is left to the views."""
        attributes = {
            v.KIND: "http_check",
            h.MEASUREMENT: self.id,
            h.BASELINE: baseline_id,
            h.BASELINE_FILE: baseline_file,
        }
        return Span("check", self._occasion.trace_id, random_id(), self._start_ns, time.time_ns(), attributes)


def measure(measurements: Sequence[Measurement], rules: Rules) -> None:
    """Sample the URLs in turn, then weigh their bundles."""
    take_samples([measurement.sample for measurement in measurements], rules)
    if not any(measurement.failed for measurement in measurements):
        for measurement in measurements:
            measurement.add_bundle()


def stated_span(task: str, url: str, name: str | None, time_ns: int, figures: Attributes) -> Span:
    """A baseline that a file states. The same file always gives the same span, which counts once."""
    span_id = derived_id(task, url_key(url), name, time_ns, sorted(figures.items()))
    attributes = {**_identity(span_id, "baseline", task, url, name), **figures}
    return Span("measure baseline", derived_id(span_id, digits=32), span_id, time_ns, time_ns, attributes)


def _identity(measurement_id: str, purpose: str, task: str, url: str, name: str | None) -> Attributes:
    return {
        v.KIND: "http_measurement",
        h.MEASUREMENT: measurement_id,
        h.PURPOSE: purpose,
        h.TASK: task,
        h.NAME: name,
        h.URL: shown_url(url),
        h.URL_KEY: url_key(url),
        h.URL_FINGERPRINT: url_fingerprint(url),
    }
