"""The checks and baselines that the log holds, judged."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from spanbench_analyzer.engine.database import literal, text_rows
from spanbench_analyzer.engine.evidence import evidence_of
from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_core.notes import Note
from spanbench_core.settings.service import ASSETS, SERVER
from spanbench_core.vocabulary import http as h
from .causes import explain_routes
from .measurements import Measurement, Sampled, load_measurements
from .result import Baseline, Case, Check, Report, RouteCase, ScenarioCase, verdict_of, worst_first
from .routes import judge_route
from .scenarios import logged_scenarios


def load_routes(
    replay: Replay, condition: str = "true", only_newest: bool = False
) -> list[tuple[Sampled, RouteCase | None]]:
    """The measurements that meet a condition, oldest first, each with its verdict if it was made to be judged.

    `only_newest` spares judging all but each page's last.
    """
    if not (sides := load_measurements(replay, condition)):
        return []
    known = {side.measurement_id: side for side in sides}
    wanted = {side.page_key: side.measurement_id for side in sides}.values() if only_newest else known
    rows = _rows(replay, f"FROM _pairs WHERE measurement_id IN {text_rows(wanted)}")
    pairs = {row["measurement_id"]: row for row in rows}
    if others := {row["baseline_id"] for row in pairs.values()} - {None, *known}:
        bases = load_measurements(replay, f"measurement_id IN {text_rows(others)}")
        known |= {base.measurement_id: base for base in bases}

    def judged(side: Sampled, pair: Row) -> RouteCase:
        case = judge_route(pair["check_id"], side, known.get(pair["baseline_id"]), pair["baseline_id"])
        case.baseline_file = pair["baseline_file"]
        return case

    return [(m, judged(m, pairs[m.measurement_id]) if m.measurement_id in pairs else None) for m in sides]


def load_checks(
    replay: Replay, condition: str = "true", routes: Sequence[RouteCase] | None = None
) -> list[Check]:
    """Oldest first, without their routes' causes. The condition is on `_checks`. `routes` spares judging them again."""
    query = f"FROM _checks WHERE purpose <> 'baseline' AND {condition} ORDER BY start_ns, report_id"
    rows = _rows(replay, query)
    if not (ids := [row["report_id"] for row in rows]):
        return []
    if routes is None:
        routes = [case for _, case in load_routes(replay, f"service_report_id IN {text_rows(ids)}") if case]
    cases: dict[str | None, list[Case]] = defaultdict(list)
    for case in worst_first([*routes, *logged_scenarios(replay, ids)]):
        cases[case.check_id].append(case)
    return [_check(row, cases[row["report_id"]]) for row in rows]


def _check(row: Row, cases: list[Case]) -> Check:
    known = {name: row[name] for name in Check.__struct_fields__ if name in row}
    known["timestamp"] = iso_seconds(row["start_ns"])
    check = Check(**known)
    routes = [case for case in cases if isinstance(case, RouteCase) and case.name != SERVER]
    check.server = next((c for c in cases if isinstance(c, RouteCase) and c.name == SERVER), None)
    check.routes = [case for case in routes if case.name != ASSETS]
    check.assets = next((case for case in routes if case.name == ASSETS), None)
    check.scenarios = [case for case in cases if isinstance(case, ScenarioCase)]
    if not check.problem and len(cases) != row["case_count"]:
        check.problem = Note("lost_cases")
    elif not check.problem and routes and not any(case.is_compared or case.allowed for case in routes):
        check.problem = Note("none_compared")
    check.verdict = verdict_of(cases, check.problem)
    return check


def load_report(replay: Replay, report_id: str) -> Report | None:
    """A baseline or check of a page or a whole service, with its causes."""
    own = literal(report_id)
    for row in _rows(replay, f"FROM _checks WHERE report_id = {own}"):
        if row["purpose"] != "baseline":
            (check,) = load_checks(replay, f"report_id = {own}")
            explain_routes(replay, [case for case in check.cases if isinstance(case, RouteCase)])
            return check
        baseline = msgspec.convert(row | {"timestamp": iso_seconds(row["start_ns"])}, Baseline)
        parts = [side.plain() for side in load_measurements(replay, f"service_report_id = {own}")]
        baseline.routes = [part for part in parts if part.name != ASSETS]
        baseline.assets = next((part for part in parts if part.name == ASSETS), None)
        return baseline
    is_judged = f"measurement_id IN (SELECT measurement_id FROM _pairs WHERE check_id = {own})"
    is_baseline = f"measurement_id = {own} AND purpose = 'baseline'"
    for side, case in load_routes(replay, f"({is_baseline}) OR {is_judged}"):
        explain_routes(replay, [case] if case else [])
        return case or side.plain()
    return None


def evidence_for(replay: Replay, report: Report) -> str:
    """A digest of every span that a report rests on."""
    owner = f"if(kind IN ('http_service', 'run_check'), span_id, attributes['{h.MEASUREMENT}'])"
    query = f"SELECT bit_xor(digest) FROM spans WHERE {owner} IN {text_rows(_ids(report))}"
    (digest,) = replay.narrowed(NO_RUNS).values(query)
    cases = report.scenarios if isinstance(report, Check) else []
    if runs := [run for case in cases for run in case.base_runs + case.head_runs]:
        digest ^= int(evidence_of(replay.of_runs(runs), []).digest, 16)
    return f"{digest:016x}"


def _ids(report: Report | Case) -> list[str]:
    if isinstance(report, Measurement):
        return [report.measurement_id]
    if isinstance(report, RouteCase):
        return [side.measurement_id for side in (report.current, report.baseline) if side]
    parts = report.cases if isinstance(report, Check) else getattr(report, "parts", [])
    return [report.report_id, *(own for part in parts for own in _ids(part))]


def _rows(replay: Replay, query: str) -> list[Row]:
    return replay.narrowed(NO_RUNS).sql(query) if replay.has_http else []
