"""A card for each check: its two sides, its verdict, and for each thing that moved the figures and the evidence."""

from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings.gate.result import Case, Change, Check, Flame, Part, RouteCase
from spanbench_analyzer.findings.page import cases_of, checks_to_show
from spanbench_analyzer.render.figures import minute_text, moved, short_revision
from spanbench_analyzer.render.formats.document import Block
from spanbench_analyzer.render.gate import report
from spanbench_analyzer.render.gate.pages import assets_table, page_title, worse_text
from spanbench_analyzer.render.gate.reasons import amount, doubts_of, label, reasons_of, span_of, step
from spanbench_analyzer.render.gate.tools import tool_blocks
from spanbench_analyzer.render.lists import capped, tables
from spanbench_core.errors import printable
from spanbench_core.losses import IN_A_REPLY
from spanbench_core.settings.service import UNNAMED
from .charts import Chart
from .limits import PageLimits

_CASES = 30
_NAMED = 3
_NOISE, _MOVED = 0.03, 0.1  # A box has a colour if it moved by so much of the whole, and of itself.


class FlameBox(NamedTuple):
    name: str
    tip: str
    style: str  # Whether it grew or shrank.
    depth: int
    left_pct: float
    width_pct: float


class FigurePair(NamedTuple):
    label: str
    verdict: str
    change: str  # With its interval and its limit.
    sides: list[tuple[str, Markup]]  # Before and after: the figure, and its bar.


class CaseDetail(NamedTuple):
    name: str
    verdict: str
    reasons: list[str]
    figures: list[FigurePair]
    flames: list[FlameBox]
    plans: list[Part]
    tables: list[Block]


class CheckCard(NamedTuple):
    number: int  # Among the period's checks, from the oldest.
    own: str  # The change, and then what it was compared with.
    base: str
    about: str
    verdict: str
    answer: str
    worst: str
    output: str | None
    cases: list[CaseDetail]
    tools: list[Block]
    figures: list[Block]
    notes: list[str]
    accept: list[Block]


def check_cards(checks: list[Check | RouteCase], limits: PageLimits) -> list[CheckCard]:
    """The newest first."""
    shown = checks_to_show(checks)
    kept = {check.report_id for check in shown[: limits.scaled(len(shown))]}
    limits.note(len(kept), len(checks), "Checks", "the newest and those that failed")
    return [card_of(check, n, limits) for n, check in enumerate(checks, 1) if check.report_id in kept][::-1]


def card_of(check: Check | RouteCase, number: int, limits: PageLimits) -> CheckCard:
    cases = cases_of(check)
    moving = [case for case in cases if case.verdict != "PASS" or case.accepted]
    details = [*map(_detail, limits.first(moving, _CASES, f"What moved in check {number}", "the worst"))]
    worst = [
        f"{report.name_of(case)}: {', '.join(map(worse_text, case.reasons[:_NAMED]))}"
        for case in cases
        if case.reasons
    ]
    time = f"{check.timestamp[:19].replace('T', ' ')} UTC"
    if isinstance(check, RouteCase):
        about, answer = f"{page_title(check)} · {time}", "" if moving else "Nothing got worse."
        output, tools, notes, accept = None, [], doubts_of(check), []
    else:
        about = f"{check.service} · {time}" if check.service != UNNAMED else time
        answer, output, tools = report.answer(check), check.output, tool_blocks(check.scenarios)
        notes, accept = (
            [*report.notes_of(check), report.least_seen(check).strip()],
            report.accept_blocks(check),
        )
    return CheckCard(
        number,
        *_side_names(check),
        about,
        check.verdict,
        answer,
        "; ".join(capped(worst, _NAMED)),
        output,
        details,
        tools,
        report.figure_tables(limits.first(cases, 10 * _CASES, f"Figures of check {number}", "the worst")),
        [note for note in notes if note],
        accept,
    )


def _side_names(check: Check | RouteCase) -> tuple[str, str]:
    def named(name: str | None, revision: str | None) -> str:
        short = revision and short_revision(revision)
        return f"{name} ({short})" if name and short and name != revision else short or name or ""

    own = (
        named(check.branch, check.revision)
        if isinstance(check, Check)
        else named(None, check.current.revision)
    )
    if isinstance(check, Check) and check.base_name:
        return own or "the working tree", named(check.base_name, check.base_revision)
    base = next(
        (case.baseline for case in cases_of(check) if isinstance(case, RouteCase) and case.baseline), None
    )
    if base is None or base.purpose == "against":
        return own or "the change", base.url if base else "no baseline"
    return own or "the change", named(f"the baseline of {minute_text(base.timestamp)}", base.revision)


def _detail(case: Case) -> CaseDetail:
    changes = [c for c in case.metrics if (c.verdict != "PASS" or c.accepted) and c.current is not None]
    if any(change.metric == "total" for change in changes):
        changes = [change for change in changes if change.metric != "ttfb"]  # It says the same again.
    plans = {
        part.key: part
        for c in case.reasons + case.accepted
        for part in c.causes
        if part.plans and all(part.plans)
    }
    reasons, flames, blocks = reasons_of(case), [], []
    if isinstance(case, RouteCase):
        flames, blocks = _boxes(case.flames), [*report.work_table(case), *assets_table(case), *_replies(case)]
    return CaseDetail(
        report.name_of(case), case.verdict, reasons, [*map(_pair, changes)], flames, [*plans.values()], blocks
    )


def _replies(case: RouteCase) -> list[Block]:
    rows = [
        [IN_A_REPLY.get(own.kind or "", "{} differs").format(own.place)]
        for own in case.reply_differences or ()
    ]
    return tables(["How the reply differs"], rows)


def _pair(change: Change) -> FigurePair:
    values = change.baseline, change.current
    top, styles = (
        max(value or 0 for value in values) or 1,
        ("even", "win" if change.verdict == "IMPROVEMENT" else "loss"),
    )
    bars = (
        Chart((0, top), (-1, 1), 16).bar(n or 0, style).svg() for n, style in zip(values, styles, strict=True)
    )
    said = (
        [moved(*values, "" if change.metric == "cpu" else change.unit)] if change.baseline is not None else []
    )
    said += [f"95% interval {span_of(change.interval_pct)}"] if change.interval_pct else []
    said += [f"limit {amount(change.limit, change.unit)}"] if change.limit is not None else []
    sides = list(zip((amount(value, change.unit) for value in values), bars, strict=True))
    return FigurePair(label(change.metric), change.verdict, " · ".join(said), sides)


def _boxes(flames: list[Flame]) -> list[FlameBox]:
    whole, boxes = max((flame.start_ms + flame.current_ms for flame in flames), default=1), []
    for f in flames:
        is_clear = abs(rise := f.current_ms - f.baseline_ms) > max(_NOISE * whole, _MOVED * f.baseline_ms)
        style = "" if not is_clear else "shrank" if rise < 0 else "grew" if f.baseline_ms else "new"
        tip = f"{f.name} {f.place}: {step(f.baseline_ms, f.current_ms)} ms"
        places = (round(100 * ms / whole, 2) for ms in (f.start_ms, f.current_ms))
        boxes.append(FlameBox(printable(f.name), printable(tip), style, f.depth, *places))
    return boxes
