"""A measurement of one URL: its requests, and the spans that say what they were made for."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from spanbench_collector.log.spans import Attributes, Span, derived_id, random_id
from spanbench_core import vocabulary as v
from spanbench_core.settings.http import Rules
from spanbench_core.vocabulary import http as h
from .bundle import fetch_bundle
from .fetch import Fetcher
from .machine import machine, speed
from .request import Prepared
from .sampler import Plan, Reference, Timings, interval_rank, take_samples
from .urls import shown_url, url_fingerprint, url_key


@dataclass(frozen=True)
class Occasion:
    """The circumstances of a measurement. Those of one command share a trace."""

    task: str
    revision: str | None
    rules: Rules
    trace_id: str
    plan: Plan


@dataclass(frozen=True)
class Stored:
    """What a stored baseline tells the sampling."""

    reference: Reference | None
    throughput_rps: float | None
    has_bundle: bool


class Measurement:
    def __init__(self, prepared: Prepared, purpose: str, occasion: Occasion) -> None:
        self.fetcher = Fetcher(
            prepared, occasion.rules.timeout_s, occasion.trace_id, not occasion.plan.is_route
        )
        self.id = self.fetcher.measurement_id
        self.occasion = occasion
        self.facts: Attributes = {}  # For its span.
        self.excerpt = ""  # Of the first reply that was refused.
        self.status: int | None = None  # Of the first sample, which the others must share.
        self.sample_count = 0
        self.has_ended = False  # By a failure.
        self._purpose = purpose
        self._start_ns = time.time_ns()

    @property
    def is_usable(self) -> bool:
        return self.sample_count > 0 and not self.has_ended

    @property
    def problem(self) -> str | None:
        """Why it could not serve as a baseline."""
        spans = self.fetcher.spans
        failed = [
            s
            for s in spans
            if s.is_error and (not self.is_usable or s.attributes[h.ROLE] in ("page", "asset"))
        ]
        return failed[-1].attributes[h.PROBLEM] if failed else None

    def sample(self, is_warmup: bool) -> Timings | None:
        """Any failure ends the sampling of a page. A route's failures are counted, unless one is a timeout."""
        reply = self.fetcher.fetch("warmup" if is_warmup else "sample")
        if not reply.failed and not is_warmup:
            self.status = self.status or reply.status
            if reply.status != self.status:
                reply.fail("status", f"the status changed from {self.status} to {reply.status}")
        if reply.failed:
            self.excerpt = self.excerpt or reply.excerpt
            self.has_ended = (
                not self.occasion.plan.is_route or reply.span.attributes[h.ERROR_TYPE] == "timeout"
            )
            return None if self.has_ended else ()
        self.sample_count += not is_warmup
        return reply.span.attributes[h.TTFB_MS], reply.span.attributes[h.TOTAL_MS]

    def spans(self) -> list[Span]:
        prepared, occasion, requests = self.fetcher.prepared, self.occasion, self.fetcher.spans
        attributes = {
            **_identity(self.id, self._purpose, occasion.task, prepared.request.url, prepared.request.name),
            h.REVISION: occasion.revision,
            h.METHOD: prepared.method,
            h.COMPRESSED: prepared.compressed,
            h.REQUEST_COUNT: len(requests),
            h.INTERVAL_RANK: interval_rank(self.sample_count),
            h.PRECISION_PCT: None if occasion.plan.is_route else occasion.rules.precision_pct,
            h.CHANCE: occasion.plan.chance,
            **{h.THRESHOLD + name: getattr(occasion.rules, name) for name in h.THRESHOLD_FIELDS},
            **self.facts,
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
        return Span("check", self.occasion.trace_id, random_id(), self._start_ns, time.time_ns(), attributes)


def measure(measurements: Sequence[Measurement]) -> None:
    """Sample the URLs in turn, then weigh their bundles. The one to be judged comes last."""
    occasion, speed_before = measurements[-1].occasion, speed()
    take_samples([measurement.sample for measurement in measurements], occasion.rules, occasion.plan)
    # The better reading, since a core that wakes from idle is slow at first.
    conditions = {h.MACHINE: machine(), h.MACHINE_SPEED: round(max(speed_before, speed()))}
    has_ended = any(measurement.has_ended for measurement in measurements)
    for measurement in measurements:
        measurement.facts |= conditions
        if measurement.fetcher.prepared.request.bundle and measurement.is_usable and not has_ended:
            measurement.facts |= fetch_bundle(measurement.fetcher, occasion.rules.asset_hosts)


def stated_span(task: str, url: str, name: str | None, time_ns: int, figures: Attributes) -> Span:
    """A baseline that a file states. The same file always gives the same span, which counts once."""
    is_folder = h.STATED + "assets_bytes" in figures
    address = "localhost" if is_folder else url
    span_id = derived_id(task, url_key(address), name, time_ns, sorted(figures.items()))
    attributes = {**_identity(span_id, "baseline", task, address, name), **figures}
    attributes |= folder_identity(url) if is_folder else {}
    return Span("measure baseline", derived_id(span_id, digits=32), span_id, time_ns, time_ns, attributes)


def folder_identity(folder: str) -> Attributes:
    """What a measurement of assets has in the place of a URL."""
    return {h.URL: folder, h.URL_KEY: folder, h.METHOD: None, h.URL_FINGERPRINT: None}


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
