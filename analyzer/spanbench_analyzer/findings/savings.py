"""One mode against the baseline mode: savings with intervals, rankings, and what setup costs."""

import math
from collections import Counter
from collections.abc import Mapping

import polars as pl
from msgspec import Struct

from spanbench_analyzer.findings.runs.cells import TIMES, Cell, tidy
from spanbench_analyzer.stats.intervals import savings_interval

METRICS = ("token_proxy", *TIMES, "input_tokens")
Pair = tuple[Cell, Cell]  # A scenario in the baseline mode, and in the candidate mode.

_RANKED = 3
_MAX_RUN_CAVEATS = 5


class Figures(Struct):
    baseline: float | None
    candidate: float | None
    savings_pct: float | None


class Saving(Figures):
    """Sums of medians over the scenarios where both modes know the figure."""

    ci95: tuple[float, float] | None
    scenario_count: int


class ScenarioResult(Struct):
    scenario_id: str
    scenario_name: str | None
    savings_pct: float | None  # Of token_proxy.
    token_proxy: Figures
    time_to_first_good_answer_ms: Figures
    time_to_full_proof_ms: Figures
    input_tokens: Figures
    baseline_runs: int
    candidate_runs: int
    baseline_revision: str | None
    candidate_revision: str | None
    baseline_quality: str | None
    candidate_quality: str | None
    setup_ms: float | None


class Ranked(Struct):
    scenario_id: str
    savings_pct: float


class Unpaired(Struct):
    scenario_id: str
    missing_mode: str  # It has no ok run in this mode.


class FailedRun(Struct):
    run_id: str
    scenario_id: str
    mode: str


class Comparison(Struct):
    mode: str
    scenario_count: int
    token_proxy: Saving
    time_to_first_good_answer_ms: Saving
    time_to_full_proof_ms: Saving
    input_tokens: Saving
    best: list[Ranked]
    worst: list[Ranked]
    scenarios: list[ScenarioResult]
    unpaired: list[Unpaired]
    failed_runs: list[FailedRun]
    setup_ms: float | None  # For one run, averaged over the scenarios.
    payback_runs: int | None  # Null when setup is unknown, is already counted, or is never paid back.
    money_saved_per_1000_runs: float | None
    money_metric: str | None  # Which tokens were priced.
    caveats: list[str]
    claim: str = "internal-only"
    claim_reasons: list[str] = []
    claim_steps: list[str] = []  # What would make it claimable.
    quote: str | None = None  # A sentence to publish; only a public claim has one.


def is_warm(mode: str) -> bool:
    return mode == "warm" or mode.endswith("_warm")


def pairs_of(cells: Mapping[tuple[str, str], Cell], baseline_mode: str, mode: str) -> list[Pair]:
    return [
        (base, cell)
        for cell in cells.values()
        if cell.mode == mode and cell.ok_run_ids
        if (base := cells.get((cell.scenario_id, baseline_mode))) and base.ok_run_ids
    ]


def compare_modes(
    cells: Mapping[tuple[str, str], Cell], baseline_mode: str, mode: str, price_per_million: float | None
) -> Comparison:
    pairs = pairs_of(cells, baseline_mode, mode)
    own = [cell for cell in cells.values() if cell.mode in (baseline_mode, mode)]
    scenarios = [_scenario_result(*pair) for pair in pairs]
    savings = {metric: _saving(pairs, metric) for metric in METRICS}
    best, worst = _rankings(scenarios)
    setups = [setup for _, cell in pairs if (setup := cell.medians["setup_ms"]) is not None]
    setup_ms = math.fsum(setups) / len(setups) if setups and len(setups) == len(pairs) else None
    # The proxy leaves out tool schemas and resent history, so real usage is the price wherever it is known.
    priced = (
        "input_tokens" if pairs and savings["input_tokens"].scenario_count == len(pairs) else "token_proxy"
    )
    tokens_saved = _saved_per_run(pairs, priced)
    money = (
        None if price_per_million is None or tokens_saved is None else tokens_saved * price_per_million / 1000
    )
    return Comparison(
        mode=mode,
        scenario_count=len(pairs),
        token_proxy=savings["token_proxy"],
        time_to_first_good_answer_ms=savings["time_to_first_good_answer_ms"],
        time_to_full_proof_ms=savings["time_to_full_proof_ms"],
        input_tokens=savings["input_tokens"],
        best=best,
        worst=worst,
        scenarios=scenarios,
        unpaired=[
            Unpaired(scenario_id, wanted)
            for scenario_id in dict.fromkeys(cell.scenario_id for cell in own)
            for wanted in (baseline_mode, mode)
            if not ((cell := cells.get((scenario_id, wanted))) and cell.ok_run_ids)
        ],
        failed_runs=[
            FailedRun(run, cell.scenario_id, cell.mode) for cell in own for run in cell.failed_run_ids
        ],
        setup_ms=tidy(setup_ms, 3),
        payback_runs=_payback_runs(pairs, setup_ms) if is_warm(mode) else None,
        money_saved_per_1000_runs=tidy(money, 4),
        money_metric=None if money is None else priced,
        caveats=_caveats(pairs, savings),
    )


def _figures(baseline: float | None, candidate: float | None) -> Figures:
    saved = 100 * (1 - candidate / baseline) if baseline and candidate is not None else None
    return Figures(tidy(baseline), tidy(candidate), None if saved is None else round(saved, 2) + 0.0)


def _scenario_result(base: Cell, cell: Cell) -> ScenarioResult:
    tokens, answer, proof, real = (_figures(base.medians[name], cell.medians[name]) for name in METRICS)
    return ScenarioResult(
        scenario_id=cell.scenario_id,
        scenario_name=cell.scenario_name or base.scenario_name,
        savings_pct=tokens.savings_pct,
        token_proxy=tokens,
        time_to_first_good_answer_ms=answer,
        time_to_full_proof_ms=proof,
        input_tokens=real,
        baseline_runs=len(base.ok_run_ids),
        candidate_runs=len(cell.ok_run_ids),
        baseline_revision=base.revision,
        candidate_revision=cell.revision,
        baseline_quality=base.quality,
        candidate_quality=cell.quality,
        setup_ms=tidy(cell.medians["setup_ms"], 3),
    )


def _known(pairs: list[Pair], metric: str) -> list[Pair]:
    return [pair for pair in pairs if all(cell.samples[metric] for cell in pair)]


def _totals(pairs: list[Pair], metric: str) -> tuple[float, float]:
    base, candidate = (math.fsum(pair[side].medians[metric] or 0 for pair in pairs) for side in (0, 1))
    return base, candidate


def _saving(pairs: list[Pair], metric: str) -> Saving:
    known = _known(pairs, metric)
    if not known:
        return Saving(None, None, None, None, 0)
    total = _figures(*_totals(known, metric))
    bounds = savings_interval([(base.samples[metric], cell.samples[metric]) for base, cell in known])
    ci95 = None if bounds is None else (round(bounds[0], 2) + 0.0, round(bounds[1], 2) + 0.0)
    return Saving(total.baseline, total.candidate, total.savings_pct, ci95, len(known))


def _saved_per_run(pairs: list[Pair], metric: str) -> float | None:
    if not pairs or len(_known(pairs, metric)) < len(pairs):
        return None
    base, candidate = _totals(pairs, metric)
    return (base - candidate) / len(pairs)


def _payback_runs(pairs: list[Pair], setup_ms: float | None) -> int | None:
    savings = (_saved_per_run(pairs, metric) for metric in ("time_to_full_proof_ms", "wall_ms"))
    saved_ms = next((saving for saving in savings if saving is not None), None)
    if setup_ms is None or saved_ms is None or saved_ms <= 0:
        return None
    return math.ceil(round(setup_ms / saved_ms, 9))


def _rankings(scenarios: list[ScenarioResult]) -> tuple[list[Ranked], list[Ranked]]:
    frame = pl.DataFrame(
        {
            "scenario_id": [s.scenario_id for s in scenarios],
            "savings_pct": [s.savings_pct for s in scenarios],
        },
        schema={"scenario_id": pl.String, "savings_pct": pl.Float64},
    ).drop_nulls()
    places = min(_RANKED, max(1, frame.height // 2))
    best, worst = (
        [
            Ranked(*row)
            for row in frame.sort(frame.columns[::-1], descending=[down, False]).head(places).rows()
        ]
        for down in (True, False)
    )
    return best, worst


def _caveats(pairs: list[Pair], savings: dict[str, Saving]) -> list[str]:
    caveats = []
    for metric, saving in savings.items():
        if 0 < saving.scenario_count < len(pairs):
            caveats.append(f"{metric} covers {saving.scenario_count} of {len(pairs)} scenarios")
        cells = [cell for pair in _known(pairs, metric) for cell in pair]
        if unknown := sum(len(cell.ok_run_ids) - len(cell.samples[metric]) for cell in cells):
            caveats.append(f"{metric} is unknown for {unknown} of the ok runs, which its medians leave out")
    if mixed := sum(base.revision != cell.revision for base, cell in pairs):
        caveats.append(f"the two modes ran at different revisions in {mixed} of {len(pairs)} scenarios")
    noted = Counter((cell.mode, caveat) for pair in pairs for cell in pair for caveat in cell.caveats)
    caveats += [f"in runs of {mode}, {caveat}" for (mode, caveat), _ in noted.most_common(_MAX_RUN_CAVEATS)]
    if len(noted) > _MAX_RUN_CAVEATS:
        caveats.append(f"the run records have {len(noted) - _MAX_RUN_CAVEATS} more kinds of caveat")
    return caveats
