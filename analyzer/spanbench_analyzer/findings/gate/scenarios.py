"""The verdict on a scenario in one mode: each metric's, from the judge, and whether the change does less."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from spanbench_analyzer.findings.runs.cells import CONTEXT_PARTS, QUALITIES, Cell, mixes_schema_bases, tidy
from spanbench_core import losses
from spanbench_core.judge import Limit, Verdict, change_pct, judge
from spanbench_core.metrics import RUN_METRICS
from spanbench_core.notes import Note, joined
from spanbench_core.settings.modes import is_warm
from .accept import accept
from .causes import explain
from .cost import cost_causes
from .faults import doing_less, withhold_credit
from .result import Change, ScenarioCase
from .runs import Runs, ScenarioSide
from .tools import lost_promises, other_differences, over_cap, tool_moves

_MIN_SHARE = 0.1  # A part of the context proxy is named when it moved by so much.
_SIDES = ("base_runs", "head_runs", "usual_base_runs")


class RunChange(Struct):
    """A scenario's `Change` as a row of its own."""

    scenario_id: str
    mode: str
    metric: str
    base: float | str | None
    head: float | str | None
    delta_pct: float | None
    verdict: Verdict
    note: Note | None
    out_of: tuple[int, int] | None
    tool_name: str | None


def run_changes(cases: Iterable[ScenarioCase]) -> Iterator[RunChange]:
    for case in cases:
        for c in case.metrics:
            before, after = (_named(figure, c.unit) for figure in (c.baseline, c.current))
            judged = c.delta_pct, c.verdict, joined(c.notes), c.out_of, c.tool_name
            yield RunChange(case.scenario_id, case.mode, c.metric, before, after, *judged)


def _named(figure: float | None, unit: str) -> float | str | None:
    return QUALITIES[int(figure)] if unit == "quality" and figure is not None else figure


def logged_scenarios(replay: Replay, check_ids: list[str]) -> list[ScenarioCase]:
    query = f"FROM _run_checks WHERE check_id IN {text_rows(check_ids)} ORDER BY name, report_id"
    return judge_logged(replay, replay.narrowed(NO_RUNS).sql(query))


def judge_logged(replay: Replay, rows: list[Row]) -> list[ScenarioCase]:
    """`rows` are those of `_run_checks`."""
    if not rows:
        return []
    runs, cases = Runs(replay, (run for row in rows for name in _SIDES for run in row[name])), []
    for row in rows:
        case = ScenarioCase(**{name: row[name] for name in ScenarioCase.__struct_fields__ if name in row})
        base, head, usual = (next(iter(runs.sides(row[name]).values()), None) for name in _SIDES)
        for tool in row["gone_tools"]:
            gone = Change(
                "tools", "", None, None, verdict="REGRESSION", loss=losses.of_tool("tool_gone", tool)
            )
            gone.notes = [Note("gone_tool", tool=tool)]
            case.metrics.append(gone)
        case.metrics += lost_promises(row["differences"], case.allowed)
        held = sum(len(side.cell.run_ids) for side in (base, head, usual) if side)
        if not head or held < sum(len(row[name]) for name in _SIDES):
            case.metrics.append(_no_verdict(Note("lost_runs")))
        elif not row["gone_tools"]:
            if row["is_new"] and base and _cannot_follow(base, head.cell):
                base, case.base_runs = usual, row["usual_base_runs"]
            case.metrics += _changes(case, base, head, row["rules"], RUN_METRICS)
            if row["is_new"] and not (_follows(head) or any(c.verdict == "REGRESSION" for c in case.metrics)):
                case.metrics.append(_no_verdict(Note("new_plan_fails", problem=head.cell.labels["problem"])))
        if row["has_new_prices"] and any(change.metric == "cost" for change in case.metrics):
            case.metrics.append(doubt := _no_verdict(Note("new_prices"), "prices"))
            doubt.loss = losses.NEW_PRICES
        case.caveats += other_differences(row["differences"])
        cases.append(_concluded(case, row["acceptances"]))
    return cases


def judge_runs(
    runs: Runs, base_ids: list[str], head_ids: list[str], rules: Row, metrics: Iterable[str]
) -> list[ScenarioCase]:
    """Each scenario and mode that either set of runs has."""
    old, new, cases = runs.sides(base_ids), runs.sides(head_ids), []
    for key in sorted(old | new):
        base, head = old.get(key), new.get(key)
        before, after = (side.cell.run_ids if side else [] for side in (base, head))
        own: Row = {"scenario_id": key[0], "mode": key[1], "base_runs": before, "head_runs": after}
        case = ScenarioCase(report_id=(after or before)[0], name=" in ".join(key), **own)
        missing = Change("runs", "", len(before), 0, verdict="ERROR", notes=[Note("missing")])
        case.metrics = _changes(case, base, head, rules, metrics) if head else [missing]
        cases.append(_concluded(case, []))
    return cases


def _follows(side: ScenarioSide) -> bool:
    has_missed = any(any(side.counts(tool, "missed_count")) for tool in side.tools)
    return bool(side.cell.ok_run_ids) and not has_missed


def _cannot_follow(base: ScenarioSide, head: Cell) -> bool:
    """A new plan may ask for what only the change has."""
    fails_more = (base.cell.mean("tool_errors") or 0) > (head.mean("tool_errors") or 0)
    return not _follows(base) or (head.is_plan and fails_more)


def _no_verdict(note: Note, metric: str = "runs", unit: str = "") -> Change:
    return Change(metric, unit, None, None, verdict="ERROR", notes=[note])


def _concluded(case: ScenarioCase, bounds: list[Row]) -> ScenarioCase:
    accept(case, bounds)
    case.conclude()
    if case.verdict == "ERROR":
        case.problem = next(joined(change.notes) for change in case.metrics if change.verdict == "ERROR")
    return case


def _changes(
    case: ScenarioCase, base: ScenarioSide | None, head: ScenarioSide, rules: Row, metrics: Iterable[str]
) -> list[Change]:
    """A metric that neither side knows is left out."""
    if base is None:
        case.is_compared, case.caveats = False, [Note("new")]
        return []
    old, new = base.cell, head.cell
    lost = sorted(head.replay.damaged_runs.intersection(old.ok_run_ids + new.ok_run_ids))
    changes = [_no_verdict(Note("damaged_side", run=run)) for run in lost[:1]]
    failures, *others = doing_less(base, head)
    changes.append(failures)
    was_paused = base.was_paused() or head.was_paused()
    for metric in map(RUN_METRICS.__getitem__, metrics if old.ok_run_ids and new.ok_run_ids else ()):
        if metric.name == "structured_proxy" and not (old.has_structured or new.has_structured):
            continue  # It would repeat the token proxy.
        if metric.cause == "tool_time" and (was_paused or (new.is_plan and not head.tools)):
            continue  # With no call, its time is its start.
        if metric.name == "context_proxy" and mixes_schema_bases([old, new]):
            changes.append(_no_verdict(Note("schemas_unlike"), metric.key, metric.unit))
            continue
        if metric.name == "server_growth_mb" and abs(_rise(old, new, "server_memory_mb")) <= float(
            metric.floor
        ):
            continue  # What it loads has only moved between its start and its first call.
        limit = Limit.of(metric, rules)
        found = limit and judge(metric, old.readings[metric.name], new.readings[metric.name], limit)
        if found and (found.before, found.after) != (None, None):
            figures = tidy(found.before), tidy(found.after), change_pct(found.before, found.after)
            change = Change(metric.key, metric.unit, *figures, tidy(found.limit), notes=found.notes)
            change.verdict, change.is_in_doubt = found.verdict, found.is_in_doubt
            if change.has_note("not_always_reached", "too_seldom_known"):
                change.loss = losses.figure(metric.key)
            if change.loss and metric.key == "cost" and new.mostly_knows("input_tokens"):
                change.notes = [
                    Note(
                        "no_price",
                        models=[m for m in new.labels["models"] if m not in old.labels["models"]]
                        or new.labels["models"],
                    )
                ]
            changes.append(change)
    changes += [*others, *over_cap(base, head, rules.get("result_cap_tokens"))]
    withhold_credit(changes, base, head, any(change.verdict == "REGRESSION" for change in case.metrics))
    case.tools = list(tool_moves(base, head)) if old.ok_run_ids and new.ok_run_ids else []
    if moved := [c for c in changes if c.verdict in ("REGRESSION", "IMPROVEMENT") and c.delta_pct]:
        explain(moved, base.breakdowns(), head.breakdowns())
    for change in moved:
        _explain_further(change, base, head)
    doubts = {
        "no_sizes": new.ok_run_ids and not (new.known("token_proxy") or old.known("token_proxy")),
        "plan_differs": old.labels["plan_digest"] != new.labels["plan_digest"],
        "plan_unchecked": new.is_plan and head.tools and not new.qualities,
        "scripted": new.is_scripted,
        "was_paused": was_paused,
        "unpriced_runs": new.known("input_tokens") and not (old.known("cost_usd") or new.known("cost_usd")),
        "no_plan": new.is_plan and new.ok_run_ids and not head.tools,
    }
    case.caveats = [Note(code) for code, applies in doubts.items() if applies]
    return changes


def _explain_further(change: Change, base: ScenarioSide, head: ScenarioSide) -> None:
    """A tool is no cause if it moved the other way, or by little. A schema counts on every turn."""
    old, new, rise = base.cell, head.cell, (change.current or 0) - (change.baseline or 0)
    turns = (new.median("tool_calls") or 0) + 1 if change.metric == "context_proxy" else 1
    change.causes = [part for part in change.causes if part.rise * rise > 0]
    if abs(turns * sum(part.rise for part in change.causes)) < _MIN_SHARE * abs(rise):
        change.causes = []
    starts = {"before": old.median("server_start_ms"), "after": new.median("server_start_ms")}
    if change.metric == "context_proxy":
        change.notes[:0] = _context_causes(old, new)
    elif (change.metric, change.verdict) == ("cost", "REGRESSION"):
        change.notes[:0] = cost_causes(base, head)
    elif change.metric.endswith("_ms") and not is_warm(new.mode) and None not in starts.values():
        change.notes[:0] = [Note("mostly_start", **starts)] * (
            _rise(old, new, "server_start_ms") / rise > 1 / 2
        )


def _rise(base: Cell, head: Cell, name: str) -> float:
    return (head.median(name) or 0) - (base.median(name) or 0)


def _context_causes(base: Cell, head: Cell) -> Iterator[Note]:
    for name in CONTEXT_PARTS:
        old, new = base.median(name), head.median(name)
        if old is not None and new is not None and abs(new - old) > _MIN_SHARE * old:
            yield Note(f"moved_{name}", before=old, after=new)
