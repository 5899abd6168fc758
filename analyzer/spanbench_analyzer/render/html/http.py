"""Each page's history: its measurements with their verdicts, and the thresholds that they were held to."""

from dataclasses import dataclass

from markupsafe import Markup

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import Selection, iso_seconds
from spanbench_analyzer.findings.trends import HTTP_METRICS, Trend, measurements_by_page, page_history
from spanbench_analyzer.render.formats.document import number, short_revision
from spanbench_analyzer.render.html.charts import Chart, Scale, Symbol
from spanbench_analyzer.render.html.room import Room
from spanbench_analyzer.render.trends import TREND_LABELS, change_text

_PAGES = 20
_POINTS = 60
_CHANGES = 6


@dataclass(frozen=True)
class Panel:
    metric: str
    chart: Markup
    trend: Trend | None


@dataclass(frozen=True)
class PageCard:
    title: str
    is_regressed: bool
    panels: list[Panel]
    ends: tuple[str, str]
    notes: list[str]


def page_cards(replay: Replay, selection: Selection, room: Room) -> list[PageCard]:
    pages = measurements_by_page(replay, selection)
    pages.sort(key=lambda rows: (rows[-1]["verdict"] != "REGRESSION", -rows[-1]["start_ns"]))
    shown = room.first(pages, _PAGES, "Pages in the HTTP history", "regressed ones first, then the newest")
    return [_card(rows, room) for rows in shown]


def _card(rows: list[Row], room: Room) -> PageCard:
    history = page_history(rows)
    title, trends = history.name or history.url, {trend.metric: trend for trend in history.trends}
    shown = room.first(rows[::-1], _POINTS, f"Measurements of {title}", "the newest")[::-1]
    panels = [
        Panel(metric, _chart(list(shown), metric), trends.get(metric))
        for metric in HTTP_METRICS
        if any(row[metric] is not None for row in shown)
    ]
    changes = sorted(
        ((c.timestamp, change_text(trend.metric, c)) for trend in history.trends for c in trend.changes),
        reverse=True,
    )
    notes = [text for _, text in room.first(changes, _CHANGES, f"Changes of {title}", "the newest")]
    notes += [f"Drift and changes: {caveat}" for caveat in history.caveats]
    ends = _when(shown[0]), _when(shown[-1])
    return PageCard(title, rows[-1]["verdict"] == "REGRESSION", panels, ends, notes)


def _threshold(row: Row, metric: str) -> float | None:
    """The value over which this check regressed: the lower of its ceiling and its limit by ratio."""
    if row["verdict"] in (None, "ERROR"):
        return None
    name, _, unit = metric.partition("_")
    rules, baseline = row["thresholds"], row[f"baseline_{metric}"]
    limits = [rules.get(metric)]
    if baseline and rules[f"{name}_ratio"]:
        floor = (rules["noise_floor_ms"] or 0) if unit == "ms" else 0
        limits.append(max(baseline * rules[f"{name}_ratio"], baseline + floor))
    return min((limit for limit in limits if limit is not None), default=None)


def _chart(rows: list[Row], metric: str) -> Markup:
    values, limits = [row[metric] for row in rows], [_threshold(row, metric) for row in rows]
    top = max(figure for figure in values + limits if figure is not None)
    chart = Chart.history(len(rows), Scale([top]), 110)
    chart.line([(i + side, limit) for i, limit in enumerate(limits) for side in (-0.5, 0.5)], "line limit")
    chart.line(list(enumerate(values)), "line measured")
    name, symbols = metric.partition("_")[0], []
    for index, (row, value, limit) in enumerate(zip(rows, values, limits, strict=True)):
        verdict = row["verdict"] or ("ERROR" if row["error_type"] else "baseline")
        tip = f"{_when(row)}: {number(value)}" + ("" if limit is None else f", threshold {number(limit)}")
        # A verdict is drawn on the figures that caused it.
        is_cause = verdict in ("ERROR", "baseline") or name in row["regressed"] + row["improved"]
        if value is not None or (is_cause and verdict != "baseline"):
            height = top if value is None else value  # At 0, a timeout would look quick.
            symbols.append(
                Symbol(index, height, verdict.lower() if is_cause else "pass", f"{tip}; {verdict}")
            )
    return chart.symbols(symbols).svg(f"{TREND_LABELS[metric]}, newest {number(values[-1])}")


def _when(row: Row) -> str:
    moment = iso_seconds(row["start_ns"])[:16].replace("T", " ")
    return f"{moment} ({short_revision(row['revision'])})" if row["revision"] else moment
