"""Pages and routes at two revisions, or in two periods. The gate's own views judge them."""

from collections.abc import Sequence

from msgspec import Struct

from spanbench_analyzer.engine.database import literal
from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from spanbench_analyzer.stats.judge import Verdict
from .checks import Change, load_checks
from .service import worst_first


class PageChange(Struct):
    url: str
    name: str | None
    method: str | None
    service: str | None
    verdict: Verdict
    problem: str | None
    regressed: list[str]
    improved: list[str]
    metrics: list[Change]
    caveats: list[str]


def measured(replay: Replay, condition: str) -> list[Row]:
    """Oldest first, each with the measurement that it was sampled in turn with. The condition is on `measurements`."""
    if not replay.has_http:
        return []
    return replay.narrowed(NO_RUNS).sql(f"""
        SELECT measurement_id, page_key, url, name, method, service, revision, error_type, trace_id, baseline_id
        FROM (FROM measurements WHERE page_key IS NOT NULL AND url IS NOT NULL AND {condition})
        JOIN (SELECT measurement_id, trace_id FROM _measurements) USING (measurement_id)
        LEFT JOIN _pairs USING (measurement_id)
        ORDER BY start_ns, measurement_id
    """)


def pairs_of(before: Sequence[Row], after: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Each page's newest measurement, and its own baseline if that is among `before`; else the newest that worked."""
    by_id = {row["measurement_id"]: row for row in before}
    newest = {row["page_key"]: row for row in sorted(before, key=lambda row: row["error_type"] is None)}
    return [
        (by_id.get(row["baseline_id"], newest[key]), row)
        for key, row in {row["page_key"]: row for row in after}.items()
        if key in newest
    ]


def page_changes(replay: Replay, pairs: list[tuple[Row, Row]]) -> list[PageChange]:
    """The worst first."""
    if not pairs:
        return []
    rows = ", ".join(
        f"({literal(now['measurement_id'])}, {literal(base['measurement_id'])})" for base, now in pairs
    )
    select = f"""SELECT measurement_id AS check_id, *, NULL::TEXT AS baseline_file
        FROM (VALUES {rows}) AS pairs(measurement_id, baseline_id)"""
    return [
        PageChange(
            c.url,
            c.name,
            c.current.method,
            c.current.service,
            c.verdict,
            c.problem,
            c.regressed,
            c.improved,
            c.metrics,
            c.caveats,
        )
        for c in worst_first(load_checks(replay.replacing({"_pairs": select}), "true", []))
    ]
