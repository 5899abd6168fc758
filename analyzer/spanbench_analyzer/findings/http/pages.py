"""The HTTP part of the summary: for each URL or name, its newest figures and how its checks went."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.findings.http.checks import Verdict, iso_time
from spanbench_analyzer.render.formats.document import UNKNOWN, Block, Bullets, Heading, Table, number

_QUERY = """
WITH results AS (
    SELECT m.*, verdict, coalesce(v.problem, m.problem) AS trouble, coalesce(v.caveats, m.caveats) AS doubts
    FROM measurements AS m
    LEFT JOIN verdicts AS v USING (measurement_id)
    WHERE purpose <> 'against' AND m.start_ns >= $1 AND m.start_ns < $2
)
SELECT
    coalesce(url, url_key, 'unknown') AS url, coalesce(task, 'unknown') AS task,  -- A line may be damaged.
    name, start_ns, revision, verdict, trouble AS problem, status, sample_count,
    ttfb_ms, ttfb_p95_ms, total_ms, total_p95_ms, size_bytes, bundle_bytes, doubts AS caveats,
    count(*) FILTER (purpose = 'baseline' AND error_type IS NULL) OVER page AS baseline_count,
    {
        'PASS': count(*) FILTER (verdict = 'PASS') OVER page,
        'IMPROVEMENT': count(*) FILTER (verdict = 'IMPROVEMENT') OVER page,
        'REGRESSION': count(*) FILTER (verdict = 'REGRESSION') OVER page,
        'ERROR': count(*) FILTER (verdict = 'ERROR') OVER page
    } AS verdict_counts
FROM results
WINDOW page AS (PARTITION BY name, CASE WHEN name IS NULL THEN url_key END)
QUALIFY row_number() OVER (page ORDER BY start_ns DESC, measurement_id) = 1
ORDER BY coalesce(name, url_key), name
"""


class HttpEntry(Struct):
    """The counts cover the whole period. All else is of the newest baseline or check."""

    url: str
    name: str | None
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


def http_summary(replay: Replay, since_ns: int | None = None, until_ns: int | None = None) -> list[HttpEntry]:
    """Over what began at or after `since_ns` and before `until_ns`."""
    if not replay.has_http:
        return []
    rows = replay.of_http().sql(_QUERY, [since_ns or 0, 2**62 if until_ns is None else until_ns])
    return [msgspec.convert({**row, "timestamp": iso_time(row["start_ns"])}, HttpEntry) for row in rows]


def http_blocks(entries: Sequence[HttpEntry]) -> list[Block]:
    if not entries:
        return []
    columns = ["Page", "Newest", "TTFB ms", "Total ms", "Bytes", "Checks", "Regressions", "Errors"]
    rows = [
        [
            entry.name or entry.url,
            entry.verdict or (UNKNOWN if entry.problem else "baseline"),
            *map(
                number, (entry.ttfb_ms, entry.total_ms, entry.size_bytes, sum(entry.verdict_counts.values()))
            ),
            *(number(entry.verdict_counts[verdict]) for verdict in ("REGRESSION", "ERROR")),
        ]
        for entry in entries
    ]
    notes = [
        f"{entry.name or entry.url}: {note}"
        for entry in entries
        for note in (entry.problem and f"{entry.problem}.", *entry.caveats)
        if note
    ]
    return [Heading("HTTP"), Table(columns, rows, "llrrrrrr"), *([Bullets(notes)] if notes else [])]
