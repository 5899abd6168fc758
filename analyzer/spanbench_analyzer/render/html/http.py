"""Each page's history: its measurements with their verdicts, and the thresholds that they were held to."""

from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings import Row
from spanbench_analyzer.findings.http.checks import Change, Check
from spanbench_analyzer.findings.page import MAX_PAGES, MAX_POINTS, PageDetails
from spanbench_analyzer.findings.trends import Trend
from spanbench_analyzer.metrics import HTTP_METRICS, Metric
from spanbench_analyzer.render.figures import moved, number, short_revision
from spanbench_analyzer.render.formats.document import Table
from spanbench_analyzer.render.http.checks import page_title
from spanbench_analyzer.render.http.reasons import LABELS, amount, route_reasons
from spanbench_analyzer.render.trends import change_text
from spanbench_analyzer.render.wording import worded
from .charts import Chart, Scale, Symbol
from .room import Room

_CHANGES = 6
_ABOVE = 1.14  # Of the scale's top: where a measurement with no figure is marked, clear of every line.


class Panel(NamedTuple):
    metric: str
    chart: Markup
    newest: str  # The newest check against its own baseline.
    is_regressed: bool
    drift: str
    has_drifted: bool


class PageCard(NamedTuple):
    title: str
    verdict: str | None
    reasons: list[str]
    panels: list[Panel]
    ends: tuple[str, str]
    checks: Table
    notes: list[str]


def page_cards(pages: list[PageDetails], room: Room) -> list[PageCard]:
    shown = room.first(pages, MAX_PAGES, "Pages in the HTTP history", "failing ones first, then the newest")
    return [_card(page, room) for page in shown]


def _card(page: PageDetails, room: Room) -> PageCard:
    history = page.history
    title, trends = page_title(history), {trend.metric: trend for trend in history.trends}
    shown = room.first(page.rows[::-1], MAX_POINTS, f"Measurements of {title}", "the newest")[::-1]
    newest = page.checks.get(shown[-1]["id"])
    panels = [
        _panel(list(shown), metric, newest, trends.get(name))
        for name, metric in HTTP_METRICS.items()
        if any(row[name] or (row[name] == 0 and name == "size_bytes") for row in shown)
    ]
    changes = sorted(
        ((c.timestamp, change_text(trend.metric, c)) for trend in history.trends for c in trend.changes),
        reverse=True,
    )
    notes = [text for _, text in room.first(changes, _CHANGES, f"Changes of {title}", "the newest")]
    if len(page.rows) > 1:
        notes += [f"Drift and changes: {worded(caveat)}" for caveat in history.caveats]
    lines = [
        line
        for row in shown[::-1]
        if row["id"] in page.checks
        for line in _lines(row, page.checks[row["id"]])
    ]
    table = Table(
        ["check", "verdict", "figure", "its baseline", "measured", "change", "limit", "cause"],
        lines,
        "lllrrrrl",
    )
    reasons = route_reasons(newest) if newest else []
    return PageCard(
        title, shown[-1]["verdict"], reasons, panels, (_when(shown[0]), _when(shown[-1])), table, notes
    )


def _lines(row: Row, check: Check) -> list[list[str]]:
    """One for each figure that moved, or else for the main one. The first has the cause."""
    changes = [c for c in check.metrics if c.metric in check.regressed + check.improved or c.accepted]
    changes = changes or [c for c in check.metrics if c.metric in ("total", "assets")]
    return [
        [
            _when(row),
            check.verdict,
            LABELS[c.metric],
            *(amount(value, c.unit) for value in (c.baseline, c.current)),
            moved(c.baseline, c.current, c.unit),
            amount(_limit(row, c.metric), c.unit),
            " ".join(route_reasons(check)) if c is changes[0] else "",
        ]
        for c in changes
    ]


def _limit(row: Row, key: str) -> float | None:
    limit: float | None = (row["limits"] or {}).get(key)
    return limit


def _panel(rows: list[Row], metric: Metric, newest: Check | None, trend: Trend | None) -> Panel:
    change = next((c for c in newest.metrics if c.metric == metric.key), None) if newest else None
    drift = ""
    if (
        trend
        and trend.verdict
        and not (change and change.baseline == trend.first and trend.verdict != "DRIFT")
    ):
        since = f"since {trend.first_timestamp[:10]}, when it was {amount(trend.first, metric.unit)}"
        drift = f"Drift {since}: {moved(trend.first, trend.newest, metric.unit)}."
    is_regressed = newest is not None and metric.key in newest.regressed
    caption = _caption(change, _limit(rows[-1], metric.key)) if change else ""
    return Panel(
        metric.name,
        _chart(rows, metric),
        caption,
        is_regressed,
        drift,
        bool(trend and trend.verdict == "DRIFT"),
    )


def _caption(change: Change, limit: float | None) -> str:
    if change.current is None:
        return "The newest check has no figure."
    before, now, most = (amount(value, change.unit) for value in (change.baseline, change.current, limit))
    against = f"{before} → {now}, {moved(change.baseline, change.current, change.unit)}"
    return f"Newest check: {now if change.baseline is None else against}{f'; limit {most}' * (limit is not None)}."


def _chart(rows: list[Row], metric: Metric) -> Markup:
    values, limits, symbols = (
        [row[metric.name] for row in rows],
        [_limit(row, metric.key) for row in rows],
        [],
    )
    scale = Scale(figure for figure in values + limits if figure is not None)
    chart = Chart.history(len(rows), scale, 110)
    chart.line([(i + side, limit) for i, limit in enumerate(limits) for side in (-0.5, 0.5)], "line limit")
    chart.line(list(enumerate(values)), "line measured")
    for index, (row, value, limit) in enumerate(zip(rows, values, limits, strict=True)):
        verdict = row["verdict"] or ("ERROR" if row["error_type"] else "baseline")
        tip = f"{_when(row)}: {number(value)}" + ("" if limit is None else f", threshold {number(limit)}")
        # A verdict is drawn on the figures that caused it.
        is_cause = verdict in ("ERROR", "baseline") or metric.key in row["regressed"] + row["improved"]
        if value is not None:
            own = (verdict.lower(), f"{tip}; {verdict}") if is_cause else ("pass", f"{tip}; within its limit")
            symbols.append(Symbol(index, value, *own))
        elif row["problem"]:  # At 0, a timeout would look quick.
            symbols.append(Symbol(index, scale.high * _ABOVE, "error", f"{tip}; {row['problem']}"))
    return chart.symbols(symbols).svg(f"{metric.title}, newest {number(values[-1])}")


def _when(row: Row) -> str:
    moment = f"{row['timestamp']:%Y-%m-%d %H:%M}"
    return f"{moment} ({short_revision(row['revision'])})" if row["revision"] else moment
