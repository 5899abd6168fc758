"""Puts the page together. Its words come from the helpers that also write the markdown."""

from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.findings.http.pages import http_blocks
from spanbench_analyzer.findings.runs.context import Context, ToolShare
from spanbench_analyzer.findings.runs.spread import Modes, runs_by_scenario
from spanbench_analyzer.findings.summary import Summary
from spanbench_analyzer.render import summary as wording
from spanbench_analyzer.render.context import context_blocks, totals_notes, totals_table
from spanbench_analyzer.render.formats import document
from spanbench_analyzer.render.html.charts import Chart, Scale
from spanbench_analyzer.render.html.http import page_cards
from spanbench_analyzer.render.html.room import Room
from spanbench_analyzer.render.html.savings import savings_of
from spanbench_analyzer.render.html.spread import spreads_of
from spanbench_analyzer.render.html.timeline import timelines_of
from spanbench_analyzer.render.trends import TREND_LABELS
from spanbench_core.errors import printable

MAX_BYTES = 4_000_000

_MODES = 8
_ROWS = 100
_NAMED = 8
_TOOLS = 6
_TEXT_CHARS = 2000


@dataclass(frozen=True)
class _ContextCard:
    context: Context
    bars: list[tuple[ToolShare, Markup]]
    details: list[document.Block]


def summary_page(replay: Replay, summary: Summary) -> str:
    """The same log and options give the same text. Every limit is halved until the page fits."""
    scenarios, share = runs_by_scenario(replay, summary), 1.0
    while (
        len((page := _render(replay, summary, scenarios, Room(share))).encode()) > MAX_BYTES and share > 0.001
    ):
        share /= 2
    return page


def _render(replay: Replay, summary: Summary, scenarios: dict[str, Modes], room: Room) -> str:
    comparisons = room.first(wording.shown_comparisons(summary), _MODES, "Comparisons", "in order of name")
    in_order = sorted(summary.context, key=lambda context: context.mode != summary.baseline_mode)
    contexts = list(room.first(in_order, _MODES + 1, "Modes in where the context went", "in order of name"))
    entries = room.first(summary.http, _ROWS, "Pages in the HTTP table", "in order of name")
    return (
        _environment()
        .get_template("page.html")
        .render(
            summary=summary,
            savings=[savings_of(comparison, room) for comparison in comparisons],
            spreads=spreads_of(scenarios, summary.outliers, room),
            timelines=timelines_of(replay, scenarios, summary.run_count, room),
            contexts=_context_cards(contexts),
            context_totals=totals_table(contexts),
            context_notes=totals_notes(contexts),
            http_blocks=http_blocks(entries)[1:],
            pages=page_cards(replay, summary.options.selection, room),
            left_out=room.left_out,
            rows=room.limit(_ROWS),
            named=_NAMED,
        )
    )


def _context_cards(contexts: list[Context]) -> list[_ContextCard]:
    """Bars are per run and on one scale, so that modes with more runs do not look costlier."""
    scale = Scale(tool.chars / c.run_count for c in contexts for tool in c.tools if tool.chars)
    return [
        _ContextCard(
            context,
            [
                (tool, Chart.lane(scale, 14).bar((tool.chars or 0) / context.run_count, "amount").svg())
                for tool in context.tools[:_TOOLS]
            ],
            context_blocks(context),
        )
        for context in contexts
    ]


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, document=document, labels=TREND_LABELS)
    environment.filters.update(
        number=document.number,
        percent=document.percent,
        interval=document.interval,
        counted=document.counted,
        kind=lambda block: type(block).__name__,
    )
    return environment


def _visible(value: object) -> object:
    """Control characters are spelled out, as on a terminal. Jinja escapes the result."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value if len(value) <= _TEXT_CHARS else value[:_TEXT_CHARS] + "…")
