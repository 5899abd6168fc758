"""Blocks and markdown for the summary."""

from collections import Counter
from collections.abc import Sequence

from spanbench_analyzer.findings.periods import PreviousPeriod
from spanbench_analyzer.findings.savings import Comparison, Ranked, Saving, Unpaired
from spanbench_analyzer.findings.summary import Outlier, Summary
from spanbench_analyzer.metrics import RUN_METRICS, SAVING_METRICS
from spanbench_core.settings.modes import is_warm
from .bill.profile import profile_blocks
from .bill.usage import move_tables, usage_table
from .context import context_blocks, totals_notes, totals_table
from .figures import UNKNOWN, counted, dollars, interval, number, percent, period_text
from .formats.document import Block, Bullets, Heading, Paragraph, Table
from .formats.markdown import to_markdown
from .http.checks import http_blocks, page_changes_blocks
from .quote import dissent_text
from .ranking import ranking_blocks, server_blocks
from .revisions import changes_table
from .wording import worded

# How many rows of a long list each format shows. summary.json holds them all.
TERMINAL_ROWS = 6
MARKDOWN_ROWS = 200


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
    return to_markdown(summary_blocks(summary, MARKDOWN_ROWS), fields)


def summary_blocks(summary: Summary, limit: int) -> list[Block]:
    blocks: list[Block] = [Heading("spanbench summary", 1), Paragraph(scope_text(summary))]
    if summary.profile:
        subject = counted(summary.profile.run_count, "run")
        blocks += profile_blocks(summary.profile, subject, 0 if limit == TERMINAL_ROWS else limit)
    if summary.spending and (summary.profile or limit > TERMINAL_ROWS):
        spending = summary.spending
        blocks.append(Heading("Spending"))
        lists = [
            spending.projects,
            spending.models,
            *([spending.days[-limit:], spending.sessions] if limit > TERMINAL_ROWS else []),
        ]
        blocks += [block for rows in lists for block in _capped_table(usage_table(rows), limit)]
    if summary.previous_period:
        blocks += period_blocks(summary.previous_period, limit)
    if summary.ranking:
        blocks += ranking_blocks(summary.ranking)
    if summary.servers:
        blocks += server_blocks(summary.servers[:limit])
    comparisons = shown_comparisons(summary)
    for comparison in comparisons:
        blocks += _comparison_blocks(comparison, summary.baseline_mode, limit)
    if summary.run_count and not comparisons and not summary.profile:
        blocks.append(Paragraph(no_comparison_text(summary)))
    if summary.outliers:
        blocks += [Heading("Outliers (they stay in the totals)"), *outlier_blocks(summary.outliers, limit)]
    if summary.context:
        blocks += [Heading("Where the context went"), totals_table(summary.context)]
        blocks += totals_notes(summary.context[:limit])
        # On a terminal, the comparisons are the news when there are any.
        for context in summary.context[:limit] if limit > TERMINAL_ROWS or not comparisons else ():
            if details := context_blocks(context):
                blocks += [Heading(f"In {context.mode}:", 3), *details]
    if summary.http:
        blocks += http_blocks(summary.http)
    if summary.skipped:
        places = [f"log/{line.file}:{line.line}: line {line.problem}" for line in summary.skipped]
        blocks += [Heading(f"Skipped log lines: {summary.skipped_lines}"), Bullets(_capped(places, limit))]
    return blocks


def shown_comparisons(summary: Summary) -> list[Comparison]:
    """Those with something to say. The scope names the modes that share no scenario with the baseline."""
    return [c for c in summary.comparisons if c.scenario_count or _fails_alone(c)]


def _fails_alone(comparison: Comparison) -> bool:
    """Whether one mode failed a scenario that the other ran."""
    missing = Counter(entry.scenario_id for entry in comparison.unpaired)
    return any(
        missing[run.scenario_id] == 1 and Unpaired(run.scenario_id, run.mode) in comparison.unpaired
        for run in comparison.failed_runs
    )


def scope_text(summary: Summary) -> str:
    chosen = summary.options.selection
    statuses = ", ".join(f"{count:,} {status}" for status, count in summary.status_counts.items())
    text = counted(summary.run_count, "run") + (f" ({statuses})" if statuses else "")
    text += period_text(chosen.since, chosen.until)
    filters = {name: getattr(chosen, f"{name}s") for name in ("scenario", "tag", "mode", "revision")}
    text += "".join(f"; {name} {' or '.join(values)}" for name, values in filters.items() if values) + "."
    if summary.runs_outside:
        text += f" The log has {counted(summary.runs_outside, 'more run')}"
        if summary.undated_runs and any(chosen.bounds_ns):
            text += f", {summary.undated_runs} with no date"
        if summary.spending and any(chosen.bounds_ns) and not summary.run_count:
            text += ", begun outside this period. What was spent in it counts below"
        elif not summary.run_count:
            newest = f"; the newest is from {summary.newest_run_at[:10]}" if summary.newest_run_at else ""
            text += f"{newest}. Widen or drop --since and the filters to see them"
        text += "."
    shown = {c.mode for c in shown_comparisons(summary)}
    if apart := [
        c.mode for c in summary.comparisons if c.mode not in shown and (shown or not summary.profile)
    ]:
        text += f" No scenario is shared with {summary.baseline_mode} by {', '.join(_capped(apart, 8))}."
    if summary.superseded_runs:
        text += f" Comparisons leave out {counted(summary.superseded_runs, 'run')} of older revisions."
    return text


def no_comparison_text(summary: Summary) -> str:
    modes = [context.mode for context in summary.context]
    if summary.comparisons:
        return "Modes are compared on scenarios that both ran. Give such runs the same --scenario."
    if len(modes) == 1:
        return f"All runs are in {modes[0]}. Record the same scenarios in a second mode to see savings."
    return (
        f"No run is in the baseline mode, {summary.baseline_mode}, so no modes are compared. "
        f"Choose another with --baseline-mode {modes[0]}."
    )


def period_blocks(previous: PreviousPeriod, limit: int) -> list[Block]:
    blocks: list[Block] = [Heading(f"What changed since the period from {previous.since}")]
    pages = page_changes_blocks(previous.http[:limit], every_row=False)
    moves = move_tables(previous.spending, limit) if any(move.before for move in previous.spending) else []
    blocks += moves
    if not previous.run_count:
        return blocks + (pages if pages or moves else [Paragraph("That period has no runs to compare with.")])
    forms = {"run_count": number, "token_proxy": number, "input_tokens": number, "savings_pct": percent}
    rows = [
        [m.mode, *(f"{form(getattr(m.before, n))} → {form(getattr(m.now, n))}" for n, form in forms.items())]
        for m in previous.modes
    ]
    blocks.append(Table(["mode", "runs", "token proxy", "input tokens", "tokens saved"], rows))
    if not previous.changes:
        return [*blocks, Paragraph("No scenario that ran in both periods moved past a threshold."), *pages]
    return blocks + _capped_table(changes_table(previous.changes), limit) + pages


def _comparison_blocks(comparison: Comparison, baseline_mode: str, limit: int) -> list[Block]:
    title = f"{comparison.mode} against {baseline_mode}: {counted(comparison.scenario_count, 'scenario')}"
    savings: dict[str, Saving] = {metric: getattr(comparison, metric) for metric in SAVING_METRICS}
    rows = [
        [
            RUN_METRICS[metric].title,
            number(s.baseline),
            number(s.candidate),
            percent(s.savings_pct),
            interval(s.ci95),
        ]
        for metric, s in sorted(savings.items(), key=lambda entry: entry[0] != comparison.headline)
        if s.scenario_count or metric == "token_proxy" or RUN_METRICS[metric].is_milestone
    ]
    blocks: list[Block] = [Heading(title)]
    if comparison.scenario_count:
        blocks.append(
            Table(["sum of medians", baseline_mode, comparison.mode, "saved", "95% interval"], rows)
        )
    if 1 < comparison.scenario_count <= limit or (comparison.scenario_count and limit > TERMINAL_ROWS):
        blocks += _capped_table(scenarios_table(comparison), limit)
    return [*blocks, Bullets(comparison_notes(comparison, limit)), *claim_blocks(comparison, limit)]


def scenarios_table(comparison: Comparison) -> Table:
    headline = comparison.headline
    others = [
        name for name in SAVING_METRICS if name != headline and getattr(comparison, name).scenario_count
    ]
    figures = [(scenario, getattr(scenario, headline)) for scenario in comparison.scenarios]
    rows = [
        [
            s.scenario_id,
            f"{s.baseline_runs}/{s.candidate_runs}",
            *(number(own.baseline), number(own.candidate), percent(own.savings_pct)),
            *(percent(getattr(s, name).savings_pct) for name in others),
            f"{s.baseline_quality or UNKNOWN}/{s.candidate_quality or UNKNOWN}",
        ]
        for s, own in sorted(figures, key=lambda entry: entry[1].savings_pct or 0)  # Losses first.
    ]
    saved = [f"{RUN_METRICS[name].label} saved" for name in others]
    before = f"{RUN_METRICS[headline].label} before"
    return Table(["scenario", "runs", before, "after", "saved", *saved, "quality"], rows)


def comparison_notes(comparison: Comparison, limit: int) -> list[str]:
    def ranking(entries: list[Ranked]) -> str:
        return ", ".join(f"{entry.scenario_id} ({percent(entry.savings_pct)})" for entry in entries)

    notes = [dissent] if (dissent := dissent_text(comparison)) and not comparison.quote else []
    if len(comparison.scenarios) > 1 and comparison.headline_best:
        label = RUN_METRICS[comparison.headline].label
        notes += [
            f"Best by {label}: {ranking(comparison.headline_best)}",
            f"Worst by {label}: {ranking(comparison.headline_worst)}",
        ]
    if comparison.setup_ms is None:
        known = sum(scenario.setup_ms is not None for scenario in comparison.scenarios)
        notes.append(
            f"Setup: recorded in only {counted(known, 'scenario')}" if known else "Setup: none recorded"
        )
    elif not is_warm(comparison.mode):
        notes.append(f"Setup: {number(comparison.setup_ms)} ms a run, included in these times")
    else:
        runs = comparison.payback_runs
        payback = "no time saved pays it back" if runs is None else f"paid back after {counted(runs, 'run')}"
        notes.append(f"Setup: {number(comparison.setup_ms)} ms, left out of these times; {payback}")
    if comparison.money_metric == "cost_usd":
        notes.append(
            f"Money saved per 1,000 runs, at list prices and with the cache: "
            f"{dollars(comparison.money_saved_per_1000_runs)}"
        )
    elif comparison.money_saved_per_1000_runs is not None:
        notes.append(
            f"Money saved per 1,000 runs, by {RUN_METRICS[comparison.money_metric or 'token_proxy'].label}: "
            f"{comparison.money_saved_per_1000_runs:,.2f}"
        )
    if unpaired := [
        f"{entry.scenario_id} (no ok run in {entry.missing_mode})" for entry in comparison.unpaired
    ]:
        notes.append("Unpaired, so in no total: " + ", ".join(_capped(unpaired, limit)))
    if failed := [f"{run.run_id} ({run.scenario_id} in {run.mode})" for run in comparison.failed_runs]:
        notes.append("Failed or incomplete, so in no median: " + ", ".join(_capped(failed, limit)))
    return notes + [f"Caveat: {worded(caveat)}" for caveat in comparison.caveats]


def claim_blocks(comparison: Comparison, limit: int) -> list[Block]:
    if comparison.quote:
        return [Paragraph(f"Claim: {comparison.claim}. {worded(comparison.quote)}")]
    blocks: list[Block] = [
        Paragraph(f"Claim: {comparison.claim}, because:"),
        Bullets([*map(worded, comparison.claim_reasons)]),
    ]
    if comparison.claim_steps:
        blocks.append(
            Paragraph(
                f"A public claim needs: {'; '.join(_capped([*map(worded, comparison.claim_steps)], limit))}."
            )
        )
    return blocks


def outlier_blocks(outliers: list[Outlier], limit: int) -> list[Block]:
    rows = []
    for o in outliers:
        subject = [o.scenario_id, o.mode, o.run_id or "all, as a ratio to the baseline"]
        rows.append(
            [*subject, RUN_METRICS[o.metric].title, number(o.value), number(o.median), f"{o.score:+.2f}"]
        )
    columns = ["scenario", "mode", "run", "metric", "value", "median", "score"]
    return _capped_table(Table(columns, rows, "llllrrr"), limit)


def _capped(items: Sequence[str], limit: int) -> list[str]:
    return [*items[:limit], f"and {len(items) - limit} more"] if len(items) > limit else list(items)


def _capped_table(table: Table, limit: int) -> list[Block]:
    shown = Table(table.columns, table.rows[:limit], table.align)
    left = len(table.rows) - limit
    return [shown, Paragraph(f"{counted(left, 'more row')} in summary.json.")] if left > 0 else [shown]
