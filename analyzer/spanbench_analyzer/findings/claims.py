"""Whether a comparison may be published; if not, why, and what would change that."""

import copy
from collections.abc import Collection, Iterator, Mapping, Sequence

from spanbench_core.notes import Note
from spanbench_core.settings import Client
from spanbench_core.settings.modes import is_warm
from .headline import Pair, total_of
from .runs.cells import Cell, mixes_schema_bases, quality_drops
from .savings import Comparison

MIN_RUNS = 5
_ANSWER_KEY, _FRESH_STORE = Note("answer_key"), Note("fresh_store")
_NEED_ANSWER_KEY = ("unknown_times", "unknown_quality")

Obstacle = tuple[Note, list[Note]]  # A reason, and the steps that remove it.


def judge_claim(
    comparison: Comparison,
    pairs: list[Pair],
    baseline_mode: str,
    filtered_out: Sequence[str],
    damaged_runs: Collection[str],
    internal: str | None,
    clients: Mapping[str, Client],
) -> None:
    """Fill in the comparison's claim, reasons, steps and quote."""
    cells = [cell for pair in pairs for cell in pair]
    obstacles = [
        *_about_runs(cells, damaged_runs, internal),
        *_about_scenarios(comparison, pairs, filtered_out),
    ]
    comparison.claim_reasons = [reason for reason, _ in obstacles]
    steps = {repr(step): step for _, steps in obstacles for step in steps}.values()
    comparison.claim_steps = sorted(steps, key=lambda step: step != _ANSWER_KEY)  # No run helps without it.
    if not obstacles:
        comparison.claim = "public-claim-worthy"
        comparison.claim_clients = [own.client for own in comparison.clients if own.is_clear]
        figures = [getattr(scenario, comparison.headline) for scenario in comparison.scenarios]
        comparison.quote = Note(
            "quote",
            comparison=copy.copy(comparison),
            baseline_mode=baseline_mode,
            clients=clients,
            is_warm=is_warm(comparison.mode),
            fewest_runs=min(cell.worthy_count for cell in cells),
            losses=sum((own.candidate or 0) > (own.baseline or 0) for own in figures),
            labels={
                name: sorted({text for cell in cells for text in cell.labels[name]})
                for name in ("driver", "servers", "models")
            },
            revisions=sorted({cell.revision for cell in cells if cell.revision}),
            fixed_chars=round((total_of([cell for _, cell in pairs], "fixed_chars") or 0) / len(pairs)),
        )


def shortcomings(pairs: list[Pair]) -> Iterator[Note]:
    """How the candidate does less than the baseline, which makes it look cheap."""
    if worse := [cell.scenario_id for base, cell in pairs if quality_drops(base, cell)]:
        yield Note("quality_drops", names=worse)
    if names := _more_of("tool_errors", pairs):
        yield Note("more_failed_calls", names=names)
    # An agent's search may well find nothing, but nobody plans one to.
    if names := _more_of("empty_results", [pair for pair in pairs if pair[1].is_plan]):
        yield Note("more_empty_results", names=names)


def _more_of(name: str, pairs: list[Pair]) -> list[str]:
    """The scenarios with more in a mean run, if the total is higher too; else those with more in every run."""
    known = [(base, cell) for base, cell in pairs if base.known(name) and cell.known(name)]
    rises = {cell.scenario_id: (cell.mean(name) or 0) - (base.mean(name) or 0) for base, cell in known}
    if round(sum(rises.values()), 9) > 0:
        return [scenario_id for scenario_id, rise in rises.items() if rise > 0]
    return [cell.scenario_id for base, cell in known if min(cell.known(name)) > max(base.known(name))]


def _more_runs(count: int, cell: Cell) -> Note:
    return Note("more_runs", runs=count, scenario=cell.scenario_id, mode=cell.mode)


def _about_runs(cells: list[Cell], damaged_runs: Collection[str], internal: str | None) -> Iterator[Obstacle]:
    for reason in sorted({*(reason for cell in cells for reason in cell.internal), internal or ""} - {""}):
        yield Note("internal", reason=reason), [Note("not_internal")]
    if short := [cell for cell in cells if cell.worthy_count < MIN_RUNS]:
        steps = [_more_runs(MIN_RUNS - cell.worthy_count, cell) for cell in short]
        yield Note("too_few_worthy", least=MIN_RUNS, scenarios=len({c.scenario_id for c in short})), steps
    # A median is only as good as most of the runs behind it.
    if outnumbered := [cell for cell in cells if MIN_RUNS <= cell.worthy_count <= len(cell.ok_run_ids) / 2]:
        steps = [_more_runs(len(cell.ok_run_ids) - 2 * cell.worthy_count + 1, cell) for cell in outnumbered]
        yield Note("outnumbered", names=[cell.scenario_id for cell in outnumbered]), steps
    short += outnumbered
    for text, code in sorted({(reason["text"], reason["code"]) for cell in short for reason in cell.reasons}):
        names = [cell.scenario_id for cell in short if {"text": text, "code": code} in cell.reasons]
        yield Note("unworthy_runs", text=text, names=names), [_ANSWER_KEY] if code in _NEED_ANSWER_KEY else []
    if damaged := [run for cell in cells for run in cell.ok_run_ids if run in damaged_runs]:
        yield Note("damaged_runs", names=damaged), [Note("whole_log")]


def _about_scenarios(
    comparison: Comparison, pairs: list[Pair], filtered_out: Sequence[str]
) -> Iterator[Obstacle]:
    mode, bounds = comparison.mode, comparison.saving.ci95
    if unpaired := comparison.unpaired:
        steps = [
            Note("first_runs", runs=MIN_RUNS, scenario=u.scenario_id, mode=u.missing_mode) for u in unpaired
        ]
        yield Note("unpaired", names=[entry.scenario_id for entry in unpaired]), [*steps, _FRESH_STORE]
    if filtered_out:
        yield Note("filtered_out", names=filtered_out), [Note("every_scenario"), _FRESH_STORE]
    if failed := [run.scenario_id for run in comparison.failed_runs if run.mode == mode]:
        yield Note("failed_runs", runs=len(failed), mode=mode, names=failed), [Note("no_failures", mode=mode)]
    for reason in shortcomings(pairs):
        step = "equal_answers" if reason.code == "quality_drops" else "working_calls"
        yield reason, [Note(step, mode=mode)]
    # Whoever wrote a plan knew the answer, and a model has to find it.
    if unlike := [cell.scenario_id for base, cell in pairs if base.is_plan != cell.is_plan]:
        yield Note("plan_against_agent", names=unlike), [Note("like_drivers")]
    if pairs and bounds is None:
        yield Note("no_interval"), []
    elif comparison.clients:
        yield from [(Note("no_clear_client"), [Note("more_evidence")])] * (
            not any(c.is_clear for c in comparison.clients)
        )
    elif bounds and bounds[0] <= 0 <= bounds[1]:
        yield Note("includes_zero", bounds=bounds), [Note("more_evidence")]
    real = comparison.input_tokens.savings_pct
    if real is not None and real * (comparison.saving.savings_pct or 0) < 0:
        code = "usage_went_up" if real < 0 else "usage_went_down"
        yield Note(code, pct=abs(real)), [Note("agreeing_usage")]
    if other := comparison.dissent.get("structured"):
        yield Note("structured_reverses", pct=other.savings_pct), [Note("agreeing_structured")]
    if comparison.headline == "context_proxy" and mixes_schema_bases(cell for pair in pairs for cell in pair):
        yield Note("schemas_unlike"), [Note("fresh_runs")]
    if pairs and is_warm(mode) and comparison.setup_ms is None:
        yield Note("unknown_setup", mode=mode), [Note("record_setup", mode=mode)]
