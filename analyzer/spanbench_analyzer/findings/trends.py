"""The history of each page, and of each scenario in each mode: its drift, and where it changed."""

from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile
from statistics import median
from typing import Literal

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import Selection, iso_seconds
from spanbench_analyzer.metrics import HTTP_METRICS, RUN_METRICS, Metric
from spanbench_analyzer.notes import Note, joined
from spanbench_analyzer.stats.change_points import change_points
from spanbench_analyzer.stats.judge import Limit, change_pct, judge
from spanbench_core.settings import CompareSettings
from spanbench_core.settings.http import Rules
from .http.pages import measurements_by_page
from .runs.cells import OWN_RUNS, run_table, tidy

MAX_SEARCHED = 500  # The search takes quadratic time on a flat history.

_MIN_CHANGE = 1.05
_END_RUNS = 5  # At each end of a lone revision.
_REVISION_RUNS = 20  # More than an experiment has. A label that lasts for months may drift within itself.

Drift = Literal["DRIFT", "IMPROVEMENT", "STEADY"]
_DRIFTS: dict[str, Drift] = {"REGRESSION": "DRIFT", "IMPROVEMENT": "IMPROVEMENT", "PASS": "STEADY"}


class Point(Struct):
    id: str  # Of the run or the measurement.
    timestamp: str
    revision: str | None
    value: float


class ChangePoint(Struct):
    index: int  # Of the first point at the new level.
    timestamp: str
    revision: str | None
    previous_revision: str | None
    before: float  # The medians of the two levels.
    after: float
    change_pct: float | None


class Trend(Struct):
    metric: str
    first: float
    first_timestamp: str
    newest: float
    drift_pct: float | None  # None with nothing to compare, or from 0.
    verdict: Drift | None
    changes: list[ChangePoint]
    points: list[Point]
    note: Note | None = None  # The judge's doubt, as in a comparison.


class PageHistory(Struct):
    url: str
    name: str | None
    method: str | None
    trends: list[Trend]
    caveats: list[Note]
    service: str | None = None


class ScenarioHistory(Struct):
    scenario_id: str
    mode: str
    trends: list[Trend]
    caveats: list[Note]


class Trends(Struct):
    schema_version: int
    type: str
    since: str | None
    until: str | None
    skipped_lines: int
    http: list[PageHistory]
    scenarios: list[ScenarioHistory]


def build_trends(
    replay: Replay, selection: Selection, limits: CompareSettings, words: Sequence[str] = ()
) -> Trends:
    """`words` keeps the histories whose URL, name, scenario id or mode holds every one of them."""

    def is_wanted(*names: str | None) -> bool:
        return all(any(word.casefold() in (name or "").casefold() for name in names) for word in words)

    measured = measurements_by_page(replay, selection)
    pages = [page_history(rows) for rows in measured if is_wanted(rows[-1]["url"], rows[-1]["name"])]
    # A run without a time has no place in a history, but is counted in every period's caveats.
    runs = replay.narrowed(f"started_at IS NULL OR ({selection.condition(replay.baseline_mode)})")
    histories = _scenario_histories(runs, limits) if runs.sql("SELECT 1 FROM runs LIMIT 1") else []
    scenarios = [history for history in histories if is_wanted(history.scenario_id, history.mode)]
    return Trends(1, "trends", selection.since, selection.until, replay.skipped_lines, pages, scenarios)


def page_history(rows: list[Row]) -> PageHistory:
    """Drift is the newest measurement against the first baseline, by the newest one's thresholds."""
    # curl prints a time to first byte of 0 when nothing answered.
    answered = [row for row in rows if row["error_type"] is None and (row["ttfb_ms"] or row["assets_bytes"])]
    models = [row for row in answered if row["purpose"] == "baseline"] or answered
    alike = [row for row in answered if _is_alike(row, models[-1])]
    caveats = []
    if failed := len(rows) - len(answered):
        caveats.append(Note("failed_measurements", count=failed, is_newest=rows[-1] not in answered[-1:]))
    if unlike := len(answered) - len(alike):
        caveats.append(Note("unlike_measurements", count=unlike))
    if alike and models[-1]["purpose"] != "baseline":
        caveats.append(Note("no_baseline"))
    trends = []
    for metric in HTTP_METRICS.values():
        # A throughput belongs to its number of users.
        same = [
            row
            for row in alike
            if metric.key != "throughput" or row["concurrency"] == alike[-1]["concurrency"]
        ]
        known = [{**row, "value": row[metric.name]} for row in same if row[metric.name] is not None]
        if known and metric.has_trend:
            first = next((row for row in known if row["purpose"] == "baseline"), known[0])
            logged = {key: n for row in known for key, n in row["thresholds"].items() if n is not None}
            trends.append(_trend(metric, known, [first], known[-1:], Limit.of(metric, Rules(**logged))))
    caveats += _search_caveats(trends)
    return PageHistory(
        rows[-1]["url"], rows[-1]["name"], rows[-1]["method"], trends, caveats, rows[-1]["service"]
    )


def _is_alike(row: Row, model: Row) -> bool:
    """A baseline file does not state all of these."""
    pairs = ((row[name], model[name]) for name in ("status", "method", "compressed"))
    return all(own is None or other is None or own == other for own, other in pairs)


def _scenario_histories(replay: Replay, limits: CompareSettings) -> list[ScenarioHistory]:
    """Drift is the newest revision's runs against the first one's, by the patch gate's thresholds."""
    import polars as pl

    ok, dated = pl.col("is_ok"), pl.col("start_ns").is_not_null()
    series = [
        pl.struct("start_ns", "revision", id="run_id", value=name).filter(ok & dated).alias(name)
        for name in RUN_METRICS
    ]
    table = run_table(replay, OWN_RUNS).group_by("scenario_id", "mode")
    gathered = table.agg(*series, failed_points=(~ok).sum(), undated_points=(ok & ~dated).sum())
    histories = []
    for cell in gathered.sort("scenario_id", "mode").iter_rows(named=True):
        caveats = [Note(code, count=cell[code]) for code in ("failed_points", "undated_points") if cell[code]]
        trends = []
        for name, metric in RUN_METRICS.items():
            rows = cell[name]
            if not (known := [row for row in rows if row["value"] is not None]):
                continue
            if part := len(rows) - len(known):
                counts = {"part": part, "whole": len(rows), "is_newest": rows[-1] is not known[-1]}
                caveats.append(Note("unknown_points", metric=name, **counts))
            # The history of a metric begins with the first revision that knows it, and with a run that does.
            rows = list(dropwhile(lambda row: row["revision"] != known[0]["revision"], rows))
            start = _leading(rows) if known[0] in _leading(rows) else _leading(known)
            trends.append(_trend(metric, known, start, _leading(rows[::-1]), Limit.of(metric, limits)))
        caveats += _search_caveats(trends)
        histories.append(ScenarioHistory(cell["scenario_id"], cell["mode"], trends, caveats))
    return histories


def _leading(rows: list[Row]) -> list[Row]:
    """The runs of the first revision. A lone revision needs six to have two ends."""
    same = list(takewhile(lambda row: row["revision"] == rows[0]["revision"], rows))
    if len(same) < len(rows):
        return same[:_REVISION_RUNS]
    return rows[: min(_END_RUNS, len(rows) // 2)] if len(rows) > _END_RUNS else rows


def _trend(metric: Metric, known: list[Row], start: list[Row], end: list[Row], limit: Limit) -> Trend:
    points = [Point(r["id"], iso_seconds(r["start_ns"]), r["revision"], tidy(r["value"]) or 0) for r in known]
    early, late = ([row["value"] for row in side] for side in (start, end))
    verdict, was, became, notes = judge(metric, early, late, limit)
    first, newest = tidy(was) or 0, points[-1].value if became is None else tidy(became) or 0
    changes = _changes(points, Limit(_MIN_CHANGE, limit.floor))
    trend = Trend(metric.name, first, iso_seconds(start[0]["start_ns"]), newest, None, None, changes, points)
    if end[0] not in start:
        trend.drift_pct, trend.verdict = change_pct(was, became), _DRIFTS.get(verdict)
        trend.note = joined(notes)
    return trend


def _changes(points: list[Point], least: Limit) -> list[ChangePoint]:
    skipped, searched = max(0, len(points) - MAX_SEARCHED), points[-MAX_SEARCHED:]
    values = [point.value for point in searched]
    new_revisions = [i for i, (a, b) in enumerate(pairwise(searched), 1) if a.revision != b.revision]
    cuts = change_points(values, new_revisions)
    levels = [tidy(median(values[start:end])) or 0 for start, end in pairwise([0, *cuts, len(values)])]
    changes = []
    for cut, (before, after) in zip(cuts, pairwise(levels), strict=True):
        if least.separates(*sorted((before, after))):
            place = skipped + cut, searched[cut].timestamp, searched[cut].revision, searched[cut - 1].revision
            changes.append(ChangePoint(*place, before, after, change_pct(before, after)))
    return changes


def _search_caveats(trends: list[Trend]) -> list[Note]:
    is_cut = any(len(trend.points) > MAX_SEARCHED for trend in trends)
    return [Note("search_cut", count=MAX_SEARCHED)] if is_cut else []
