"""What changed against the period before."""

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import DAY_NS, Selection, iso_seconds
from spanbench_core.settings import CompareSettings
from .bill.spending import Move, moves_between
from .http.changes import PageChange, measured, page_changes, pairs_of
from .runs.cells import OWN_RUNS, cells_of, run_table
from .runs.changes import Change, changes_between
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
    changes: list[Change]  # By the patch gate's rule, over all of each period's runs; passes are left out.
    http: list[PageChange]  # Each page's newest measurement against that period's newest; likewise.
    spending: list[Move]  # By the time of each model call.


def against_previous(
    whole: Replay,
    current: Replay,
    spent: Replay,
    selection: Selection,
    limits: CompareSettings,
    metrics: list[str],
    with_http: bool,
) -> PreviousPeriod | None:
    """The period before is as long as this one. An open end is the end of the newest run's or page's day."""
    since, until = selection.bounds_ns
    if since is None:
        return None
    if until is None:
        newest = current.sql("SELECT max(epoch_ns(started_at)) AS at FROM runs")[0]["at"]
        if with_http:
            last = spent.sql("SELECT max(epoch_ns(timestamp)) AS at FROM billed_calls")[0]["at"]
            newest = max(filter(None, [newest, last]), default=None)
        if newest is None and whole.has_http and with_http:
            newest = whole.sql(
                f"SELECT max(start_ns) AS at FROM measurements WHERE {selection.http_condition}"
            )[0]["at"]
        until = ((newest or since) // DAY_NS + 1) * DAY_NS
    start, end = iso_seconds(max(0, 2 * since - until)), iso_seconds(since)
    earlier = msgspec.structs.replace(selection, since=start, until=end)
    previous = whole.narrowed(earlier.condition(whole.baseline_mode))
    before, now = _totals(previous), _totals(current)
    old, new = (cells_of(run_table(side, OWN_RUNS)) for side in (previous, current))
    changes = [c for key in new if key in old for c in changes_between(old[key], new[key], limits, metrics)]
    none = ModeTotals()
    modes = [ModeChange(mode, before.get(mode, none), now.get(mode, none)) for mode in sorted(before | now)]
    moved = [change for change in changes if change.verdict != "PASS"]
    pages = [
        measured(whole, f"purpose <> 'against' AND {own.http_condition}") if with_http else []
        for own in (earlier, selection)
    ]
    http = [change for change in page_changes(whole, pairs_of(*pages)) if change.verdict != "PASS"]
    moves = moves_between(whole.during(earlier.bounds_ns, earlier.condition(None, by_start=False)), spent)
    return PreviousPeriod(
        start, end, sum(totals.run_count for totals in before.values()), modes, moved, http, moves
    )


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
