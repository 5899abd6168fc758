"""One mode against the baseline mode: savings with intervals, rankings, and what setup costs."""

import math
from typing import TYPE_CHECKING, Any

from msgspec import Struct, defstruct, field

from spanbench_analyzer.stats.intervals import savings_interval
from spanbench_core.metrics import HEADLINES, RUN_METRICS, SAVING_METRICS
from spanbench_core.notes import Note
from spanbench_core.settings.modes import is_warm
from . import Row
from .clients import ClientSaving
from .headline import Pair, break_even_calls, headline_of, totals_of
from .runs.cells import Cell, Cells, tidy

if TYPE_CHECKING:
    from polars import DataFrame

_RANKED = 3


def _with_metrics(kind: type) -> Any:
    """A base class that has a field for each metric."""
    return defstruct("ByMetric", [(name, kind) for name in SAVING_METRICS], kw_only=True)


class Figures(Struct):
    baseline: float | None
    candidate: float | None
    savings_pct: float | None


class Saving(Figures):
    """Sums of medians over the scenarios where both modes know the figure."""

    ci95: tuple[float, float] | None
    scenario_count: int

    @property
    def could_be_chance(self) -> bool:
        low, high = self.ci95 or (0, 0)
        return low < high and low <= 0 <= high


class ScenarioResult(_with_metrics(Figures)):  # type: ignore[misc]
    scenario_id: str
    scenario_name: str | None
    savings_pct: float | None  # Of token_proxy.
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


class Comparison(_with_metrics(Saving)):  # type: ignore[misc]
    mode: str
    scenario_count: int
    headline: str  # The metric that the claim rests on.
    cached: Figures | None  # The headline, with what a provider's cache would hold at a tenth of its weight.
    structured: Figures | None  # The headline with structuredContent handed on; null where that is the same.
    break_even_calls: int | None  # Null when the mode has no larger schemas, or never pays for them.
    never_breaks_even: bool
    best: list[Ranked]  # By token_proxy.
    worst: list[Ranked]
    headline_best: list[Ranked]
    headline_worst: list[Ranked]
    scenarios: list[ScenarioResult]
    unpaired: list[Unpaired]
    failed_runs: list[FailedRun]
    setup_ms: float | None  # For one run, averaged over the scenarios.
    payback_runs: int | None  # Null when setup is unknown, is already counted, or is never paid back.
    money_saved_per_1000_runs: float | None
    money_metric: str | None  # cost_usd, or which tokens were priced at one given price.
    caveats: list[Note]
    clients: list[ClientSaving] = field(default_factory=list)  # Where the headline is the context proxy.
    claim: str = "internal-only"
    claim_clients: list[str] = field(default_factory=list)  # Those for which a public claim holds.
    claim_reasons: list[Note] = field(default_factory=list)
    claim_steps: list[Note] = field(default_factory=list)  # What would make it claimable.
    quote: Note | None = None  # A sentence to publish; only a public claim has one.

    @property
    def saving(self) -> Saving:
        saving: Saving = getattr(self, self.headline)
        return saving

    @property
    def dissent(self) -> dict[str, Figures]:
        """The readings by which the other mode is the cheaper one."""
        others = {name: getattr(self, name) for name in (*HEADLINES, "cached", "structured")}
        own = self.saving.savings_pct or 0
        return {name: other for name, other in others.items() if other and own * (other.savings_pct or 0) < 0}


def pairs_of(cells: Cells, baseline_mode: str, mode: str) -> list[Pair]:
    ran = {key: cell for key, cell in cells.items() if cell.ok_run_ids}
    bases = {scenario_id: cell for (scenario_id, own), cell in ran.items() if own == baseline_mode}
    return [(bases[name], cell) for (name, own), cell in ran.items() if own == mode and name in bases]


def compare_modes(
    runs: "DataFrame", cells: Cells, baseline_mode: str, mode: str, price_per_million: float | None = None
) -> Comparison:
    pairs, medians = pairs_of(cells, baseline_mode, mode), _paired_medians(runs, baseline_mode, mode)
    own = [cell for cell in cells.values() if cell.mode in (baseline_mode, mode)]
    columns = medians.select("scenario_id", "metric", "baseline", "candidate", "savings_pct")
    figures = {(row[0], row[1]): Figures(tidy(row[2]), tidy(row[3]), row[4]) for row in columns.rows()}
    totals = _totals(medians)
    savings = {name: _saving(totals.get(name)) for name in SAVING_METRICS}
    # What one run saves, by the metrics that every scenario knows.
    saved = {name: total["mean_saved"] for name, total in totals.items() if total["count"] == len(pairs)}
    setups = [cell.setup_ms for _, cell in pairs if cell.setup_ms is not None]
    setup_ms = math.fsum(setups) / len(setups) if setups and len(setups) == len(pairs) else None
    saved_ms = saved.get("time_to_full_proof_ms", saved.get("wall_ms", 0)) if is_warm(mode) else 0
    payback = math.ceil(round(setup_ms / saved_ms, 9)) if setup_ms is not None and saved_ms > 0 else None
    headline = headline_of([cell for pair in pairs for cell in pair])
    has_structured = any(cell.has_structured for pair in pairs for cell in pair)
    money, priced = _money(pairs, saved, price_per_million)
    calls = break_even_calls(pairs)
    return Comparison(
        mode=mode,
        scenario_count=len(pairs),
        headline=headline,
        cached=_reading(pairs, f"cached_{headline}"),
        structured=_reading(pairs, f"structured_{headline}") if has_structured else None,
        break_even_calls=None if calls is None or math.isinf(calls) else int(calls),
        never_breaks_even=calls == math.inf,
        best=_ranking(medians, "token_proxy", best_first=True),
        worst=_ranking(medians, "token_proxy", best_first=False),
        headline_best=_ranking(medians, headline, best_first=True),
        headline_worst=_ranking(medians, headline, best_first=False),
        scenarios=[_scenario_result(*pair, figures) for pair in pairs],
        unpaired=[
            Unpaired(scenario_id, wanted)
            for scenario_id in dict.fromkeys(cell.scenario_id for cell in own)
            for wanted in (baseline_mode, mode)
            if not ((cell := cells.get((scenario_id, wanted))) and cell.ok_run_ids)
        ],
        failed_runs=[FailedRun(run, c.scenario_id, c.mode) for c in own for run in c.failed_run_ids],
        setup_ms=tidy(setup_ms, 3),
        payback_runs=payback,
        money_saved_per_1000_runs=tidy(money, 4),
        money_metric=priced,
        caveats=_caveats(pairs, totals),
        **savings,
    )


def _money(pairs: list[Pair], saved: Row, price: float | None) -> tuple[float | None, str | None]:
    """What 1,000 runs save, and by which figure: tokens at a price for a million, or else list prices."""
    if price is not None:
        return next(((saved[name] * price / 1000, name) for name in HEADLINES if name in saved), (None, None))
    before, after = totals_of(pairs, "cost_usd")
    if before is None or after is None or not all(c.mostly_knows("cost_usd") for pair in pairs for c in pair):
        return None, None
    return 1000 * (before - after) / len(pairs), "cost_usd"


def _reading(pairs: list[Pair], name: str) -> Figures | None:
    before, after = totals_of(pairs, name)
    if before is None or after is None:
        return None
    return Figures(round(before), round(after), _saved_pct(before, after))


def _paired_medians(runs: "DataFrame", baseline_mode: str, mode: str) -> "DataFrame":
    """A row for each metric and each scenario that has ok runs in both modes."""
    import polars as pl

    value = pl.col("value")
    base, candidate = (
        runs.filter("is_ok", mode=wanted)
        .unpivot(list(RUN_METRICS), index="scenario_id", variable_name="metric")
        .group_by("scenario_id", "metric")
        .agg(value.median().alias(side), sample=value.drop_nulls(), unknown=value.null_count())
        for side, wanted in (("baseline", baseline_mode), ("candidate", mode))
    )
    paired = base.join(candidate, on=["scenario_id", "metric"]).sort("scenario_id")
    saved = [_saved_pct(*row) for row in paired.select("baseline", "candidate").rows()]
    return paired.with_columns(savings_pct=pl.Series(saved, dtype=pl.Float64))


def _totals(medians: "DataFrame") -> dict[str, Row]:
    """By metric, over the scenarios where both modes know it."""
    import polars as pl

    known = medians.drop_nulls(["baseline", "candidate"]).group_by("metric")
    totals = known.agg(
        pl.col("baseline", "candidate").sum(),
        pl.col("sample", "sample_right"),
        mean_saved=(pl.col("baseline") - pl.col("candidate")).mean(),
        unknown=(pl.col("unknown") + pl.col("unknown_right")).sum(),
        count=pl.len(),
    )
    return {row["metric"]: row for row in totals.iter_rows(named=True)}


def _ranking(medians: "DataFrame", metric: str, best_first: bool) -> list[Ranked]:
    known = medians.filter(metric=metric).select("scenario_id", "savings_pct").drop_nulls()
    ranked = known.sort("savings_pct", "scenario_id", descending=[best_first, False])
    return [Ranked(*row) for row in ranked.head(min(_RANKED, max(1, known.height // 2))).rows()]


def _saved_pct(baseline: float | None, candidate: float | None) -> float | None:
    return round(100 * (1 - candidate / baseline), 2) + 0.0 if baseline and candidate is not None else None


def _scenario_result(base: Cell, cell: Cell, figures: dict[tuple[str, str], Figures]) -> ScenarioResult:
    return ScenarioResult(
        scenario_id=cell.scenario_id,
        scenario_name=cell.scenario_name or base.scenario_name,
        savings_pct=figures[cell.scenario_id, "token_proxy"].savings_pct,
        baseline_runs=len(base.ok_run_ids),
        candidate_runs=len(cell.ok_run_ids),
        baseline_revision=base.revision,
        candidate_revision=cell.revision,
        baseline_quality=base.quality,
        candidate_quality=cell.quality,
        setup_ms=tidy(cell.setup_ms, 3),
        **{name: figures[cell.scenario_id, name] for name in SAVING_METRICS},
    )


def _saving(total: Row | None) -> Saving:
    if total is None:
        return Saving(None, None, None, None, 0)
    base, candidate = total["baseline"], total["candidate"]
    bounds = savings_interval(list(zip(total["sample"], total["sample_right"], strict=True)))
    ci95 = None if bounds is None else (round(bounds[0], 2) + 0.0, round(bounds[1], 2) + 0.0)
    return Saving(tidy(base), tidy(candidate), _saved_pct(base, candidate), ci95, total["count"])


def _caveats(pairs: list[Pair], totals: dict[str, Row]) -> list[Note]:
    caveats = []
    for total in (totals[name] for name in SAVING_METRICS if name in totals):
        if total["count"] < len(pairs):
            caveats.append(Note("covers_some", metric=total["metric"], part=total["count"], whole=len(pairs)))
        if total["unknown"]:
            caveats.append(Note("medians_leave_out", metric=total["metric"], runs=total["unknown"]))
    if mixed := sum(base.revision != cell.revision for base, cell in pairs):
        caveats.append(Note("mixed_revisions", part=mixed, whole=len(pairs)))
    return caveats
