"""A measurement of one URL: its requests, and the spans that say what they were made for."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from spanbench_collector.log.spans import Attributes, Span, derived_id, random_id
from spanbench_core import vocabulary as v
from spanbench_core.settings.http import THRESHOLDS
from spanbench_core.statistics import interval_rank
from spanbench_core.vocabulary import http as h
from .bundle import fetch_bundle
from .fetch import Fetcher, Reply
from .machine import machine, speed
from .request import Prepared
from .sampler import Sampler, SamplingConditions, take_samples
from .urls import shown_url, url_fingerprint, url_key

_TIMES = {"ttfb_ms": h.TTFB_MS, "total_ms": h.TOTAL_MS}
_UNTIMED = ("traced", "metered")  # We slow these ourselves, so their timeouts end no measurement.


class Probe:
    """One side's measurement of a page or route. Those of one command share a trace."""

    def __init__(
        self,
        prepared: Prepared,
        conditions: SamplingConditions,
        purpose: str,
        task: str,
        revision: str | None,
        trace_id: str,
    ) -> None:
        self.fetcher = Fetcher(prepared, conditions.rules.timeout_s, trace_id, not conditions.is_route)
        self.template = prepared
        self.id, self.conditions = self.fetcher.measurement_id, conditions
        self.samples: dict[str, list[float]] = defaultdict(list)  # By metric, for the judge.
        self.facts: Attributes = {}  # For its span.
        self.excerpt = ""  # Of the first reply that was refused.
        self.status: int | None = None  # Of the first sample, which the others must share.
        self.has_ended = False  # By a failure.
        self._purpose, self._task, self._revision = purpose, task, revision
        self._start_ns = time.time_ns()

    @property
    def sample_count(self) -> int:
        return len(self.samples["total_ms"])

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
        return failed[-1].attributes[h.PROBLEM] if failed else self.last_facts().get(h.PROBLEM)

    def record(self, metric: str, value: float) -> None:
        """Log a sample that no request's span holds."""
        self.samples[metric].append(value)
        self.facts[h.SAMPLES + metric] = self.samples[metric]

    def record_breakdown(self, kind: str, parts: Mapping[str, float]) -> None:
        self.facts[h.BREAKDOWN + kind] = json.dumps(parts)

    def fetch(self, role: str, keep: bool = False) -> Reply:
        reply = self.fetcher.fetch(role, keep=keep)
        self.has_ended |= role not in _UNTIMED and reply.span.attributes.get(h.ERROR_TYPE) == "timeout"
        return reply

    def last_facts(self) -> Attributes:
        return {}

    def sample(self, is_warmup: bool) -> bool:
        """Any failure ends the sampling of a page. A route's failures are counted, unless one is a timeout."""
        reply = self.fetch("warmup" if is_warmup else "sample")
        if not reply.failed and not is_warmup:
            self.status = self.status or reply.status
            if reply.status != self.status:
                reply.fail("status", f"the status changed from {self.status} to {reply.status}")
        if reply.failed:
            self.excerpt = self.excerpt or reply.excerpt
            self.has_ended |= not self.conditions.is_route
        if not is_warmup:
            self.samples["error_pct"].append(reply.failed)
            for metric, name in _TIMES.items() if not reply.failed else ():
                self.samples[metric].append(reply.span.attributes[name])
        return not self.has_ended

    def spans(self) -> list[Span]:
        prepared, conditions, requests = self.template, self.conditions, self.fetcher.spans
        attributes = {
            **_identity(self.id, self._purpose, self._task, prepared.request.url, prepared.request.name),
            h.REVISION: self._revision,
            h.METHOD: prepared.method,
            h.COMPRESSED: prepared.compressed,
            h.REQUEST_COUNT: len(requests),
            h.INTERVAL_RANK: interval_rank(self.sample_count),
            h.PRECISION_PCT: None if conditions.is_route else conditions.rules.precision_pct,
            h.CHANCE: conditions.chance,
            **{h.THRESHOLD + name: getattr(conditions.rules, name) for name in THRESHOLDS},
            **self.facts,
            **self.last_facts(),
        }
        end_ns = max([self._start_ns, *(span.end_ns for span in requests)])
        name = f"measure {self._purpose}"
        return [*requests, Span(name, self.fetcher.trace_id, self.id, self._start_ns, end_ns, attributes)]

    def check_span(self, baseline_id: str | None, baseline_file: str | None) -> Span:
        """Asks for this measurement to be judged. The verdict itself is left to replay."""
        attributes = {
            v.KIND: "http_check",
            h.MEASUREMENT: self.id,
            h.BASELINE: baseline_id,
            h.BASELINE_FILE: baseline_file,
        }
        return Span("check", self.fetcher.trace_id, random_id(), self._start_ns, time.time_ns(), attributes)


def measure(
    *steps: Sequence[Probe], turns: Sequence[Sampler] = (), conditions: SamplingConditions | None = None
) -> None:
    """Sample the sides in turn, then weigh their bundles. Each step has a probe a side, the one to be judged last."""
    probes = [probe for step in steps for probe in step]
    conditions = conditions or probes[-1].conditions
    is_lone = not (conditions.is_route and steps[0][1:])  # Two sides that run together have one machine.
    speed_before = speed() if is_lone else None
    take_samples(steps[0], conditions, turns=turns, steps=[(step, step[-1].conditions) for step in steps])
    # The better reading, since a core that wakes from idle is slow at first.
    facts = {h.MACHINE: machine(), h.MACHINE_SPEED: speed_before and round(max(speed_before, speed()))}
    has_ended = any(probe.has_ended for probe in probes)
    for probe in probes:
        probe.facts |= facts
        if probe.fetcher.prepared.request.bundle and probe.is_usable and not has_ended:
            probe.facts |= fetch_bundle(probe.fetcher, conditions.rules.asset_hosts)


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
