"""The summary: everything that `analyze summarize` reports, as one value that renderers only format."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from msgspec import Struct, field

from spanbench_analyzer.engine.cache.manifest import SkippedLine
from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.edges import Unread
from spanbench_analyzer.engine.evidence import Evidence, evidence_of
from spanbench_analyzer.engine.prices import Rate
from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import Selection, zone_of
from spanbench_core.metrics import RUN_METRICS
from spanbench_core.notes import Note
from spanbench_core.settings import Client, ToolKinds, usual_clients
from spanbench_core.settings.check import CompareSettings
from .bill.profile import Profile, build_profile
from .bill.spending import Spending, spending_of
from .claims import judge_claim
from .clients import ClientCosts
from .gate.pages import HttpEntry, NewestCheck, http_summary, newest_checks
from .periods import PreviousPeriod, against_previous
from .ranking import Ranking, rank_modes
from .runs.cells import Cells, cells_of, run_table
from .runs.context import Context, context_by_mode, run_caveats
from .savings import Comparison, compare_modes, pairs_of
from .servers import ServerCost, server_costs

if TYPE_CHECKING:
    from polars import DataFrame

_MAX_CAVEATS = 5


class SummaryOptions(Struct):
    """All that a summary depends on besides the log and the baseline mode."""

    selection: Selection = field(default_factory=Selection)
    price_per_million_tokens: float | None = None
    internal: str | None = None
    thresholds: CompareSettings = field(default_factory=CompareSettings)
    clients: dict[str, Client] = field(default_factory=usual_clients)
    metrics: list[str] = field(default_factory=lambda: list(RUN_METRICS))
    zone: str = "UTC"  # Of its days.
    unread: Unread | None = None  # Set if the runs outside the period were not read.
    edition: int = 3  # Of the rules, for whoever keeps reports. Nothing is judged by it.


class Outlier(Struct):
    scenario_id: str
    mode: str
    run_id: str | None
    metric: str
    value: float
    median: float
    score: float


class Summary(Struct):
    schema_version: int
    type: str
    run_count: int
    baseline_mode: str
    tool_kinds: ToolKinds
    skipped_lines: int
    previous_period: PreviousPeriod | None
    spending: Spending | None  # By the time of each model call, whenever its run began.
    profile: Profile | None  # Only when no modes are compared.
    ranking: Ranking | None
    servers: list[ServerCost]
    comparisons: list[Comparison]
    outliers: list[Outlier]
    http: list[HttpEntry]
    checks: list[NewestCheck]
    context: list[Context]
    status_counts: dict[str, int]
    # The next three are null if runs are unread.
    runs_outside: int | None  # Of the period and the filters.
    undated_runs: int | None  # In the whole log. No period holds them.
    newest_run_at: str | None  # In the whole log.
    superseded_runs: int  # Of older revisions, so in no comparison.
    skipped: list[SkippedLine]  # The first few of the skipped lines, and the first of every other file.
    rates: list[Rate]
    options: SummaryOptions
    evidence: Evidence


def selected_runs(replay: Replay, options: SummaryOptions) -> Replay:
    return replay.narrowed(options.selection.condition(replay.baseline_mode))


def spent_in(replay: Replay, options: SummaryOptions) -> Replay:
    return replay.during(options.selection.bounds_ns, options.selection.condition(None, by_start=False))


def build_summary(replay: Replay, options: SummaryOptions) -> Summary:
    # The queries leave Python free, and loading Polars takes as long as several of them.
    with ThreadPoolExecutor(1) as aside:
        aside.submit(importlib.import_module, "polars")
        return _summary(replay, options)


def _summary(replay: Replay, options: SummaryOptions) -> Summary:
    runs = selected_runs(replay, options)
    statuses = runs.sql("SELECT status, count(*) AS count FROM runs GROUP BY status ORDER BY status")
    run_count = sum(row["count"] for row in statuses)
    outliers = runs.sql("FROM outliers ORDER BY abs(score) DESC, scenario_id, mode, run_id, metric")
    spent = spent_in(replay, options)
    previous = against_previous(replay, runs, spent, options.selection, options.thresholds, options.metrics)
    (logged,) = replay.sql(
        "SELECT count(*) AS runs, count(started_at) AS dated, iso_time(max(started_at)) AS newest FROM runs"
    )
    spending, context = spending_of(spent, zone_of(options.zone)), context_by_mode(runs)
    table = run_table(runs, "_current_runs") if run_count else None
    cells = {} if table is None else cells_of(table)
    has_schemas = any(cell.known("fixed_chars") for cell in cells.values())
    costs = ClientCosts(runs, options.clients) if has_schemas else None
    comparisons = [] if table is None else _comparisons(replay, runs, table, cells, options, costs)
    return Summary(
        schema_version=1,
        type="summary",
        run_count=run_count,
        baseline_mode=replay.baseline_mode,
        tool_kinds=replay.tool_kinds,
        skipped_lines=replay.skipped_lines,
        previous_period=previous,
        spending=spending,
        profile=build_profile(spent) if spending and not any(c.scenario_count for c in comparisons) else None,
        ranking=rank_modes(cells, replay.baseline_mode, costs),
        servers=server_costs(runs, comparisons) if has_schemas else [],
        comparisons=comparisons,
        outliers=[Outlier(**row) for row in outliers if row["metric"] in options.metrics],
        http=http_summary(replay, options.selection),
        checks=newest_checks(replay, options.selection),
        context=context,
        status_counts={row["status"]: row["count"] for row in statuses},
        runs_outside=None if options.unread else logged["runs"] - run_count,
        undated_runs=None if options.unread else logged["runs"] - logged["dated"],
        newest_run_at=None if options.unread else logged["newest"],
        superseded_runs=run_count - sum(len(cell.run_ids) for cell in cells.values()),
        skipped=replay.first_skipped,
        rates=replay.rates,
        options=options,
        evidence=evidence_of(replay),
    )


def _comparisons(
    whole: Replay,
    runs: Replay,
    table: "DataFrame",
    cells: Cells,
    options: SummaryOptions,
    costs: ClientCosts | None,
) -> list[Comparison]:
    baseline = whole.baseline_mode
    modes = {mode for _, mode in cells}
    if baseline not in modes:
        return []
    logged = whole.sql("SELECT DISTINCT scenario_id, mode FROM runs")
    logged += [
        {"scenario_id": own, "mode": mode} for mode, ids in (options.unread or {}).items() for own in ids
    ]
    comparisons = []
    for mode in sorted(modes - {baseline}):
        shown = {scenario_id for scenario_id, own in cells if own in (baseline, mode)}
        hidden = sorted({row["scenario_id"] for row in logged if row["mode"] in (baseline, mode)} - shown)
        pairs = pairs_of(cells, baseline, mode)
        comparison = compare_modes(table, cells, baseline, mode, options.price_per_million_tokens)
        comparison.clients = costs.savings(pairs) if costs and comparison.headline == "context_proxy" else []
        compared = [run_id for pair in pairs for cell in pair for run_id in cell.ok_run_ids]
        noted = run_caveats(runs, f"run_id IN {text_rows(compared)}")
        comparison.caveats += [Note("in_runs", caveat=note, **note.values) for note in noted[:_MAX_CAVEATS]]
        if len(noted) > _MAX_CAVEATS:
            comparison.caveats.append(Note("more_caveats", kinds=len(noted) - _MAX_CAVEATS))
        judge_claim(
            comparison, pairs, baseline, hidden, whole.damaged_runs, options.internal, options.clients
        )
        comparisons.append(comparison)
    return comparisons
