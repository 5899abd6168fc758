"""Puts the page together. Its words come from the helpers that also write the markdown."""

import re
from collections import Counter
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from spanbench_analyzer.findings.gate.result import Check, RouteCase
from spanbench_analyzer.findings.page import Details
from spanbench_analyzer.findings.runs.timelines import Course
from spanbench_analyzer.findings.summary import Summary
from spanbench_analyzer.render import answer, clients, comparisons, figures, ranking
from spanbench_analyzer.render import context as usage
from spanbench_analyzer.render.bill import advice, profile
from spanbench_analyzer.render.bill.usage import note_blocks
from spanbench_analyzer.render.gate.pages import http_blocks
from spanbench_analyzer.render.summary import period_blocks
from spanbench_analyzer.render.wording import few, worded
from spanbench_core.errors import printable
from spanbench_core.metrics import METRICS
from .bill import SOURCES, bill_of
from .charts import Chart, Scale
from .checks import card_of, check_cards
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
    carded = {card.session.run["run_id"] for card in bill.cards} if bill else set()
    run_count = summary.run_count
    if (
        summary.profile and len(carded) > 1
    ):  # A session that is too cheap for a card is not worth a timeline either.
        counts = Counter(course.run["scenario_id"] for group in courses for course in group)
        courses = [
            own for own in courses if counts[own[0].run["scenario_id"]] > 1 or own[0].run["run_id"] in carded
        ]
        run_count = sum(map(len, courses)) if max(counts.values(), default=0) == 1 else run_count
    timelines = timelines_of(courses, run_count, limits)
    # A session that is its scenario's only run has its calls on its own card.
    lone = (t for t in timelines if len(t.typical + t.others) == 1)
    alone = {t.scenario_id: t.typical[0] for t in lone if t.typical[0].run["run_id"] in carded}
    timelines = [timeline for timeline in timelines if timeline.scenario_id not in alone]
    checks = check_cards(details.checks, limits)
    pages = page_cards(details.pages, {own.report_id: n for n, own in enumerate(details.checks, 1)}, limits)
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
        checks=checks,
        carded_checks={card.number for card in checks},
        pages=pages,
        page_anchors={page.title: f"page-{place}" for place, page in enumerate(pages, 1)},
        run_anchors={run_id[:8]: f"run-{place}" for place, run_id in enumerate(sorted(carded), 1)},
        left_out=limits.left_out,
        rows=limits.scaled(_ROWS),
        named=_NAMED,
    )


def check_html(check: Check | RouteCase) -> str:
    limits = PageLimits()
    card = card_of(check, 1, limits)
    return _environment().get_template("check.html").render(card=card, left_out=limits.left_out)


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
    offer(advice=advice, note_blocks=note_blocks, UNKNOWN=figures.UNKNOWN, metrics=METRICS, sources=SOURCES)
    forms = ("number", "percent", "interval", "counted", "measured", "duration", "dollars", "shortened")
    environment.filters |= {name: getattr(figures, name) for name in forms}
    environment.filters |= {"few": few, "worded": worded, "linked": _linked, "lines": _lines}
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment


def _linked(text: str, anchors: Mapping[str, str]) -> Markup:
    """The text, or else each run id in it, leads to its place on the page."""
    parts = [text] if text in anchors or not anchors else re.split(r"\b([0-9a-f]{8})\b", text)
    link = Markup('<a href="#{}">{}</a>')
    return Markup().join(
        link.format(anchors[p], _visible(p)) if p in anchors else str(_visible(p)) for p in parts
    )


def _lines(text: str) -> Markup:
    return Markup("\n").join(str(_visible(line.expandtabs())) for line in text.split("\n")[:_ROWS])


def _visible(value: object) -> object:
    """Control characters are spelled out, as on a terminal. Jinja escapes the result."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value if len(value) <= _TEXT_CHARS else value[:_TEXT_CHARS] + "…")
