"""The judge's verdicts, worded, as the rows that `verdicts`, `metric_verdicts` and `service_verdicts` show."""

from msgspec import structs

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.findings.gate.checks import load_checks, load_routes
from spanbench_analyzer.findings.gate.result import Case, RouteCase
from spanbench_analyzer.render.formats.data import to_json
from spanbench_core.metrics import HTTP_METRICS

_KEYS = [metric.key for metric in HTTP_METRICS.values()]


def verdict_rows(replay: Replay) -> str:
    """As JSON, in the shape that `_judged` reads."""
    routes = [case for _, case in load_routes(replay) if case]
    checks = load_checks(replay, routes=routes)
    rows = [_row(case) for case in (*routes, *(case for check in checks for case in check.scenarios))]
    rows += [{"report_id": c.report_id, "verdict": c.verdict, "problem": c.problem} for c in checks]
    return to_json(rows).decode()


def _row(case: Case) -> dict[str, object]:
    is_judged = case.verdict != "ERROR" or any(change.verdict == "ERROR" for change in case.metrics)
    metrics = [
        structs.asdict(change)
        | {
            "position": _KEYS.index(change.metric) + 1 if change.metric in _KEYS else place,
            "is_within_chance": change.has_note("tail_by_chance", "count_by_chance", "within_noise"),
        }
        for place, change in enumerate(case.metrics if is_judged else (), 1)
    ]
    firsts = {entry["metric"]: entry for entry in metrics[::-1]}  # One tool stands for all.
    return structs.asdict(case) | {
        "measurement_id": case.current.measurement_id if isinstance(case, RouteCase) else None,
        "baseline": None,
        "current": None,
        "accepted": [change.metric for change in case.accepted],
        "metrics": [*firsts.values()][::-1],
    }
