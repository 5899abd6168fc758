"""Each page's history: its measurements with their verdicts, and the thresholds that they were held to."""

from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings import Row
from spanbench_analyzer.findings.trends import PageHistory, Trend
from spanbench_analyzer.metrics import HTTP_METRICS
from spanbench_analyzer.render.figures import number, short_revision
from spanbench_analyzer.render.http.checks import page_title
from spanbench_analyzer.render.trends import change_text
from spanbench_analyzer.render.wording import worded
from .charts import Chart, Scale, Symbol
from .room import Room

_PAGES = 20
_POINTS = 60
_CHANGES = 6


class Panel(NamedTuple):
    metric: str
    chart: Markup
    trend: Trend | None


class PageCard(NamedTuple):
    title: str
    is_regressed: bool
    panels: list[Panel]
    ends: tuple[str, str]
    notes: list[str]


def page_cards(pages: list[tuple[list[Row], PageHistory]], room: Room) -> list[PageCard]:
    pages = sorted(pages, key=lambda page: (page[0][-1]["verdict"] != "REGRESSION", -page[0][-1]["start_ns"]))
    shown = room.first(pages, _PAGES, "Pages in the HTTP history", "regressed ones first, then the newest")
    return [_card(*page, room) for page in shown]


def _card(rows: list[Row], history: PageHistory, room: Room) -> PageCard:
    title, trends = page_title(history), {trend.metric: trend for trend in history.trends}
    shown = room.first(rows[::-1], _POINTS, f"Measurements of {title}", "the newest")[::-1]
    panels = [
        Panel(metric, _chart(list(shown), metric), trends.get(metric))
        for metric in HTTP_METRICS
        if any(row[metric] or (row[metric] == 0 and metric == "size_bytes") for row in shown)
    ]
    changes = sorted(
        ((c.timestamp, change_text(trend.metric, c)) for trend in history.trends for c in trend.changes),
        reverse=True,
    )
    notes = [text for _, text in room.first(changes, _CHANGES, f"Changes of {title}", "the newest")]
    notes += [f"Drift and changes: {worded(caveat)}" for caveat in history.caveats]
    ends = _when(shown[0]), _when(shown[-1])
    return PageCard(title, rows[-1]["verdict"] == "REGRESSION", panels, ends, notes)


def _chart(rows: list[Row], metric: str) -> Markup:
    name, symbols = HTTP_METRICS[metric].key, []
    values, limits = [row[metric] for row in rows], [(row["limits"] or {}).get(name) for row in rows]
    top = max(figure for figure in values + limits if figure is not None)
    chart = Chart.history(len(rows), Scale([top]), 110)
    chart.line([(i + side, limit) for i, limit in enumerate(limits) for side in (-0.5, 0.5)], "line limit")
    chart.line(list(enumerate(values)), "line measured")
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
    return chart.symbols(symbols).svg(f"{HTTP_METRICS[metric].title}, newest {number(values[-1])}")


def _when(row: Row) -> str:
    moment = f"{row['timestamp']:%Y-%m-%d %H:%M}"
    return f"{moment} ({short_revision(row['revision'])})" if row["revision"] else moment
