"""Each page's history: both sides of each check, its verdict, and the limit that it was held to."""

from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings.gate.pages import History
from spanbench_analyzer.findings.gate.result import Change, RouteCase
from spanbench_analyzer.findings.page import MAX_PAGES, MAX_POINTS, PageDetails
from spanbench_analyzer.findings.trends import Trend
from spanbench_analyzer.render.figures import minute_text, moved, number
from spanbench_analyzer.render.gate.pages import page_title
from spanbench_analyzer.render.gate.reasons import amount
from spanbench_analyzer.render.trends import change_text
from spanbench_analyzer.render.wording import worded
from spanbench_core.metrics import HTTP_METRICS, Metric
from .charts import Chart, Scale, Symbol
from .limits import PageLimits

Numbers = Mapping[str, int]  # Each check's, by its id.

_CHANGES = 6
_ABOVE = 1.14  # Of the scale's top: where a measurement with no figure is marked, clear of every line.


class Panel(NamedTuple):
    metric: str
    chart: Markup
    regressions: list[tuple[int, str]]  # The newest few, each with its check's number.
    newest: str  # Unless it is among those.
    drift: str
    has_drifted: bool


class PageCard(NamedTuple):
    title: str
    verdict: str | None
    panels: list[Panel]  # Of the figures that regressed or drifted, or else of the main one.
    other_panels: list[Panel]
    notes: list[str]


def page_cards(pages: list[PageDetails], numbers: Numbers, limits: PageLimits) -> list[PageCard]:
    shown = limits.first(pages, MAX_PAGES, "Pages in the HTTP history", "failing ones first, then the newest")
    return [_card(page, numbers, limits) for page in shown]


def _card(page: PageDetails, numbers: Numbers, limits: PageLimits) -> PageCard:
    history = page.history
    title, trends = page_title(history), {trend.metric: trend for trend in history.trends}
    shown = [*limits.first(page.measured[::-1], MAX_POINTS, f"Measurements of {title}", "the newest")][::-1]
    panels = [
        _panel(shown, metric, trends.get(name), numbers)
        for name, metric in HTTP_METRICS.items()
        if any(side.figures.get(name) or (name == "size_bytes" and name in side.figures) for side, _ in shown)
    ]
    main = [panel for panel in panels if panel.regressions or panel.has_drifted]
    main = main or [panel for panel in panels if panel.metric == "total_ms"] or panels
    dated = [(c.timestamp, change_text(trend.metric, c)) for trend in history.trends for c in trend.changes]
    changes = sorted(dated, reverse=True)
    notes = [text for _, text in limits.first(changes, _CHANGES, f"Changes of {title}", "the newest")]
    if len(page.measured) > 1:
        notes += [f"Drift and changes: {worded(caveat)}" for caveat in history.caveats]
    return PageCard(title, history.verdict, main, [panel for panel in panels if panel not in main], notes)


def _number(case: RouteCase, numbers: Numbers) -> int:
    return numbers.get(case.check_id or "") or numbers[case.report_id]


def _change(case: RouteCase | None, metric: Metric) -> Change | None:
    return next((change for change in case.metrics if change.metric == metric.key), None) if case else None


def _panel(shown: History, metric: Metric, trend: Trend | None, numbers: Numbers) -> Panel:
    judged = [(_number(case, numbers), own) for _, case in shown if case and (own := _change(case, metric))]
    regressions = [(n, _caption(own)) for n, own in judged if own.verdict == "REGRESSION"][-3:]
    change, drift = _change(shown[-1][1], metric), ""
    has_drifted = bool(trend and trend.verdict == "DRIFT")
    base = shown[-1][1].baseline if shown[-1][1] else None
    # Checks against a base of their own are no series: each may be of another branch.
    if base and base.purpose == "against" and base.service:
        has_drifted = False
    elif trend and trend.verdict and (has_drifted or not change or change.baseline != trend.first):
        since = f"since {trend.first_timestamp[:10]}, when it was {amount(trend.first, metric.unit)}"
        drift = f"Drift {since}: {moved(trend.first, trend.newest, metric.unit)}."
    newest = f"Newest check: {_caption(change)}" if change and change.verdict != "REGRESSION" else ""
    return Panel(metric.name, _chart(shown, metric, numbers), regressions, newest, drift, has_drifted)


def _caption(change: Change) -> str:
    limit = change.limit
    if change.current is None:
        return "no figure."
    before, now, most = (amount(value, change.unit) for value in (change.baseline, change.current, limit))
    unit = "" if change.metric == "cpu" else change.unit  # It is more, and not slower.
    against = f"{before} → {now}, {moved(change.baseline, change.current, unit)}"
    return f"{now if change.baseline is None else against}{f'; limit {most}' * (limit is not None)}."


def _chart(shown: History, metric: Metric, numbers: Numbers) -> Markup:
    values, symbols = [side.figures.get(metric.name) for side, _ in shown], []
    changes = [_change(case, metric) for _, case in shown]
    limits = [change.limit if change else None for change in changes]
    bases = [change.baseline if change else None for change in changes]
    scale = Scale(figure for figure in values + limits + bases if figure is not None)
    chart = Chart.history(len(shown), scale, 110)
    chart.labels([f"#{_number(case, numbers)}" if case else "baseline" for _, case in shown])
    chart.line([(i + side, limit) for i, limit in enumerate(limits) for side in (-0.5, 0.5)], "line limit")
    steps = (
        [(i, base), (i, value), (i, None)] for i, (base, value) in enumerate(zip(bases, values, strict=True))
    )
    chart.line([point for points in steps for point in points], "line measured")
    for index, ((side, case), value, limit, base) in enumerate(
        zip(shown, values, limits, bases, strict=True)
    ):
        verdict = case.verdict if case else "ERROR" if side.error_type else "baseline"
        tip = f"{minute_text(side.timestamp)}: {number(value)}" + (
            "" if limit is None else f", threshold {number(limit)}"
        )
        if base is not None:
            symbols.append(Symbol(index, base, "baseline", f"Its base: {number(base)}"))
        # A verdict is drawn on the figures that caused it.
        is_cause = not case or verdict == "ERROR" or metric.key in case.regressed + case.improved
        if value is not None:
            own = (verdict.lower(), f"{tip}; {verdict}") if is_cause else ("pass", f"{tip}; within its limit")
            symbols.append(Symbol(index, value, *own))
        elif problem := (case or side).problem:  # At 0, a timeout would look quick.
            symbols.append(Symbol(index, scale.high * _ABOVE, "error", f"{tip}; {worded(problem)}"))
    return chart.symbols(symbols).svg(f"{metric.title}, newest {number(values[-1])}")
