"""Whether a comparison may be published; if not, why, and what would change that."""

from collections.abc import Collection, Iterator, Sequence

from spanbench_analyzer.findings.runs.cells import Cell, quality_drops
from spanbench_analyzer.findings.savings import Comparison, Pair, is_warm
from spanbench_analyzer.render.formats.document import counted, interval, number, percent

MIN_RUNS = 5
_MAX_NAMED = 3
_ANSWER_KEY = "an [expect] answer key in the scenario file, or marks"
_FRESH_STORE = "or, if those scenarios were only trials, a fresh --store"

Obstacle = tuple[str, list[str]]  # A reason, and the steps that remove it.


def judge_claim(
    comparison: Comparison,
    pairs: list[Pair],
    baseline_mode: str,
    filtered_out: Sequence[str],
    damaged_runs: Collection[str],
    internal: str | None,
) -> None:
    """Fill in the comparison's claim, reasons, steps and quote."""
    cells = [cell for pair in pairs for cell in pair]
    obstacles = [
        *_about_runs(cells, damaged_runs, internal),
        *_about_scenarios(comparison, pairs, filtered_out),
    ]
    comparison.claim_reasons = [reason for reason, _ in obstacles]
    steps = dict.fromkeys(step for _, steps in obstacles for step in steps)
    comparison.claim_steps = sorted(steps, key=lambda step: step != _ANSWER_KEY)  # No run helps without it.
    if not obstacles:
        comparison.claim = "public-claim-worthy"
        comparison.quote = _quote(comparison, baseline_mode, min(cell.worthy_count for cell in cells))


def _about_runs(cells: list[Cell], damaged_runs: Collection[str], internal: str | None) -> Iterator[Obstacle]:
    for reason in sorted({*(reason for cell in cells for reason in cell.internal), internal or ""} - {""}):
        yield f"marked internal: {reason}", ["runs and a summary that are not marked internal"]
    if short := [cell for cell in cells if cell.worthy_count < MIN_RUNS]:
        scenarios = counted(len({cell.scenario_id for cell in short}), "scenario")
        steps = [
            f"{counted(MIN_RUNS - cell.worthy_count, 'more run')} of {cell.scenario_id} in {cell.mode}"
            for cell in short
        ]
        yield f"fewer than {MIN_RUNS} claim-worthy runs per mode in {scenarios}", steps
    # A median is only as good as most of the runs behind it.
    outnumbered = [cell for cell in cells if MIN_RUNS <= cell.worthy_count <= len(cell.ok_run_ids) / 2]
    if outnumbered:
        steps = [
            f"{counted(len(cell.ok_run_ids) - 2 * cell.worthy_count + 1, 'more run')} "
            f"of {cell.scenario_id} in {cell.mode}"
            for cell in outnumbered
        ]
        names = _named([cell.scenario_id for cell in outnumbered])
        yield f"half or more of a mode's runs are not claim-worthy in {names}", steps
    short += outnumbered
    for reason in sorted({reason for cell in short for reason in cell.reasons}):
        affected = [cell.scenario_id for cell in short if reason in cell.reasons]
        needs_key = reason.endswith("is unknown")  # Said of the two times, and of quality.
        yield f"{reason} (runs of {_named(affected)})", [_ANSWER_KEY] if needs_key else []
    if damaged := [run for cell in cells for run in cell.ok_run_ids if run in damaged_runs]:
        yield (
            f"log lines of run {_named(damaged)} could not be read",
            ["a new revision's runs, with a whole log"],
        )


def _about_scenarios(
    comparison: Comparison, pairs: list[Pair], filtered_out: Sequence[str]
) -> Iterator[Obstacle]:
    mode, bounds = comparison.mode, comparison.token_proxy.ci95
    if unpaired := comparison.unpaired:
        steps = [f"{MIN_RUNS} runs of {entry.scenario_id} in {entry.missing_mode}" for entry in unpaired]
        yield (
            f"not run in both modes: {_named([entry.scenario_id for entry in unpaired])}",
            [*steps, _FRESH_STORE],
        )
    if filtered_out:
        yield f"filtered out: {_named(filtered_out)}", ["a summary of every scenario", _FRESH_STORE]
    if failed := [run.scenario_id for run in comparison.failed_runs if run.mode == mode]:
        step = f"a new revision at which no run of {mode} fails"
        yield f"{counted(len(failed), 'run')} of {mode} failed or did not finish ({_named(failed)})", [step]
    if worse := [cell.scenario_id for base, cell in pairs if quality_drops(base, cell)]:
        yield f"answer quality drops in {_named(worse)}", [f"answers in {mode} as good as the baseline's"]
    if pairs and bounds is None:
        yield "the token saving has no interval", []
    elif bounds and bounds[0] <= 0 <= bounds[1]:
        step = "more scenarios or runs, if the saving is real"
        yield f"the token saving's interval ({interval(bounds)}) includes zero", [step]
    real = comparison.input_tokens.savings_pct
    if real is not None and real * (comparison.token_proxy.savings_pct or 0) < 0:
        reason = f"real input tokens went {'up' if real < 0 else 'down'} {percent(abs(real))}, against the token proxy"
        yield reason, ["real usage that agrees with the proxy, which leaves out tool schemas and prompts"]
    if pairs and is_warm(mode) and comparison.setup_ms is None:
        step = f"runs of {mode} that record their setup: a `setup` command or a setup() block"
        yield f"the setup cost of {mode} is unknown", [step]


def _named(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MAX_NAMED} more" if len(distinct) > _MAX_NAMED else ""
    return ", ".join(distinct[:_MAX_NAMED]) + more


def _quote(comparison: Comparison, baseline_mode: str, fewest_runs: int) -> str:
    saved, (low, high) = comparison.token_proxy.savings_pct or 0, comparison.token_proxy.ci95 or (0, 0)
    direction, bounds = ("fewer", (low, high)) if saved > 0 else ("more", (-high, -low))
    losses = [
        result
        for result in comparison.scenarios
        if (result.token_proxy.candidate or 0) > (result.token_proxy.baseline or 0)
    ]
    lost = f"it used more in {len(losses) or 'none'} of them"
    if comparison.worst and (worst := comparison.worst[0]).savings_pct < 0:
        lost += f" (at worst {percent(-worst.savings_pct)} more, in {worst.scenario_id})"
    if comparison.setup_ms is None:
        in_part = any(result.setup_ms is not None for result in comparison.scenarios)
        setup = "the figures include a setup in some of them" if in_part else "no setup was recorded"
    else:
        counts = "leave out" if is_warm(comparison.mode) else "include"
        setup = f"the figures {counts} a setup of {number(comparison.setup_ms)} ms"
    return (
        f"Over {counted(comparison.scenario_count, 'scenario')} with at least {fewest_runs} runs per mode, "
        f"{comparison.mode} used {percent(abs(saved))} {direction} tool-result tokens (characters / 4) than "
        f"{baseline_mode} (95% interval {interval(bounds)}); {lost}, and {setup}.{_real_usage(comparison)}"
    )


def _real_usage(comparison: Comparison) -> str:
    real = comparison.input_tokens
    if real.savings_pct is None:
        return ""
    return (
        f" Real input tokens, known in {counted(real.scenario_count, 'scenario')}, were "
        f"{percent(abs(real.savings_pct))} {'more' if real.savings_pct < 0 else 'fewer'}."
    )
