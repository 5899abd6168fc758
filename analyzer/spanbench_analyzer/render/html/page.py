"""Puts the page together. Its words come from the helpers that also write the markdown."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanbench_analyzer.findings import Row
from spanbench_analyzer.findings.runs.spread import Modes
from spanbench_analyzer.findings.runs.timelines import Course
from spanbench_analyzer.findings.summary import Summary
from spanbench_analyzer.findings.trends import PageHistory
from spanbench_analyzer.metrics import METRICS
from spanbench_analyzer.render import context as usage
from spanbench_analyzer.render import figures
from spanbench_analyzer.render import summary as wording
from spanbench_analyzer.render.http.checks import http_blocks
from spanbench_analyzer.render.ranking import ranking_blocks, server_blocks
from spanbench_core.errors import printable
from .charts import Chart, Scale
from .http import page_cards
from .room import Room
from .savings import savings_of
from .spread import spreads_of
from .timeline import timelines_of

_MODES = 8
_ROWS = 100
_NAMED = 8
_TEXT_CHARS = 2000


def to_html(
    summary: Summary,
    scenarios: dict[str, Modes],
    courses: list[list[Course]],
    pages: list[tuple[list[Row], PageHistory]],
    share: float,
) -> str:
    room = Room(share)
    comparisons = room.first(wording.shown_comparisons(summary), _MODES, "Comparisons", "in order of name")
    in_order = sorted(summary.context, key=lambda context: context.mode != summary.baseline_mode)
    contexts = list(room.first(in_order, _MODES + 1, "Modes in where the context went", "in order of name"))
    entries = room.first(summary.http, _ROWS, "Pages in the HTTP table", "in order of name")
    # Bars are per run and on one scale, so that modes with more runs do not look costlier.
    scale = Scale(tool.known_chars_per_run or 0 for context in contexts for tool in context.tools)
    overview = [ranking_blocks(summary.ranking)] if summary.ranking else []
    overview += [server_blocks(summary.servers[:_ROWS])] if summary.servers else []
    template = _environment().get_template("page.html")
    return template.render(
        summary=summary,
        overview=overview,
        savings=[savings_of(comparison, room) for comparison in comparisons],
        spreads=spreads_of(scenarios, summary.outliers, room),
        timelines=timelines_of(courses, summary.run_count, room),
        contexts=contexts,
        amount_bar=lambda chars: Chart.lane(scale, 14).bar(chars or 0, "amount").svg(),
        http_blocks=http_blocks(entries)[1:],
        pages=page_cards(pages, room),
        left_out=room.left_out,
        rows=room.limit(_ROWS),
        named=_NAMED,
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, UNKNOWN=figures.UNKNOWN, usage=usage, metrics=METRICS)
    environment.filters.update(number=figures.number, percent=figures.percent, interval=figures.interval)
    environment.filters.update(counted=figures.counted, kind=lambda block: type(block).__name__)
    return environment


def _visible(value: object) -> object:
    """Control characters are spelled out, as on a terminal. Jinja escapes the result."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value if len(value) <= _TEXT_CHARS else value[:_TEXT_CHARS] + "…")
