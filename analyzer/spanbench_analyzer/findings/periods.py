"""What changed against the period before."""

import time

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import DAY_NS, Bounds, Selection, iso_seconds
from spanbench_core.settings.check import CompareSettings
from .bill.spending import Move, moves_between
from .gate.measurements import load_measurements
from .gate.result import RouteCase, ScenarioCase, worst_first
from .gate.revisions import judge_pairs, pairs_of
from .gate.runs import Runs
from .gate.scenarios import RunChange, judge_runs, run_changes
from .runs.cells import cells_of, run_table
from .savings import compare_modes


class ModeTotals(Struct):
    run_count: int = 0
    token_proxy: int | None = None
    input_tokens: int | None = None
    savings_pct: float | None = None  # Of token_proxy, against the baseline mode.


class ModeChange(Struct):
    mode: str
    before: ModeTotals
    now: ModeTotals


class PreviousPeriod(Struct):
    since: str
    until: str
    run_count: int
    modes: list[ModeChange]
    changes: list[RunChange]  # By the gate's rules, over all of each period's runs; passes are left out.
    scenarios: list[ScenarioCase]  # The same, by scenario and mode.
    http: list[RouteCase]  # Each page's newest measurement against that period's newest; likewise.
    spending: list[Move]  # By the time of each model call.


def against_previous(
    whole: Replay,
    current: Replay,
    spent: Replay,
    selection: Selection,
    limits: CompareSettings,
    metrics: list[str],
) -> PreviousPeriod | None:
    """The period before is as long as this one. An open end is the end of the newest run's or page's day."""
    since, until = selection.bounds_ns
    if since is None:
        return None
    if until is None:
        started = current.values("SELECT max(epoch_ns(started_at)) FROM runs")
        billed = spent.values("SELECT max(epoch_ns(timestamp)) FROM billed_calls")
        newest = max(filter(None, started + billed), default=None)
        if newest is None and whole.has_http:
            measured = f"SELECT max(start_ns) FROM measurements WHERE {selection.http_condition}"
            (newest,) = whole.values(measured)
        until = ((newest or since) // DAY_NS + 1) * DAY_NS
    start, end = iso_seconds(max(0, 2 * since - until)), iso_seconds(since)
    earlier = msgspec.structs.replace(selection, since=start, until=end)
    previous = whole.narrowed(earlier.condition(whole.baseline_mode))
    before, now = _totals(previous), _totals(current)
    # A base is an older revision that ran today, so it is in no period.
    query = "SELECT run_id, (scenario_id, mode) AS cell FROM runs WHERE NOT is_base"
    old, new = previous.sql(query), current.sql(query)
    both = {row["cell"] for row in old} & {row["cell"] for row in new}
    old_ids, new_ids = ([row["run_id"] for row in side if row["cell"] in both] for side in (old, new))
    rules = msgspec.structs.asdict(limits)
    cases = judge_runs(Runs(whole, old_ids + new_ids), old_ids, new_ids, rules, metrics) if both else []
    periods = (f"purpose <> 'against' AND {own.http_condition}" for own in (earlier, selection))
    pages = [load_measurements(whole, period) for period in periods]
    spent_before = whole.during(earlier.bounds_ns, earlier.condition(None, by_start=False))
    none = ModeTotals()
    return PreviousPeriod(
        since=start,
        until=end,
        run_count=sum(totals.run_count for totals in before.values()),
        modes=[ModeChange(m, before.get(m, none), now.get(m, none)) for m in sorted(before | now)],
        changes=[change for change in run_changes(cases) if change.verdict != "PASS"],
        scenarios=[case for case in worst_first(cases) if case.verdict != "PASS"],
        http=[case for case in judge_pairs(whole, pairs_of(whole, *pages)) if case.verdict != "PASS"],
        spending=moves_between(spent_before, spent),
    )


def with_period_before(selection: Selection) -> Bounds:
    """All the time that a summary reads, at most."""
    since, until = selection.bounds_ns
    return since and max(0, 2 * since - (until or max(since, time.time_ns()) + DAY_NS)), until


def _totals(replay: Replay) -> dict[str, ModeTotals]:
    rows = replay.sql("""
        SELECT mode, count(*) AS run_count, total(token_proxy) AS token_proxy, total(input_tokens) AS input_tokens
        FROM runs GROUP BY mode
    """)
    totals = {row["mode"]: msgspec.convert(row, ModeTotals) for row in rows}
    cells = cells_of(runs := run_table(replay, "_current_runs"))
    for mode in totals.keys() - {replay.baseline_mode}:
        comparison = compare_modes(runs, cells, replay.baseline_mode, mode)
        totals[mode].savings_pct = comparison.token_proxy.savings_pct
    return totals
