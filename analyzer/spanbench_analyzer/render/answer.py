"""What a summary says first: its answer in words, what it covers, and what qualifies it."""

from collections import Counter

from spanbench_analyzer.findings import caveats
from spanbench_analyzer.findings.ranking import Ranking
from spanbench_analyzer.findings.savings import Comparison, Unpaired
from spanbench_analyzer.findings.summary import Summary
from spanbench_core.metrics import RUN_METRICS
from .bill.profile import headline_text
from .clients import disagreement_text
from .figures import counted, moved, number, period_text, short_revision
from .gate.pages import check_alarms, pages_text
from .wording import few, worded

ESTIMATES = {
    "context_proxy": "The context proxy is an estimate of the tokens that a model reads: a quarter of the characters "
    "of tool schemas and results, as each turn resends them.",
    "token_proxy": "The token proxy is an estimate: a quarter of the characters that tools returned.",
}


def answer_text(summary: Summary) -> str:
    if summary.ranking and not summary.profile:
        return _ranking_answer(summary, summary.ranking)
    if summary.profile:
        return headline_text(summary.profile, counted(summary.profile.run_count, "run"))
    if failing := [c.mode for c in shown_comparisons(summary)]:
        return f"{few(failing)} cannot be compared with {summary.baseline_mode}: no scenario has an ok run of both."
    if summary.run_count:
        return f"There is nothing to compare yet. {no_comparison_text(summary)}"
    if alarms := http_alarms(summary):
        return " ".join(alarms)
    if checked := [entry for entry in summary.http if entry.verdict]:
        return f"Nothing got worse in the newest check of {pages_text(checked)}."
    if summary.http:
        return "No page was checked since its baseline."
    return "Nothing to report: no run and no HTTP measurement falls within this period and these filters."


def _ranking_answer(summary: Summary, ranking: Ranking) -> str:
    usual = next(entry for entry in ranking.modes if entry.mode == ranking.against)
    best = next(entry for entry in ranking.modes if entry is not usual)
    if best.value is None or usual.value is None:
        return f"What {best.mode} and {usual.mode} read is unknown, so they cannot be ranked."
    if best.doubts:
        return f"No mode is shown to beat {usual.mode}. {best.mode} does less: {worded(best.doubts[0])}."
    if disagreement := disagreement_text(ranking):
        return disagreement
    change, label = moved(usual.value, best.value), RUN_METRICS[ranking.metric].label
    text = (
        f"reads {change.replace('up from 0', 'more')} {'as' if change == 'the same' else 'than'} {usual.mode}"
    )
    text += f" ({number(best.value)} against {number(usual.value)}, by {'the ' * ('proxy' in label)}{label}"
    text += f", over {counted(ranking.scenario_count, 'scenario')})."
    if len(ranking.modes) == 2:
        text = f"{best.mode} {text}"
    elif ranking.modes[0] is usual:
        text = f"No mode beats {usual.mode}. The nearest, {best.mode}, {text}"
    else:
        text = f"{best.mode} comes first, and {text}"
    if best.value > usual.value and best.schema_pct and best.schema_pct > 50:
        text += f" {best.schema_pct:.0f}% of that is its tool schemas."
    is_unsure = any(c.saving.could_be_chance for c in summary.comparisons if c.mode == best.mode)
    text += " That could be chance." * is_unsure
    return text + f" In dollars, {ranking.winner} is the cheapest for every client." * bool(ranking.cheapest)


def http_alarms(summary: Summary) -> list[str]:
    return check_alarms(summary.checks, summary.http)


def claim_text(summary: Summary) -> str:
    """Empty where no modes are compared."""
    comparisons = shown_comparisons(summary)
    public, internal = ([c.mode for c in comparisons if bool(c.quote) is side] for side in (True, False))
    if public and internal:
        return f"Claim: public-claim-worthy for {few(public)}, and internal-only for {few(internal)}"
    return f"Claim: {comparisons[0].claim}" if comparisons else ""


def reason_lines(summary: Summary) -> list[str]:
    """Why a comparison is internal-only."""
    comparisons = shown_comparisons(summary)
    return [_about(shared, len(comparisons)) for shared in caveats.reasons_once(comparisons)]


def caveat_lines(summary: Summary, only_telling: bool) -> list[str]:
    """With `only_telling`, those that change how the answer reads."""
    comparisons = shown_comparisons(summary)
    modes = {summary.baseline_mode, *(c.mode for c in comparisons)}
    contexts = [c for c in summary.context if c.mode in modes or not (only_telling and comparisons)]
    return [
        *(_about(shared, len(contexts)) for shared in caveats.run_caveats_once(contexts, only_telling)),
        *(_about(shared, len(comparisons)) for shared in caveats.comparison_caveats_once(comparisons)),
    ]


def _about(shared: caveats.Shared, mode_count: int) -> str:
    modes = "" if len(shared.modes) == mode_count else f"{few(shared.modes)}: "
    return modes + worded(shared.note)


def shown_comparisons(summary: Summary) -> list[Comparison]:
    """Those with something to say, as they rank. The scope names the others."""
    ranked = summary.ranking.modes if summary.ranking else []
    places = {entry.mode: place for place, entry in enumerate(ranked)}
    shown = (c for c in summary.comparisons if c.scenario_count or _fails_alone(c))
    return sorted(shown, key=lambda comparison: places.get(comparison.mode, len(places)))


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
    text = f"{counted(summary.run_count, 'run')} ({statuses})" if statuses else "No run"
    if summary.http:
        text = f"{text} and " * bool(statuses) + pages_text(summary.http)
    text += period_text(chosen.since, chosen.until)
    filters = {name: getattr(chosen, f"{name}s") for name in ("scenario", "tag", "mode", "revision")}
    text += "".join(f"; {name} {' or '.join(values)}" for name, values in filters.items() if values) + "."
    if (
        any(chosen.bounds_ns)
        and summary.run_count
        and (spending := summary.spending)
        and spending.session_count > summary.run_count
    ):
        text = f"{counted(spending.session_count, 'run')} spent in this period. Begun in it: {text}"
    if summary.options.unread:
        text += " The log has more runs, outside this period."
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
    apart = [c.mode for c in summary.comparisons if c.mode not in shown]
    if apart and (shown or not summary.profile):
        text += f" Not compared, for lack of a scenario in common with {summary.baseline_mode}: {few(apart)}."
    if summary.superseded_runs:
        kept = {s.candidate_revision for c in summary.comparisons for s in c.scenarios}
        names = sorted(short_revision(revision) for revision in kept if revision)
        named = f" are of {few(names)}, and" if names else ""
        text += f" Comparisons{named} leave out {counted(summary.superseded_runs, 'run')} of older revisions."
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
