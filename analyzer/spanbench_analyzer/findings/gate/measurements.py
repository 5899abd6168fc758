"""One side of a page or route, as the views give it from a log of any release."""

from typing import Any

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import NO_RUNS, Replay
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_core.judge import figure_of
from spanbench_core.metrics import HTTP_METRICS, Metric
from spanbench_core.settings.http import THRESHOLDS
from spanbench_core.settings.service import SERVER


class Measurement(Struct):
    """A row of the view `measurements`, which explains each field."""

    measurement_id: str
    timestamp: str
    start_ns: int
    purpose: str
    task: str
    name: str | None
    url: str
    url_key: str
    url_fingerprint: str | None
    revision: str | None
    method: str | None
    compressed: bool | None
    source_file: str | None
    status: int | None
    sample_count: int | None
    ttfb_ms: float | None
    ttfb_low_ms: float | None
    ttfb_high_ms: float | None
    ttfb_p95_ms: float | None
    total_ms: float | None
    total_low_ms: float | None
    total_high_ms: float | None
    total_p95_ms: float | None
    size_bytes: int | None
    bundle_bytes: int | None
    error_type: str | None
    problem: str | None
    thresholds: dict[str, float | None]
    over_ceiling: list[str]
    caveats: list[str]
    service: str | None
    machine: str | None
    machine_speed: int | None
    content_type: str | None
    content_encoding: str | None
    final_path: str | None
    slowest_ms: list[float] | None
    reply_count: int | None
    error_count: int | None
    error_pct: float | None
    first_error: str | None
    concurrency: int | None
    throughput_rps: float | None
    load_p95_ms: float | None
    client_cpu_pct: float | None
    db_queries: int | None
    outgoing_calls: int | None
    assets_bytes: int | None
    acceptances: list[dict[str, Any]]
    route: str | None = None  # The name that `accept` knows it by.
    figures: dict[str, int | float] = {}  # Of every metric that it knows, by name.


class Statement(Struct):
    """How often one request ran it, and what that read."""

    operation: str
    usual: int
    most: int
    caller: str | None
    rows: float | None = None
    blocks: float | None = None
    plan: str | None = None
    access: dict[str, str | None] | None = None  # By table.
    ms: float | None = None


class ReplyDifference(Struct):
    kind: str | None  # A key of `losses.IN_A_REPLY`, or "differs".
    place: str | None  # A JSON path, or a header.


class Sampled(Measurement, kw_only=True):
    """With what judging it takes, which no report holds."""

    trace_id: str
    page_key: str | None
    service_report_id: str | None
    samples: dict[str, list[float]]
    rules: dict[str, float | None]  # All that `Limit.of` reads.
    allowed: dict[str, str]
    has_expect: bool
    expected_status: int | None
    only_base_has: str | None
    skipped_scripts: int | None
    is_gone: bool
    statements: list[Statement]
    reply_differences: list[ReplyDifference] | None  # None where the replies were not compared.
    reply_rule: str | None
    leak_passes: int | None
    own_path: str | None  # That of its URL, in the form of `final_path`.

    @property
    def is_server(self) -> bool:
        return self.service is not None and self.name == SERVER

    def samples_of(self, metric: Metric) -> list[float]:
        return self.samples.get(metric.samples_of or metric.name, [])

    def plain(self) -> Measurement:
        return Measurement(*(getattr(self, name) for name in Measurement.__struct_fields__))


def load_measurements(replay: Replay, condition: str) -> list[Sampled]:
    """Oldest first. The condition is SQL of our own, on `_measurements`."""
    query = (
        f"SELECT * EXCLUDE (timestamp) FROM _measurements WHERE {condition} ORDER BY start_ns, measurement_id"
    )
    found = []
    for row in replay.narrowed(NO_RUNS).sql(query) if replay.has_http else ():
        # A line may be damaged.
        row["url"] = row["url"] or row["url_key"]
        row |= {name: row[name] or "unknown" for name in ("url", "url_key", "task", "purpose")}
        row["thresholds"] = {name: row["rules"].get(name) for name in THRESHOLDS}
        row["samples"] = {
            name: [n for n in own or () if _is_amount(n)] for name, own in row["samples"].items()
        }
        found.append(side := msgspec.convert(row | {"timestamp": iso_seconds(row["start_ns"])}, Sampled))
        figures = {name: figure_of(metric, side.samples_of(metric)) for name, metric in HTTP_METRICS.items()}
        side.figures = {name: figure for name, figure in figures.items() if figure is not None}
    return found


def _is_amount(value: float | None) -> bool:
    return value is not None and 0 <= value <= 10**15
