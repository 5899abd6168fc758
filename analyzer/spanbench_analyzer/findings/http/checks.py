"""Baselines and checks as the views give them. Every report formats these and nothing else."""

import math
from typing import Any

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.metrics import HTTP_METRICS, Metric
from spanbench_analyzer.stats.judge import Verdict
from spanbench_core.vocabulary import http as h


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


class Change(Struct):
    metric: str
    unit: str
    baseline: int | float | None
    current: int | float | None
    delta_pct: float | None
    limit: float | None = None
    hits: int | None = None  # The replies that were slow, or failed.
    accepted: str | None = None  # The reason.

    @property
    def times(self) -> float | None:
        """The larger figure as a multiple of the smaller."""
        low, high = sorted((self.baseline or 0, self.current or 0))
        return high / low if low else None

    @property
    def bound(self) -> str | None:
        """What `up_to` would accept it with. Times and rates vary, so theirs is a ratio with some room."""
        if self.current is None:
            return None
        if self.unit in ("ms", "requests/s"):
            return f'"{math.ceil(self.times * 12.5) / 10:g}x"' if self.times else None
        return str(math.ceil(self.current * {"bytes": 1.02, "%": 1.5}.get(self.unit, 1)))


class Asset(Struct):
    asset: str
    baseline_bytes: int | None  # None for a new one.
    current_bytes: int


class Work(Struct):
    """One thing that the server does for a request. A side's figures are None where it sent no spans."""

    kind: str
    operation: str
    baseline_count: float | None
    current_count: float
    baseline_ms: float | None
    current_ms: float


class Check(Struct):
    report_id: str
    name: str | None
    url: str
    timestamp: str
    verdict: Verdict
    problem: str | None
    regressed: list[str]
    improved: list[str]
    metrics: list[Change]
    grown_assets: list[Asset]
    caveats: list[str]
    baseline_file: str | None
    baseline: Measurement | None
    current: Measurement
    reasons: list[Change]  # Those of `metrics` that regressed.
    accepted: list[Change]  # Those that did so as the settings accept.
    server_work: list[Work]  # What grew most comes first.


def load_measurements(replay: Replay, condition: str, parameters: list[Any]) -> list[Measurement]:
    """Oldest first. The condition is SQL of our own, never a user's."""
    rows = replay.sql(
        f"SELECT * EXCLUDE (timestamp) FROM measurements WHERE {condition} ORDER BY start_ns, measurement_id",
        parameters,
    )
    return [msgspec.convert({**row, "timestamp": iso_seconds(row["start_ns"])}, Measurement) for row in rows]


def load_baseline(replay: Replay, report_id: str) -> Measurement | None:
    found = load_measurements(replay, "measurement_id = ? AND purpose = 'baseline'", [report_id])
    return found[0] if found else None


def load_check(replay: Replay, report_id: str) -> Check | None:
    return next(iter(load_checks(replay, "check_id = ?", [report_id])), None)


def load_checks(replay: Replay, condition: str, parameters: list[Any], in_full: bool = True) -> list[Check]:
    """Oldest first. The condition is on `verdicts`. Unless `in_full`, a PASS lacks its assets and server work."""
    rows = replay.sql(
        f"""SELECT v.* EXCLUDE (timestamp),
            (SELECT list(m) FROM metric_verdicts AS m WHERE m.check_id = v.check_id) AS judged
        FROM verdicts AS v WHERE {condition} ORDER BY start_ns, check_id""",
        parameters,
    )
    ids = [row[side] for row in rows for side in ("measurement_id", "baseline_id")]
    both = load_measurements(replay, "list_contains(?::TEXT[], measurement_id)", [ids])
    by_id = {measurement.measurement_id: measurement for measurement in both}
    return [
        _check(
            replay,
            row,
            by_id[row["measurement_id"]],
            by_id.get(row["baseline_id"]),
            in_full or row["verdict"] != "PASS",
        )
        for row in rows
    ]


def _check(
    replay: Replay, row: Row, current: Measurement, baseline: Measurement | None, in_full: bool
) -> Check:
    judged = {entry["metric"]: entry for entry in row["judged"] or () if row["verdict"] != "ERROR"}

    def change(metric: Metric) -> Change:
        facts = [judged.get(metric.key, {}).get(name) for name in ("delta_pct", "limit", "hits", "accepted")]
        return Change(
            metric.key,
            metric.unit,
            getattr(baseline, metric.name, None),
            getattr(current, metric.name),
            *facts,
        )

    always = ("assets",) if current.assets_bytes is not None else ("ttfb", "total", "size")
    metrics = [
        change(m)
        for m in HTTP_METRICS.values()
        if m.key in always
        or (getattr(current, m.name) is not None and (m.key in judged or m.key == "bundle"))
    ]
    return Check(
        report_id=row["check_id"],
        name=current.name,
        url=current.url,
        timestamp=current.timestamp,
        verdict=row["verdict"],
        problem=row["problem"],
        regressed=row["regressed"],
        improved=row["improved"],
        metrics=metrics,
        grown_assets=_grown_assets(replay, baseline, current) if baseline and in_full else [],
        caveats=row["caveats"],
        baseline_file=row["baseline_file"],
        baseline=baseline,
        current=current,
        reasons=[change for change in metrics if change.metric in row["regressed"]],
        accepted=[change for change in metrics if change.accepted],
        server_work=_server_work(replay, baseline, current) if in_full else [],
    )


def _grown_assets(replay: Replay, baseline: Measurement, current: Measurement) -> list[Asset]:
    # A baseline read from a file has a total and no assets, so all would look new.
    if baseline.source_file or not all(m.bundle_bytes or m.assets_bytes for m in (baseline, current)):
        return []
    rows = replay.sql(
        """
        WITH sizes AS (
            SELECT measurement_id, asset, size_bytes FROM http_samples WHERE role = 'asset'
            UNION ALL
            SELECT measurement_id, unnest(map_keys(asset_sizes)), unnest(map_values(asset_sizes)) FROM _measurements
        )
        SELECT
            asset,
            sum(size_bytes) FILTER (measurement_id = $1) AS baseline_bytes,
            sum(size_bytes) FILTER (measurement_id = $2) AS current_bytes
        FROM sizes
        WHERE measurement_id IN ($1, $2)
        GROUP BY asset
        HAVING current_bytes > coalesce(baseline_bytes, 0)
        ORDER BY current_bytes - coalesce(baseline_bytes, 0) DESC, asset
        """,
        [baseline.measurement_id, current.measurement_id],
    )
    return msgspec.convert(rows, list[Asset])


def _server_work(replay: Replay, baseline: Measurement | None, current: Measurement) -> list[Work]:
    if current.db_queries is None:
        return []
    rows = replay.sql(
        """
        SELECT
            kind,
            operation,
            coalesce(max(per_request) FILTER (measurement_id = $1), $3) AS baseline_count,
            coalesce(max(per_request) FILTER (measurement_id = $2), 0) AS current_count,
            coalesce(max(self_ms) FILTER (measurement_id = $1), $3) AS baseline_ms,
            coalesce(max(self_ms) FILTER (measurement_id = $2), 0) AS current_ms
        FROM server_work
        WHERE measurement_id IN ($1, $2)
        GROUP BY kind, operation
        ORDER BY current_ms - coalesce(baseline_ms, 0) DESC, kind, operation
        """,
        [
            baseline and baseline.measurement_id,
            current.measurement_id,
            0.0 if baseline and baseline.db_queries is not None and not baseline.source_file else None,
        ],
    )
    return msgspec.convert(rows, list[Work])


def cause_of(check: Check, change: Change) -> Work | None:
    """The operation that accounts for at least half of a rise in a count or a median."""
    kind = {"db_queries": "db", "outgoing_calls": "call"}.get(change.metric)
    rises = [
        ((work.current_count - work.baseline_count) if kind else (work.current_ms - work.baseline_ms), work)
        for work in check.server_work
        if work.baseline_count is not None and work.baseline_ms is not None and kind in (None, work.kind)
    ]
    rise, work = max(rises, key=lambda pair: pair[0], default=(0, None))
    return work if 0 < (change.current or 0) - (change.baseline or 0) <= 2 * rise else None


def evidence(replay: Replay, ids: list[str]) -> str:
    """A digest of every span of these measurements, and of a service's own span."""
    query = f"""SELECT bit_xor(digest) AS digest FROM spans
        WHERE list_contains(?, if(kind = 'http_service', span_id, attributes['{h.MEASUREMENT}']))"""
    return f"{replay.sql(query, [ids])[0]['digest']:016x}"
