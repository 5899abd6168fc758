"""Baselines and checks as the views give them. Every report formats these and nothing else."""

from typing import Any

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.metrics import HTTP_METRICS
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


class Change(Struct):
    metric: str
    unit: str
    baseline: int | float | None
    current: int | float | None
    delta_pct: float | None


class Asset(Struct):
    asset: str
    baseline_bytes: int | None  # None for a new one.
    current_bytes: int


class Check(Struct):
    report_id: str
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
    rows = replay.sql("SELECT * EXCLUDE (timestamp) FROM verdicts WHERE check_id = ?", [report_id])
    if not rows:
        return None
    row = rows[0]
    both = load_measurements(replay, "measurement_id IN (?, ?)", [row["measurement_id"], row["baseline_id"]])
    by_id = {measurement.measurement_id: measurement for measurement in both}
    current, baseline = by_id[row["measurement_id"]], by_id.get(row["baseline_id"])
    metrics = [
        Change(m.key, m.unit, row[f"baseline_{m.name}"], row[f"current_{m.name}"], row[f"{m.key}_delta_pct"])
        for m in HTTP_METRICS.values()
        if m.key != "bundle" or current.bundle_bytes is not None
    ]
    return Check(
        report_id=report_id,
        url=current.url,
        timestamp=current.timestamp,
        verdict=row["verdict"],
        problem=row["problem"],
        regressed=row["regressed"],
        improved=row["improved"],
        metrics=metrics,
        grown_assets=_grown_assets(replay, baseline, current) if baseline else [],
        caveats=row["caveats"],
        baseline_file=row["baseline_file"],
        baseline=baseline,
        current=current,
    )


def _grown_assets(replay: Replay, baseline: Measurement, current: Measurement) -> list[Asset]:
    # A baseline read from a file has a total and no assets, so all would look new.
    if baseline.bundle_bytes is None or current.bundle_bytes is None or baseline.source_file:
        return []
    rows = replay.sql(
        """
        SELECT
            asset,
            sum(size_bytes) FILTER (measurement_id = $1) AS baseline_bytes,
            sum(size_bytes) FILTER (measurement_id = $2) AS current_bytes
        FROM http_samples
        WHERE role = 'asset' AND measurement_id IN ($1, $2)
        GROUP BY asset
        HAVING current_bytes > coalesce(baseline_bytes, 0)
        ORDER BY current_bytes - coalesce(baseline_bytes, 0) DESC, asset
        """,
        [baseline.measurement_id, current.measurement_id],
    )
    return msgspec.convert(rows, list[Asset])


def evidence(replay: Replay, result: Check | Measurement) -> str:
    """A digest of every span that a baseline or check rests on."""
    measurements = [result.current, result.baseline] if isinstance(result, Check) else [result]
    ids = [measurement.measurement_id for measurement in measurements if measurement]
    query = (
        f"SELECT bit_xor(digest) AS digest FROM spans WHERE list_contains(?, attributes['{h.MEASUREMENT}'])"
    )
    return f"{replay.sql(query, [ids])[0]['digest']:016x}"
