"""The sentence for each code that a finding can carry. Nothing reads these back."""

from collections.abc import Callable, Sequence
from string import Formatter
from typing import Any

from spanbench_core.metrics import METRICS
from spanbench_core.notes import Note
from .bill.sentences import BILL_SENTENCES
from .figures import counted, interval, number, percent, saved
from .gate.sentences import GATE_SENTENCES
from .quote import quote

_MAX_NAMED = 3

# `{runs:#run}` gives "1 run" or "2 runs". The other formats are in _FORMS.
_SENTENCES = {
    **GATE_SENTENCES,
    **BILL_SENTENCES,
    # The bill.
    "unpriced": "No price is known for {names:few}, so no cost includes it. Add one under [prices] in spanbench.toml",
    "bill_scripted": "The model was a script, so nothing was spent, and these figures are estimates",
    "bill_unread": "In {count:#run}, the source holds calls that are not read, or lacks their usage",
    "bill_unmetered": "Usage is missing for {count:#model call}",
    "bill_lost": "{count:#record} could not be read, and may have held calls",
    "bill_totals": "{count:#input token} are given only as totals, so they count as unexplained",
    "bill_no_tools": "No tool calls were captured in {count:#run}, so their results count as unexplained",
    "bill_unsized": "The size is unknown for {count:#tool result}, so any tokens of theirs count as unexplained",
    "bill_cache_unknown": "Cache reads are not reported for {count:#model call}, so their input is priced as uncached",
    "bill_logged": "In {runs:#run}, {text}",
    # A comparison's caveats.
    "covers_some": "{metric:label} covers {part} of {whole} scenarios",
    "medians_leave_out": "{metric:label} is unknown for {runs} of the ok runs, which its medians leave out",
    "mixed_revisions": "the two modes ran at different revisions in {part} of {whole} scenarios",
    "in_runs": "in runs of {mode}, {caveat}",
    "more_caveats": "the run records have {kinds} more kinds of caveat",
    # Reasons against a claim.
    "internal": "marked internal: {reason}",
    "too_few_worthy": "fewer than {least} claim-worthy runs per mode in {scenarios:#scenario}",
    "outnumbered": "half or more of a mode's runs are not claim-worthy in {names:few}",
    "unworthy_runs": "{text} (runs of {names:few})",
    "damaged_runs": "run {names:few} has calls that were lost, cut short or not read",
    "unpaired": "not run in both modes: {names:few}",
    "filtered_out": "filtered out: {names:few}",
    "failed_runs": "{runs:#run} of {mode} failed or did not finish ({names:few})",
    "quality_drops": "answer quality drops in {names:few}",
    "more_failed_calls": "more tool calls fail in {names:few}",
    "more_empty_results": "more results are empty in {names:few}",
    "plan_against_agent": "a plan, whose author knew the answer, is compared with an agent in {names:few}",
    "no_interval": "there are too few runs for an interval",
    "includes_zero": "the difference could be chance: its 95% interval is {bounds:interval}",
    "no_clear_client": "the difference in dollars could be chance for every client",
    "usage_went_up": "real input tokens went up {pct:percent}, against the proxy",
    "usage_went_down": "real input tokens went down {pct:percent}, against the proxy",
    "structured_reverses": "it is the other way, {pct:saved}, where a client hands the model structuredContent",
    "unknown_setup": "the setup cost of {mode} is unknown",
    # What a claim needs.
    "answer_key": "an [expect] answer key in the scenario file, or marks",
    "fresh_store": "or, if those scenarios were only trials, a fresh --store",
    "not_internal": "runs and a summary that are not marked internal",
    "more_runs": "{runs:#more run} of {scenario} in {mode}",
    "first_runs": "{runs} runs of {scenario} in {mode}",
    "whole_log": "a new revision's runs, with a whole log",
    "every_scenario": "a summary of every scenario",
    "no_failures": "a new revision at which no run of {mode} fails",
    "equal_answers": "answers in {mode} as good as the baseline's",
    "working_calls": "calls in {mode} that work as often as the baseline's",
    "like_drivers": "plans in both modes, or in neither",
    "more_evidence": "more scenarios or runs, if the saving is real",
    "agreeing_usage": "real usage in every run, which then takes the place of the proxy",
    "agreeing_structured": "results whose text and structuredContent are of like size",
    "fresh_runs": "a new revision's runs in both modes",
    "record_setup": "runs of {mode} that record their setup: a `setup` command or a setup() block",
    # A history's caveats.
    "failed_measurements": "left out {count:#failed measurement}{is_newest:newest}",
    "unlike_measurements": "left out {count:#measurement} of another status, method or compression",
    "no_baseline": "no baseline in this period, so drift counts from the first check",
    "failed_points": "left out {count:#failed or incomplete run}",
    "undated_points": "left out {count:#run} without a start time",
    "unknown_points": "{metric:label} is unknown for {part} of {whole} runs{is_newest:newest}",
    "search_cut": "changes were sought in the newest {count} points only",
}


def worded(value: object) -> str:
    """A note's sentence; anything else as plain text."""
    if not isinstance(value, Note):
        return "" if value is None else str(value)
    if value.code in _COMPOSED:
        return _COMPOSED[value.code](**value.values)
    return _Words().format(_SENTENCES[value.code], **value.values)


class _Words(Formatter):
    def format_field(self, value: Any, form: str) -> str:
        return counted(value, form[1:]) if form.startswith("#") else _FORMS[form](value)


def few(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MAX_NAMED} more" if len(distinct) > _MAX_NAMED else ""
    return ", ".join(distinct[:_MAX_NAMED]) + more


def _run_caveat(text: str, part: int | None, whole: int | None, runs: int, varies: bool, **_: object) -> str:
    said = text.format(part, whole) if part is not None else f"{text}, or the like" if varies else text
    return f"{said} ({counted(runs, 'run')})"


_FORMS: dict[str, Callable[[Any], str]] = {
    "": worded,
    "few": few,
    "label": lambda name: METRICS[name].label,
    "number": number,
    "whole": "{:,.0f}".format,
    "because": lambda problems: "".join(f": {problem}" for problem in problems[:1]),
    "percent": percent,
    "saved": saved,
    "interval": interval,
    "chars": lambda tokens: str(3 * tokens),  # Code and logs have about so many.
    "twice": lambda tokens: str(2 * tokens),
    "of_gemini_window": lambda tokens: f"{tokens / 2**20:.3f}",
    "how_often": lambda calls: f"once in {calls} calls" if calls else "on every call",
    "newest": lambda is_newest: ", the newest among them" * is_newest,
}
_COMPOSED: dict[str, Callable[..., str]] = {
    "several": lambda notes: "; ".join(map(worded, notes)),
    "run_caveat": _run_caveat,
    "quote": quote,
}
