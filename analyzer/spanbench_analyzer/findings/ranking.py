"""All modes in one order, by one figure, over the scenarios that all of them ran."""

from itertools import combinations

from msgspec import Struct

from spanbench_core.notes import Note
from .claims import shortcomings
from .clients import ClientCosts, ClientSaving, Flip
from .headline import headline_of, total_of
from .runs.cells import Cell, Cells, tidy


class RankedMode(Struct):
    mode: str
    value: float | None  # The sum of its medians.
    ratio: float | None  # To the value of the mode that the ranking is against.
    cached: float | None  # As in a comparison.
    token_proxy: float | None
    tool_calls: float | None
    doubts: list[Note]  # How it does less. Such modes come last, whatever they cost.
    schema_pct: float | None = None  # The share of a context proxy that is schemas and instructions.
    clients: list[ClientSaving] = []  # Where the ranking is by the context proxy.


class Ranking(Struct):
    metric: str
    against: str  # The baseline mode; if that has no runs, the mode with the most scenarios.
    scenario_count: int
    left_out: list[str]  # Scenarios in which some of the modes have no ok run.
    modes: list[RankedMode]
    cheapest: dict[str, str] = {}  # By client: the mode that costs least, of those that do no less.
    winner: str | None = None  # Null unless the clients agree.
    flips: list[Flip] = []  # Between modes that are each the cheapest for some client.


def rank_modes(cells: Cells, baseline_mode: str, costs: ClientCosts | None = None) -> Ranking | None:
    ran: dict[str, set[str]] = {}
    for (scenario_id, mode), cell in cells.items():
        if cell.ok_run_ids:
            ran.setdefault(mode, set()).add(scenario_id)
    modes: list[str] = []
    shared: set[str] = set()
    for mode in sorted(ran, key=lambda mode: (mode != baseline_mode, -len(ran[mode]), mode)):
        if both := (shared & ran[mode] if modes else ran[mode]):
            modes, shared = [*modes, mode], both
    if len(modes) < 2:
        return None
    own = {mode: [cells[scenario_id, mode] for scenario_id in sorted(shared)] for mode in modes}
    metric = headline_of([cell for column in own.values() for cell in column])
    ranked = [_ranked(own[modes[0]], own[mode], metric, cells) for mode in modes]
    ranked.sort(key=lambda entry: (entry.value is None, bool(entry.doubts), entry.value or 0))
    left_out = sorted({scenario_id for scenario_id, mode in cells if mode in modes} - shared)
    ranking = Ranking(metric, modes[0], len(shared), left_out, ranked)
    if costs and metric == "context_proxy":
        _add_clients(ranking, own, costs)
    elif ranked[0].value is not None:
        ranking.winner = ranked[0].mode
    return ranking


def _add_clients(ranking: Ranking, cells: dict[str, list[Cell]], costs: ClientCosts) -> None:
    for entry in ranking.modes:
        entry.clients = costs.savings(list(zip(cells[ranking.against], cells[entry.mode], strict=True)))
    for number, client in enumerate(costs.clients):
        order = [(bool(entry.doubts), entry.clients[number].cost_usd) for entry in ranking.modes]
        ranking.cheapest[client] = ranking.modes[order.index(min(order))].mode
    firsts = list(dict.fromkeys(ranking.cheapest.values()))
    ranking.winner = None if firsts[1:] else firsts[0]
    ranking.flips = [
        flip for one, other in combinations(firsts, 2) for flip in costs.flips(cells[one], cells[other])
    ]


def _ranked(base: list[Cell], own: list[Cell], metric: str, cells: Cells) -> RankedMode:
    mode, value, usual = own[0].mode, total_of(own, metric), total_of(base, metric)
    doubts = list(shortcomings(list(zip(base, own, strict=True))))
    failed, base_failed = (
        [cell.scenario_id for cell in cells.values() if cell.mode == name for _ in cell.failed_run_ids]
        for name in (mode, base[0].mode)
    )
    if len(failed) > len(base_failed):
        doubts.append(Note("failed_runs", runs=len(failed), mode=mode, names=failed))
    ratio = round(value / usual, 4) if usual and value is not None else None
    cached = tidy(total_of(own, f"cached_{metric}"), 0)
    token_proxy, calls = tidy(total_of(own, "token_proxy")), tidy(total_of(own, "tool_calls"))
    schema_pct = _schema_pct(own, value) if metric == "context_proxy" else None
    return RankedMode(mode, tidy(value), ratio, cached, token_proxy, calls, doubts, schema_pct)


def _schema_pct(cells: list[Cell], value: float | None) -> float | None:
    resent = sum(((c.median("tool_calls") or 0) + 1) * (c.median("fixed_chars") or 0) / 4 for c in cells)
    return round(min(100, 100 * resent / value), 2) if value else None
