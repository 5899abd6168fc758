"""Each page's baselines and checks: its newest figures, and how its checks went."""

from itertools import groupby

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from spanbench_analyzer.engine.selection import Selection, iso_seconds
from spanbench_analyzer.stats.judge import Verdict


class HttpEntry(Struct):
    """The counts cover the whole period. All else is of the newest baseline or check."""

    url: str
    name: str | None
    method: str | None
    task: str
    timestamp: str
    revision: str | None
    verdict: Verdict | None  # None when the newest is a baseline.
    problem: str | None
    status: int | None
    sample_count: int | None
    ttfb_ms: float | None
    ttfb_p95_ms: float | None
    total_ms: float | None
    total_p95_ms: float | None
    size_bytes: int | None
    bundle_bytes: int | None
    baseline_count: int
    verdict_counts: dict[str, int]
    caveats: list[str]
    service: str | None
    error_pct: float | None
    throughput_rps: float | None
    db_queries: int | None
    outgoing_calls: int | None
    assets_bytes: int | None


class NewestCheck(Struct):
    """Of one service, as a whole. One that broke off measured no route."""

    service: str
    timestamp: str
    revision: str | None
    verdict: Verdict
    problem: str | None


def newest_checks(replay: Replay, selection: Selection) -> list[NewestCheck]:
    if not replay.has_http:
        return []
    rows = replay.narrowed(NO_RUNS).sql(f"""
        FROM service_verdicts WHERE {selection.http_condition}
        QUALIFY row_number() OVER (PARTITION BY service ORDER BY start_ns DESC, report_id) = 1 ORDER BY service
    """)
    return [msgspec.convert(row | {"timestamp": iso_seconds(row["start_ns"])}, NewestCheck) for row in rows]


def measurements_by_page(replay: Replay, selection: Selection) -> list[list[Row]]:
    """Each page's baselines and checks in the period, of every task, oldest first."""
    if not replay.has_http:
        return []
    rows = replay.narrowed(NO_RUNS).sql(f"""
        SELECT measurement_id AS id, verdict, regressed, improved, limits, m.* REPLACE (
            coalesce(v.problem, m.problem) AS problem, coalesce(v.caveats, m.caveats) AS caveats,
            -- A line may be damaged.
            coalesce(m.url, url_key, 'unknown') AS url, coalesce(m.task, 'unknown') AS task
        )
        FROM (FROM measurements WHERE purpose <> 'against' AND {selection.http_condition}) AS m
        LEFT JOIN verdicts AS v USING (measurement_id)
        ORDER BY coalesce(m.name, url_key), m.page_key, m.start_ns, id
    """)
    return [list(own) for _, own in groupby(rows, lambda row: row["page_key"])]


def http_summary(replay: Replay, selection: Selection) -> list[HttpEntry]:
    entries = []
    for rows in measurements_by_page(replay, selection):
        verdicts = [row["verdict"] for row in rows]
        totals = {
            "timestamp": iso_seconds(rows[-1]["start_ns"]),
            "baseline_count": sum(row["purpose"] == "baseline" and not row["error_type"] for row in rows),
            "verdict_counts": {v: verdicts.count(v) for v in ("PASS", "IMPROVEMENT", "REGRESSION", "ERROR")},
        }
        entries.append(msgspec.convert(rows[-1] | totals, HttpEntry))
    return entries
