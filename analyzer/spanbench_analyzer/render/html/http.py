"""Each page's history: its measurements with their verdicts, and the thresholds that they were held to."""

from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings.gate.measurements import Sampled
from spanbench_analyzer.findings.gate.pages import History
from spanbench_analyzer.findings.gate.result import Change, Flame, RouteCase
from spanbench_analyzer.findings.page import MAX_PAGES, MAX_POINTS, PageDetails
from spanbench_analyzer.findings.trends import Trend
from spanbench_analyzer.render.figures import moved, number, short_revision
from spanbench_analyzer.render.formats.document import Table
from spanbench_analyzer.render.gate.pages import page_title
from spanbench_analyzer.render.gate.reasons import amount, label, reasons_of, step
from spanbench_analyzer.render.trends import change_text
from spanbench_analyzer.render.wording import worded
from spanbench_core.errors import printable
from spanbench_core.metrics import HTTP_METRICS, Metric
from .charts import Chart, Scale, Symbol
from .limits import PageLimits

_COLUMNS = ("check", "verdict", "figure", "its baseline", "measured", "change", "limit", "cause")
_CHANGES = 6
_NOISE, _MOVED = 0.03, 0.1  # A box has a colour if it moved by so much of the whole, and of itself.
_ABOVE = 1.14  # Of the scale's top: where a measurement with no figure is marked, clear of every line.


class Panel(NamedTuple):
    metric: str
    chart: Markup
    newest: str  # The newest check against its own baseline.
    is_regressed: bool
    drift: str
    has_drifted: bool


class FlameBox(NamedTuple):
    name: str
    tip: str
    style: str  # Whether it grew or shrank.
    depth: int
    left_pct: float
    width_pct: float


class PageCard(NamedTuple):
    title: str
    verdict: str | None
    reasons: list[str]
    panels: list[Panel]
    ends: tuple[str, str]
    checks: Table
    notes: list[str]
    flames: list[FlameBox]


def page_cards(pages: list[PageDetails], limits: PageLimits) -> list[PageCard]:
    shown = limits.first(pages, MAX_PAGES, "Pages in the HTTP history", "failing ones first, then the newest")
    return [_card(page, limits) for page in shown]


def _card(page: PageDetails, limits: PageLimits) -> PageCard:
    history = page.history
    title, trends = page_title(history), {trend.metric: trend for trend in history.trends}
    shown = [*limits.first(page.measured[::-1], MAX_POINTS, f"Measurements of {title}", "the newest")][::-1]
    panels = [
        _panel(shown, metric, trends.get(name))
        for name, metric in HTTP_METRICS.items()
        if any(side.figures.get(name) or (name == "size_bytes" and name in side.figures) for side, _ in shown)
    ]
    dated = [(c.timestamp, change_text(trend.metric, c)) for trend in history.trends for c in trend.changes]
    changes = sorted(dated, reverse=True)
    notes = [text for _, text in limits.first(changes, _CHANGES, f"Changes of {title}", "the newest")]
    if len(page.measured) > 1:
        notes += [f"Drift and changes: {worded(caveat)}" for caveat in history.caveats]
    lines = [line for side, case in shown[::-1] if case for line in _lines(side, case)]
    table = Table(_COLUMNS, lines, "lllrrrrl")
    (first, _), (last, newest) = shown[0], shown[-1]
    reasons = reasons_of(newest) if newest else []
    ends, boxes = (_when(first), _when(last)), _boxes(newest.flames if newest else [])
    return PageCard(title, history.verdict, reasons, panels, ends, table, notes, boxes)


def _boxes(flames: list[Flame]) -> list[FlameBox]:
    whole, boxes = max((flame.start_ms + flame.current_ms for flame in flames), default=1), []
    for f in flames:
        is_clear = abs(rise := f.current_ms - f.baseline_ms) > max(_NOISE * whole, _MOVED * f.baseline_ms)
        style = "" if not is_clear else "shrank" if rise < 0 else "grew" if f.baseline_ms else "new"
        tip = f"{f.name} {f.place}: {step(f.baseline_ms, f.current_ms)} ms"
        places = (round(100 * ms / whole, 2) for ms in (f.start_ms, f.current_ms))
        boxes.append(FlameBox(printable(f.name), printable(tip), style, f.depth, *places))
    return boxes


def _lines(side: Sampled, check: RouteCase) -> list[list[str]]:
    """One for each figure that moved, or else for the main one. The first has the cause."""
    changes = [c for c in check.metrics if c.metric in check.regressed + check.improved or c.accepted]
    changes = changes or [c for c in check.metrics if c.metric in ("total", "assets")]
    lines: list[list[str]] = []
    for c in changes:
        before, now, limit = (amount(value, c.unit) for value in (c.baseline, c.current, c.limit))
        change, cause = moved(c.baseline, c.current, c.unit), "" if lines else " ".join(reasons_of(check))
        lines.append([_when(side), check.verdict, label(c.metric), before, now, change, limit, cause])
    return lines


def _change(case: RouteCase | None, metric: Metric) -> Change | None:
    return next((change for change in case.metrics if change.metric == metric.key), None) if case else None


def _panel(shown: History, metric: Metric, trend: Trend | None) -> Panel:
    change, drift = _change(shown[-1][1], metric), ""
    has_drifted = bool(trend and trend.verdict == "DRIFT")
    # From the newest check's own baseline, a drift that passes would only repeat the caption.
    if trend and trend.verdict and (has_drifted or not change or change.baseline != trend.first):
        since = f"since {trend.first_timestamp[:10]}, when it was {amount(trend.first, metric.unit)}"
        drift = f"Drift {since}: {moved(trend.first, trend.newest, metric.unit)}."
    caption, is_regressed = (_caption(change), change.verdict == "REGRESSION") if change else ("", False)
    return Panel(metric.name, _chart(shown, metric), caption, is_regressed, drift, has_drifted)


def _caption(change: Change) -> str:
    limit = change.limit
    if change.current is None:
        return "The newest check has no figure."
    before, now, most = (amount(value, change.unit) for value in (change.baseline, change.current, limit))
    against = f"{before} → {now}, {moved(change.baseline, change.current, change.unit)}"
    return f"Newest check: {now if change.baseline is None else against}{f'; limit {most}' * (limit is not None)}."


def _chart(shown: History, metric: Metric) -> Markup:
    values, symbols = [side.figures.get(metric.name) for side, _ in shown], []
    limits = [change.limit if (change := _change(case, metric)) else None for _, case in shown]
    scale = Scale(figure for figure in values + limits if figure is not None)
    chart = Chart.history(len(shown), scale, 110)
    chart.line([(i + side, limit) for i, limit in enumerate(limits) for side in (-0.5, 0.5)], "line limit")
    chart.line(list(enumerate(values)), "line measured")
    for index, ((side, case), value, limit) in enumerate(zip(shown, values, limits, strict=True)):
        verdict = case.verdict if case else "ERROR" if side.error_type else "baseline"
        tip = f"{_when(side)}: {number(value)}" + ("" if limit is None else f", threshold {number(limit)}")
        # A verdict is drawn on the figures that caused it.
        is_cause = not case or verdict == "ERROR" or metric.key in case.regressed + case.improved
        if value is not None:
            own = (verdict.lower(), f"{tip}; {verdict}") if is_cause else ("pass", f"{tip}; within its limit")
            symbols.append(Symbol(index, value, *own))
        elif problem := (case or side).problem:  # At 0, a timeout would look quick.
            symbols.append(Symbol(index, scale.high * _ABOVE, "error", f"{tip}; {worded(problem)}"))
    return chart.symbols(symbols).svg(f"{metric.title}, newest {number(values[-1])}")


def _when(side: Sampled) -> str:
    moment = side.timestamp[:16].replace("T", " ")
    return f"{moment} ({short_revision(side.revision)})" if side.revision else moment
