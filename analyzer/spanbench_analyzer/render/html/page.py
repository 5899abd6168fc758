"""Puts the page together. Its words come from the helpers that also write the markdown."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanbench_analyzer.findings.page import Details
from spanbench_analyzer.findings.runs.timelines import Course
from spanbench_analyzer.findings.summary import Summary
from spanbench_analyzer.render import answer, clients, comparisons, figures, ranking
from spanbench_analyzer.render import context as usage
from spanbench_analyzer.render.bill import profile
from spanbench_analyzer.render.bill.usage import note_blocks
from spanbench_analyzer.render.gate.pages import http_blocks
from spanbench_analyzer.render.summary import period_blocks
from spanbench_analyzer.render.wording import few
from spanbench_core.errors import printable
from spanbench_core.metrics import METRICS
from .bill import SOURCES, bill_of
from .charts import Chart, Scale
from .http import page_cards
from .limits import PageLimits
from .savings import savings_of
from .spread import spreads_of
from .timeline import timelines_of

_MODES = 8
_ROWS = 100
_NAMED = 8
_TEXT_CHARS = 2000


def to_html(summary: Summary, details: Details, courses: list[list[Course]], share: float) -> str:
    limits = PageLimits(share)
    compared = limits.first(answer.shown_comparisons(summary), _MODES, "Comparisons", "as they rank")
    in_order = sorted((c for c in summary.context if c.tools), key=lambda c: c.mode != summary.baseline_mode)
    contexts = list(limits.first(in_order, _MODES + 1, "Modes in where the context went", "in order of name"))
    entries = limits.first(summary.http, _ROWS, "Pages in the HTTP table", "in order of name")
    # Bars are per run and on one scale, so that modes with more runs do not look costlier.
    scale = Scale(tool.known_chars_per_run or 0 for context in contexts for tool in context.tools)
    bill = summary.spending and bill_of(summary.spending, details.sessions, limits)
    timelines = timelines_of(courses, summary.run_count, limits)
    # A session that is its scenario's only run has its calls on its own card.
    carded = {card.session.run["run_id"] for card in bill.cards} if bill else set()
    lone = (t for t in timelines if len(t.typical + t.others) == 1)
    alone = {t.scenario_id: t.typical[0] for t in lone if t.typical[0].run["run_id"] in carded}
    timelines = [timeline for timeline in timelines if timeline.scenario_id not in alone]
    previous = summary.previous_period
    had_spent = previous and any(move.before for move in previous.spending)
    has_period = previous and (previous.run_count or previous.http or had_spent)
    template = _environment().get_template("page.html")
    return template.render(
        summary=summary,
        savings=[savings_of(comparison, limits) for comparison in compared],
        bill=bill,
        profile=details.profile,
        session_lanes=alone,
        period=period_blocks(previous, limits.scaled(_ROWS))[1:] if previous and has_period else [],
        spreads=spreads_of(details.scenarios, summary.outliers, limits),
        timelines=timelines,
        anchors={timeline.scenario_id: f"timeline-{place}" for place, timeline in enumerate(timelines, 1)},
        contexts=contexts,
        amount_bar=lambda chars: Chart.lane(scale, 14).bar(chars or 0, "amount").svg(),
        http_blocks=http_blocks(entries)[1:],
        pages=page_cards(details.pages, limits),
        left_out=limits.left_out,
        rows=limits.scaled(_ROWS),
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
    offer = environment.globals.update
    offer(
        answer=answer, clients=clients, comparisons=comparisons, ranking=ranking, usage=usage, causes=profile
    )
    offer(note_blocks=note_blocks, UNKNOWN=figures.UNKNOWN, metrics=METRICS, sources=SOURCES)
    forms = ("number", "percent", "interval", "counted", "measured", "duration", "dollars", "shortened")
    environment.filters |= {name: getattr(figures, name) for name in forms}
    environment.filters["few"] = few
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


def _visible(value: object) -> object:
    """Control characters are spelled out, as on a terminal. Jinja escapes the result."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value if len(value) <= _TEXT_CHARS else value[:_TEXT_CHARS] + "…")
