"""The history of each page, and of each scenario in each mode: its drift, and where it changed."""

from collections.abc import Sequence
from itertools import dropwhile, pairwise, takewhile
from statistics import median
from typing import Literal

from msgspec import Struct, structs

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import Selection, iso_seconds
from spanbench_analyzer.stats.change_points import change_points
from spanbench_core.judge import Limit, Samples, Verdict, change_pct, judge
from spanbench_core.metrics import HTTP_METRICS, RUN_METRICS, Metric
from spanbench_core.notes import Note, joined
from spanbench_core.settings.check import CompareSettings
from spanbench_core.settings.http import Rules
from .gate.measurements import Sampled
from .gate.pages import History, NewestCheck, newest_checks, page_histories
from .runs.cells import run_table, tidy

MAX_SEARCHED = 500  # The search takes quadratic time on a flat history.

_MIN_CHANGE = 1.05
_END_RUNS = 5  # At each end of a lone revision.
_REVISION_RUNS = 20  # More than an experiment has. A label that lasts for months may drift within itself.

_Ends = tuple[Samples, Samples]  # Of a history: its start and its newest.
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
    verdict: Verdict | None = None  # Of its newest measurement, if that is a check.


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
    checks: list[NewestCheck]


def build_trends(
    replay: Replay, selection: Selection, limits: CompareSettings, words: Sequence[str] = ()
) -> Trends:
    """`words` keeps the histories whose URL, name, scenario id or mode holds every one of them."""

    def is_wanted(*names: str | None) -> bool:
        return all(any(word.casefold() in (name or "").casefold() for name in names) for word in words)

    measured = page_histories(replay, selection, only_newest=True)
    pages = [page_history(own) for own in measured if is_wanted(own[-1][0].url, own[-1][0].name)]
    # A run without a time has no place in a history, but is counted in every period's caveats.
    runs = replay.narrowed(f"started_at IS NULL OR ({selection.condition(replay.baseline_mode)})")
    histories = _scenario_histories(runs, limits) if runs.sql("SELECT 1 FROM runs LIMIT 1") else []
    scenarios = [history for history in histories if is_wanted(history.scenario_id, history.mode)]
    checks = [check for check in newest_checks(replay, selection) if is_wanted(check.service)]
    period = selection.since, selection.until
    return Trends(1, "trends", *period, replay.skipped_lines, pages, scenarios, checks)


def page_history(history: History) -> PageHistory:
    """Drift is the newest measurement against the first baseline, by the newest one's ratios."""
    sides, (last, case) = [side for side, _ in history], history[-1]
    # curl prints a time to first byte of 0 when nothing answered.
    answered = [
        side
        for side in sides
        if side.error_type is None and (side.ttfb_ms or side.assets_bytes or side.is_server)
    ]
    models = [side for side in answered if side.purpose == "baseline"] or answered
    alike = [side for side in answered if _is_alike(side, models[-1])]
    caveats, trends = [], []
    if failed := len(sides) - len(answered):
        caveats.append(Note("failed_measurements", count=failed, is_newest=last not in answered[-1:]))
    if unlike := len(answered) - len(alike):
        caveats.append(Note("unlike_measurements", count=unlike))
    has_own_base = case and case.baseline and case.baseline.purpose == "against"
    if alike and models[-1].purpose != "baseline" and not has_own_base:
        caveats.append(Note("no_baseline"))
    logged = {name: value for side in alike for name, value in side.rules.items() if value is not None}
    for name, metric in HTTP_METRICS.items():
        known = [side for side in alike if name in side.figures and not metric.needs_both]
        if metric.key == "throughput":  # It belongs to its number of users.
            known = [side for side in known if side.concurrency == alike[-1].concurrency]
        limit = Limit.of(metric, structs.asdict(Rules()) | logged)
        if limit and known and (metric.test != "share" or any(side.figures[name] for side in known)):
            first = next((side for side in known if side.purpose == "baseline"), known[0])
            points = [_point(s.measurement_id, s.start_ns, s.revision, s.figures[name]) for s in known]
            ends = first.samples_of(metric), known[-1].samples_of(metric)
            limit = limit._replace(ceiling=None)
            trends.append(_trend(metric, points, first.start_ns, ends, limit, first is known[-1]))
    caveats += _search_caveats(trends)
    verdict = case.verdict if case else None
    return PageHistory(last.url, last.name, last.method, trends, caveats, last.service, verdict)


def _point(own_id: str, start_ns: int, revision: str | None, value: float) -> Point:
    return Point(own_id, iso_seconds(start_ns), revision, tidy(value) or 0)


def _is_alike(side: Sampled, model: Sampled) -> bool:
    """A baseline file does not state all of these."""
    pairs = ((getattr(side, name), getattr(model, name)) for name in ("status", "method", "compressed"))
    return all(own is None or other is None or own == other for own, other in pairs)


def _scenario_histories(replay: Replay, limits: CompareSettings) -> list[ScenarioHistory]:
    """Drift is the newest revision's runs against the first one's, by the patch gate's thresholds."""
    import polars as pl

    ok, dated = pl.col("is_ok"), pl.col("start_ns").is_not_null()
    series = [
        pl.struct("start_ns", "revision", id="run_id", value=name).filter(ok & dated).alias(name)
        for name in RUN_METRICS
    ]
    # A base is an older revision that ran today, so it is in no history.
    table = run_table(replay, "(FROM runs WHERE NOT is_base)").group_by("scenario_id", "mode")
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
            end, limit = _leading(rows[::-1]), Limit.of(metric, structs.asdict(limits)) or Limit(metric.ratio)
            points = [_point(r["id"], r["start_ns"], r["revision"], r["value"]) for r in known]
            ends = [row["value"] for row in start], [row["value"] for row in end]
            trends.append(_trend(metric, points, start[0]["start_ns"], ends, limit, end[0] in start))
        caveats += _search_caveats(trends)
        histories.append(ScenarioHistory(cell["scenario_id"], cell["mode"], trends, caveats))
    return histories


def _leading(rows: list[Row]) -> list[Row]:
    """The runs of the first revision. A lone revision needs six to have two ends."""
    same = list(takewhile(lambda row: row["revision"] == rows[0]["revision"], rows))
    if len(same) < len(rows):
        return same[:_REVISION_RUNS]
    return rows[: min(_END_RUNS, len(rows) // 2)] if len(rows) > _END_RUNS else rows


def _trend(
    metric: Metric, points: list[Point], since_ns: int, ends: _Ends, limit: Limit, is_one_end: bool
) -> Trend:
    found = judge(metric, *ends, limit)
    first = tidy(found.before) or 0
    newest = points[-1].value if found.after is None else tidy(found.after) or 0
    changes = _changes(points, Limit(_MIN_CHANGE, limit.floor))
    trend = Trend(metric.name, first, iso_seconds(since_ns), newest, None, None, changes, points)
    if not is_one_end:
        trend.drift_pct, trend.verdict = change_pct(found.before, found.after), _DRIFTS.get(found.verdict)
        trend.note = joined(found.notes)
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
