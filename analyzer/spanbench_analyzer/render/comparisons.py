"""Blocks for one mode against the baseline mode, and for outliers."""

from spanbench_analyzer.findings.savings import Comparison
from spanbench_analyzer.findings.summary import Outlier
from spanbench_core.metrics import RUN_METRICS, SAVING_METRICS
from spanbench_core.settings.modes import is_warm
from .figures import UNKNOWN, counted, dollars, duration, interval, measured, moved, number, saved
from .formats.document import Block, Bullets, Heading, Paragraph, Table
from .lists import capped, capped_table
from .quote import dissent_text
from .wording import worded


def comparison_blocks(comparison: Comparison, baseline_mode: str, limit: int) -> list[Block]:
    title = f"{comparison.mode} against {baseline_mode}: {counted(comparison.scenario_count, 'scenario')}"
    rows = []
    for name in sorted(SAVING_METRICS, key=lambda name: name != comparison.headline):
        metric, saving = RUN_METRICS[name], getattr(comparison, name)
        if saving.scenario_count or name == "token_proxy" or metric.is_milestone:
            unit, sums = metric.unit, (saving.baseline, saving.candidate)
            change = moved(*sums, unit), interval(saving.ci95, unit)
            rows.append([metric.label, *(measured(value, unit) for value in sums), *change])
    blocks: list[Block] = [Heading(title)]
    if comparison.scenario_count:
        columns = ["sum of medians", baseline_mode, comparison.mode, "change", "95% interval"]
        blocks.append(Table(columns, rows))
        blocks += capped_table(_scenarios_table(comparison), limit)
    return [*blocks, Bullets(comparison_notes(comparison, limit)), *claim_blocks(comparison, limit)]


def _scenarios_table(comparison: Comparison) -> Table:
    headline = comparison.headline
    known = (name for name in SAVING_METRICS if getattr(comparison, name).scenario_count)
    others = [RUN_METRICS[name] for name in known if name != headline]
    figures = [(scenario, getattr(scenario, headline)) for scenario in comparison.scenarios]
    rows = [
        [
            s.scenario_id,
            f"{s.baseline_runs}/{s.candidate_runs}",
            *(number(own.baseline), number(own.candidate), moved(own.baseline, own.candidate)),
            *(moved(getattr(s, m.name).baseline, getattr(s, m.name).candidate, m.unit) for m in others),
            f"{s.baseline_quality or UNKNOWN}/{s.candidate_quality or UNKNOWN}",
        ]
        for s, own in sorted(figures, key=lambda entry: entry[1].savings_pct or 0)  # Losses first.
    ]
    before = f"{RUN_METRICS[headline].label} before"
    return Table(["scenario", "runs", before, "after", "change", *(m.label for m in others), "quality"], rows)


def extremes_text(comparison: Comparison) -> str:
    if len(comparison.scenarios) < 2 or not comparison.headline_best:
        return ""
    ends = comparison.headline_best[0], comparison.headline_worst[0]
    best, worst = (f"{end.scenario_id} ({saved(end.savings_pct)})" for end in ends)
    return f"{comparison.mode} does best in {best}, and worst in {worst}."


def money_text(comparison: Comparison) -> str:
    money, basis = comparison.money_saved_per_1000_runs, comparison.money_metric
    if money is None or basis is None:
        return ""
    tokens = None if basis == "cost_usd" else RUN_METRICS[basis]
    how = f"at your price, by {tokens.label}" if tokens else "at list prices, with the cache"
    return f"1,000 runs of {comparison.mode} cost {dollars(abs(money))} {'more' if money < 0 else 'less'}, {how}."


def comparison_notes(comparison: Comparison, limit: int) -> list[str]:
    dissent = "" if comparison.quote else dissent_text(comparison)
    notes = [dissent, extremes_text(comparison), money_text(comparison)]
    if comparison.setup_ms is None:
        known = sum(scenario.setup_ms is not None for scenario in comparison.scenarios)
        where = f"recorded in only {counted(known, 'scenario')}" if known else "none recorded"
        notes.append(f"Setup: {where}")
    elif not is_warm(comparison.mode):
        notes.append(f"Setup: {duration(comparison.setup_ms)} a run, included in these times")
    else:
        runs = comparison.payback_runs
        payback = "no time saved pays it back" if runs is None else f"paid back after {counted(runs, 'run')}"
        notes.append(f"Setup: {duration(comparison.setup_ms)}, left out of these times; {payback}")
    if unpaired := [f"{own.scenario_id} (no ok run in {own.missing_mode})" for own in comparison.unpaired]:
        notes.append("Unpaired, so in no total: " + ", ".join(capped(unpaired, limit)))
    if failed := [f"{run.run_id} ({run.scenario_id} in {run.mode})" for run in comparison.failed_runs]:
        notes.append("Failed or incomplete, so in no median: " + ", ".join(capped(failed, limit)))
    return list(filter(None, notes))


def claim_blocks(comparison: Comparison, limit: int) -> list[Block]:
    """The sentence to publish, or the way to one. The reasons against it stand once, with the answer."""
    if comparison.quote:
        return [Paragraph(f"To quote: {worded(comparison.quote)}")]
    steps = "; ".join(capped([*map(worded, comparison.claim_steps)], min(limit, 6)))
    return [Paragraph(f"A public claim needs: {steps}.")] if steps else []


def outlier_blocks(outliers: list[Outlier], limit: int) -> list[Block]:
    columns = ["scenario", "mode", "run", "metric", "value", "median", "score"]
    return capped_table(Table(columns, [*map(_outlier_row, outliers)], "llllrrr"), limit)


def _outlier_row(o: Outlier) -> list[str]:
    label, unit = RUN_METRICS[o.metric].label, RUN_METRICS[o.metric].unit
    figures = (measured(n, unit) if o.run_id else saved(100 * (1 - n), unit) for n in (o.value, o.median))
    run = o.run_id or "all, against the baseline"
    return [o.scenario_id, o.mode, run, label, *figures, f"{o.score:+.2f}"]
