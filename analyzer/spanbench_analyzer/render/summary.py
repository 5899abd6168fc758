"""Blocks and markdown for the summary: one screen of it, and all of it."""

from collections.abc import Callable

from spanbench_analyzer.findings.periods import PreviousPeriod
from spanbench_analyzer.findings.ranking import Ranking
from spanbench_analyzer.findings.summary import Summary
from . import answer
from .bill.profile import cause_blocks, detail_blocks
from .bill.usage import cost_text, costliest_text, move_tables, move_text, note_blocks, usage_table
from .clients import client_blocks
from .comparisons import comparison_blocks, extremes_text, money_text, outlier_blocks
from .context import context_blocks, totals_notes, totals_table
from .figures import counted, number, saved
from .formats.document import Block, Heading, Paragraph, Table
from .formats.markdown import to_markdown
from .gate.pages import http_blocks
from .gate.report import case_blocks
from .lists import bullets, capped, capped_table, titled
from .quote import dissent_text
from .ranking import ranking_notes, ranking_table, server_blocks

MOST_ROWS = 200  # Of a list in full. summary.json holds them all.
_BRIEF_ROWS = 8
_BRIEF_NOTES = 3


def summary_markdown(summary: Summary) -> str:
    selection = summary.options.selection
    fields = {
        "type": "summary",
        "since": selection.since,
        "until": selection.until,
        "run_count": summary.run_count,
        "baseline_mode": summary.baseline_mode,
        "skipped_lines": summary.skipped_lines,
        "evidence": summary.evidence.digest,
    }
    return to_markdown(summary_blocks(summary), fields)


def brief_blocks(summary: Summary) -> list[Block]:
    """The answer, and what a reader must know before acting on it."""
    blocks: list[Block] = [Paragraph(answer.answer_text(summary))]
    notes, spending = [], summary.spending
    if profile := summary.profile:
        blocks += cause_blocks(profile) + note_blocks(profile.caveats, profile.total)
        if spending and spending.session_count > 1:
            blocks.append(Paragraph(costliest_text(spending.sessions[0])))
    else:
        if summary.ranking:
            table = ranking_table(summary.ranking, summary.comparisons, in_full=False)
            blocks += capped_table(table, _BRIEF_ROWS, "with --verbose")
            if len(summary.ranking.modes) <= _BRIEF_ROWS:
                blocks += client_blocks(summary.ranking, summary.options.clients, in_full=False)
            notes = ranking_notes(summary.ranking) + _lead_notes(summary, summary.ranking)
        elif summary.context:
            blocks += capped_table(totals_table(summary.context), _BRIEF_ROWS)
        caveats = capped(answer.caveat_lines(summary, only_telling=True), _BRIEF_NOTES)
        notes += [f"Caveat: {line}." for line in caveats]
        if spending and spending.total.cost_usd:
            notes.append(f"All model calls cost {cost_text(spending.total)}. `analyze profile` says why.")
    if summary.previous_period:
        notes += _period_notes(summary.previous_period)
    notes += answer.http_alarms(summary) if summary.run_count else []
    if summary.http and not summary.run_count:
        worst_first = sorted(summary.http, key=lambda entry: entry.verdict not in ("REGRESSION", "ERROR"))
        blocks += http_blocks(worst_first[:_BRIEF_ROWS])[1:]
    if skipped := summary.skipped_lines:
        notes.append(f"{counted(skipped, 'log line')} could not be read, so figures may be missing.")
    blocks += bullets(notes) + _claim_blocks(summary, _BRIEF_NOTES)
    return [*blocks, Paragraph(f"{answer.scope_text(summary)} --verbose has the rest.")]


def _lead_notes(summary: Summary, ranking: Ranking) -> list[str]:
    """About the mode that the answer names."""
    ranked = {entry.mode for entry in ranking.modes}
    lead = next((own for own in answer.shown_comparisons(summary) if own.mode in ranked), None)
    notes = [extremes_text(lead), money_text(lead), dissent_text(lead)] if lead else []
    if outliers := len(summary.outliers):
        notes.append(f"The totals hold {counted(outliers, 'outlier')}, which --verbose names.")
    return list(filter(None, [*notes, answer.ESTIMATES.get(ranking.metric)]))


def _period_notes(previous: PreviousPeriod) -> list[str]:
    worse = [f"{c.scenario_id} in {c.mode}" for c in previous.changes if c.verdict == "REGRESSION"]
    worse += [page.name or page.url for page in previous.http if page.verdict == "REGRESSION"]
    moves = [move for move in previous.spending if move.key == "project"]
    notes = [move_text(moves[0])] if any(move.before for move in moves) else []
    if names := capped(list(dict.fromkeys(worse)), _BRIEF_NOTES):
        notes.append(f"Worse than in the period before: {', '.join(names)}.")
    return notes


def _claim_blocks(summary: Summary, limit: int) -> list[Block]:
    claim, reasons = answer.claim_text(summary), capped(answer.reason_lines(summary), limit)
    quotable = " --verbose has the sentence to quote." * (limit == _BRIEF_NOTES)
    text = f"{claim}, because:" if reasons else f"{claim}.{quotable}"
    return [Paragraph(text), *bullets(reasons)] if claim else []


def summary_blocks(summary: Summary, limit: int = MOST_ROWS) -> list[Block]:
    blocks: list[Block] = [Heading("spanbench summary", 1), Paragraph(answer.answer_text(summary))]
    if summary.ranking:
        estimate = (
            [answer.ESTIMATES[summary.ranking.metric]] if summary.ranking.metric in answer.ESTIMATES else []
        )
        blocks += [ranking_table(summary.ranking, summary.comparisons, in_full=True)]
        blocks += bullets(ranking_notes(summary.ranking) + estimate)
    blocks += [*_claim_blocks(summary, limit), Paragraph(answer.scope_text(summary))]
    blocks += bullets(answer.http_alarms(summary) if summary.run_count else [])
    if profile := summary.profile:
        blocks += cause_blocks(profile, in_full=True) + detail_blocks(profile, limit)
        blocks += note_blocks(profile.caveats, profile.total)
    blocks += titled("Caveats", bullets(capped(answer.caveat_lines(summary, only_telling=False), limit)))
    if spending := summary.spending:
        lists = spending.projects, spending.models, spending.days[-limit:], spending.sessions
        blocks += titled("Spending", [b for rows in lists for b in capped_table(usage_table(rows), limit)])
    if summary.previous_period:
        blocks += period_blocks(summary.previous_period, limit)
    if summary.ranking:
        blocks += client_blocks(summary.ranking, summary.options.clients, in_full=True)
    if summary.servers:
        blocks += server_blocks(summary.servers[:limit])
    for comparison in answer.shown_comparisons(summary):
        blocks += comparison_blocks(comparison, summary.baseline_mode, limit)
    if summary.outliers:
        blocks += [Heading("Outliers (they stay in the totals)"), *outlier_blocks(summary.outliers, limit)]
    if contexts := summary.context:
        blocks += [Heading("Where the context went"), totals_table(contexts), *totals_notes(contexts[:limit])]
    for context in contexts[:limit]:
        blocks += titled(f"In {context.mode}:", context_blocks(context), 3)
    blocks += http_blocks(summary.http)
    places = [f"log/{line.file}:{line.line}: line {line.problem}" for line in summary.skipped]
    return blocks + titled(f"Skipped log lines: {summary.skipped_lines}", bullets(capped(places, limit)))


def period_blocks(previous: PreviousPeriod, limit: int) -> list[Block]:
    blocks: list[Block] = [Heading(f"What changed since the period from {previous.since}")]
    pages = case_blocks(previous.http[:limit])
    moves = move_tables(previous.spending, limit) if any(move.before for move in previous.spending) else []
    blocks += moves
    if not previous.run_count:
        return blocks + (pages if pages or moves else [Paragraph("That period has no runs to compare with.")])
    forms: dict[str, Callable[[float | None], str]]
    forms = {"run_count": number, "token_proxy": number, "input_tokens": number, "savings_pct": saved}
    rows = [
        [m.mode, *(f"{form(getattr(m.before, n))} → {form(getattr(m.now, n))}" for n, form in forms.items())]
        for m in previous.modes
    ]
    blocks.append(Table(["mode", "runs", "token proxy", "input tokens", "against the baseline"], rows))
    if not previous.changes:
        return [*blocks, Paragraph("No scenario that ran in both periods moved past a threshold."), *pages]
    return blocks + case_blocks(previous.scenarios[:limit]) + pages
