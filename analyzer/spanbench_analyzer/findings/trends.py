"""The history of each page, and of each scenario in each mode: its drift, and where it changed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from statistics import median
from typing import Literal

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import Selection, iso_seconds
from spanbench_analyzer.findings.runs.cells import TIMES, tidy
from spanbench_analyzer.render.formats.document import counted
from spanbench_analyzer.stats.change_points import change_points
from spanbench_analyzer.stats.intervals import noise_between
from spanbench_core.http_settings import Rules
from spanbench_core.settings import CompareSettings

HTTP_METRICS = ("ttfb_ms", "total_ms", "size_bytes", "bundle_bytes")
RUN_METRICS = ("token_proxy", "input_tokens", *TIMES, "wall_ms")
MAX_SEARCHED = 500  # The search takes quadratic time on a flat history.

_MIN_CHANGE = 1.05
_END_RUNS = 5

_MEASUREMENTS = """
SELECT
    m.* EXCLUDE (timestamp), m.measurement_id AS id, verdict, regressed, improved,
    baseline_ttfb_ms, baseline_total_ms, baseline_size_bytes, baseline_bundle_bytes
FROM measurements AS m
LEFT JOIN verdicts USING (measurement_id)
WHERE purpose <> 'against' AND m.start_ns >= $1 AND m.start_ns < $2
ORDER BY coalesce(m.name, url_key), m.name, m.start_ns, id
"""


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
    verdict: Literal["DRIFT", "IMPROVEMENT", "STEADY"] | None
    changes: list[ChangePoint]
    points: list[Point]


class PageHistory(Struct):
    url: str
    name: str | None
    trends: list[Trend]
    caveats: list[str]


class ScenarioHistory(Struct):
    scenario_id: str
    mode: str
    trends: list[Trend]
    caveats: list[str]


class Trends(Struct):
    schema_version: int
    type: str
    since: str | None
    until: str | None
    skipped_lines: int
    http: list[PageHistory]
    scenarios: list[ScenarioHistory]


@dataclass(frozen=True)
class _Threshold:
    ratio: float
    floor: float

    def is_passed(self, one: float, other: float) -> bool:
        low, high = sorted((one, other))
        return round(high, 6) > round(low * self.ratio, 6) and high - low > self.floor


def build_trends(
    replay: Replay, selection: Selection, limits: CompareSettings, words: Sequence[str] = ()
) -> Trends:
    """`words` keeps the histories whose URL, name, scenario id or mode holds every one of them."""

    def is_wanted(*names: str | None) -> bool:
        return all(any(word.casefold() in (name or "").casefold() for name in names) for word in words)

    pages = [
        page_history(rows)
        for rows in measurements_by_page(replay, selection)
        if is_wanted(rows[-1]["url"], rows[-1]["name"])
    ]
    cells = defaultdict(list)
    # A run without a time has no place in a history, but is counted in every period's caveats.
    for row in replay.sql(f"""
        SELECT run_id AS id, scenario_id, mode, revision, status, epoch_ns(started_at) AS start_ns,
            {", ".join(RUN_METRICS)}
        FROM runs WHERE started_at IS NULL OR ({selection.condition(replay.baseline_mode)})
        ORDER BY scenario_id, mode, started_at, run_id
    """):
        cells[row["scenario_id"], row["mode"]].append(row)
    scenarios = [_scenario_history(rows, limits) for key, rows in cells.items() if is_wanted(*key)]
    return Trends(1, "trends", selection.since, selection.until, replay.skipped_lines, pages, scenarios)


def measurements_by_page(replay: Replay, selection: Selection) -> list[list[Row]]:
    """Each page's baselines and checks in the period, of every task, oldest first."""
    if not replay.has_http:
        return []
    since, until = selection.bounds_ns
    pages = defaultdict(list)
    for row in replay.of_http().sql(_MEASUREMENTS, [since or 0, 2**62 if until is None else until]):
        pages[row["name"], row["name"] or row["url_key"]].append(row)
    return list(pages.values())


def page_history(rows: list[Row]) -> PageHistory:
    """Drift is the newest measurement against the first baseline, by the newest one's thresholds."""
    # curl prints a time to first byte of 0 when nothing answered.
    answered = [row for row in rows if row["error_type"] is None and row["ttfb_ms"]]
    models = [row for row in answered if row["purpose"] == "baseline"] or answered
    alike = [row for row in answered if _is_alike(row, models[-1])]
    caveats = []
    if failed := len(rows) - len(answered):
        newest = ", the newest among them" if rows[-1] not in answered[-1:] else ""
        caveats.append(f"left out {counted(failed, 'failed measurement')}{newest}")
    if unlike := len(answered) - len(alike):
        caveats.append(f"left out {counted(unlike, 'measurement')} of another status, method or compression")
    if alike and models[-1]["purpose"] != "baseline":
        caveats.append("no baseline in this period, so drift counts from the first check")
    trends = []
    for metric in HTTP_METRICS:
        if known := [row for row in alike if row[metric] is not None]:
            first = next((row for row in known if row["purpose"] == "baseline"), known[0])
            trends.append(_trend(metric, known, [first], known[-1:], _http_threshold(metric, known)))
    return PageHistory(rows[-1]["url"], rows[-1]["name"], trends, caveats + _search_caveats(trends))


def _is_alike(row: Row, model: Row) -> bool:
    """A baseline file does not state all of these."""
    pairs = ((row[name], model[name]) for name in ("status", "method", "compressed"))
    return all(own is None or other is None or own == other for own, other in pairs)


def _http_threshold(metric: str, rows: list[Row]) -> _Threshold:
    def newest(key: str) -> float:
        logged = (row["thresholds"][key] for row in reversed(rows))
        return float(next((value for value in logged if value is not None), getattr(Rules(), key)))

    name, _, unit = metric.partition("_")
    return _Threshold(newest(f"{name}_ratio"), newest("noise_floor_ms") if unit == "ms" else 0)


def _scenario_history(rows: list[Row], limits: CompareSettings) -> ScenarioHistory:
    """Drift is the newest revision's runs against the first one's, by the patch gate's thresholds."""
    ok = [row for row in rows if row["status"] == "ok"]
    dated = [row for row in ok if row["start_ns"] is not None]
    caveats = []
    if failed := len(rows) - len(ok):
        caveats.append(f"left out {counted(failed, 'failed or incomplete run')}")
    if undated := len(ok) - len(dated):
        caveats.append(f"left out {counted(undated, 'run')} without a start time")
    trends = []
    for metric in RUN_METRICS:
        if not (known := [row for row in dated if row[metric] is not None]):
            continue
        if len(known) < len(dated):
            newest = ", the newest among them" if dated[-1][metric] is None else ""
            caveats.append(f"{metric} is unknown for {len(dated) - len(known)} of {len(dated)} runs{newest}")
        if metric.endswith("_ms"):
            threshold = _Threshold(1 + limits.time_increase_pct / 100, limits.noise_floor_ms)
        else:
            threshold = _Threshold(1 + limits.token_increase_pct / 100, 0)
        trends.append(_trend(metric, known, _leading(known), _leading(known[::-1]), threshold))
    return ScenarioHistory(rows[0]["scenario_id"], rows[0]["mode"], trends, caveats + _search_caveats(trends))


def _leading(rows: list[Row]) -> list[Row]:
    """The first few runs of the first revision. A lone revision needs six to have two ends."""
    same = list(takewhile(lambda row: row["revision"] == rows[0]["revision"], rows))
    if len(same) < len(rows):
        return same[:_END_RUNS]
    return rows[: min(_END_RUNS, len(rows) // 2)] if len(rows) > _END_RUNS else rows


def _trend(metric: str, rows: list[Row], start: list[Row], end: list[Row], threshold: _Threshold) -> Trend:
    points = [Point(row["id"], iso_seconds(row["start_ns"]), row["revision"], row[metric]) for row in rows]
    early, late = ([row[metric] for row in side] for side in (start, end))
    first, newest = _middle(early), _middle(late)
    changes = _changes(points, _Threshold(_MIN_CHANGE, threshold.floor))
    trend = Trend(metric, first, iso_seconds(start[0]["start_ns"]), newest, None, None, changes, points)
    if end[0] not in start:
        trend.drift_pct, trend.verdict = _change_pct(first, newest), "STEADY"
        if threshold.is_passed(first, newest) and abs(newest - first) > noise_between(early, late):
            trend.verdict = "DRIFT" if newest > first else "IMPROVEMENT"
    return trend


def _changes(points: list[Point], least: _Threshold) -> list[ChangePoint]:
    skipped, searched = max(0, len(points) - MAX_SEARCHED), points[-MAX_SEARCHED:]
    values = [point.value for point in searched]
    new_revisions = [i for i, (a, b) in enumerate(pairwise(searched), 1) if a.revision != b.revision]
    cuts = change_points(values, new_revisions)
    levels = [_middle(values[start:end]) for start, end in pairwise([0, *cuts, len(values)])]
    return [
        ChangePoint(
            skipped + cut,
            searched[cut].timestamp,
            searched[cut].revision,
            searched[cut - 1].revision,
            before,
            after,
            _change_pct(before, after),
        )
        for cut, (before, after) in zip(cuts, pairwise(levels), strict=True)
        if least.is_passed(before, after)
    ]


def _search_caveats(trends: list[Trend]) -> list[str]:
    is_cut = any(len(trend.points) > MAX_SEARCHED for trend in trends)
    return [f"changes were sought in the newest {MAX_SEARCHED} points only"] if is_cut else []


def _middle(values: Sequence[float]) -> float:
    return tidy(median(values)) or 0


def _change_pct(before: float, after: float) -> float | None:
    return round(100 * (after / before - 1), 2) + 0.0 if before else None
