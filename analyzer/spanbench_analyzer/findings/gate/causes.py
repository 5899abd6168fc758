"""Every cause is the difference of two breakdowns: statements, spans, functions, asset files or tools."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import NO_RUNS, Replay
from spanbench_analyzer.findings.runs.cells import tidy
from spanbench_core.metrics import BY_KEY
from .functions import flames, grown_functions
from .result import Asset, Change, Part, RouteCase, Work

Breakdowns = Mapping[str, Mapping[str, float | None]]  # By kind, then by key.

_MAX_CAUSES = 3
_MIN_SHARE = 0.1  # A key is named when it moved by this much of what the one that moved most did.


def explain(changes: Sequence[Change], before: Breakdowns, after: Breakdowns) -> None:
    for change in changes:
        kind = BY_KEY[change.metric].cause if change.metric in BY_KEY else None
        if (
            kind
            and not (change.causes or change.loss)
            and (change.verdict in ("REGRESSION", "IMPROVEMENT") or change.accepted)
        ):
            parts = _difference(before, after, kind)
            change.causes = [p for p in parts[:_MAX_CAUSES] if abs(p.rise) >= _MIN_SHARE * abs(parts[0].rise)]


def _difference(before: Breakdowns, after: Breakdowns, kind: str) -> list[Part]:
    """What moved most comes first. A key that either side does not know the size of is left out."""
    old, new = before.get(kind, {}), after.get(kind, {})
    parts = [
        Part(key, tidy(old.get(key), 3), tidy(new.get(key), 3) or 0)
        for key in sorted({*old, *new})
        if None not in (old.get(key, 0), new.get(key, 0))
    ]
    return sorted((part for part in parts if part.rise), key=lambda part: -abs(part.rise))


def explain_routes(replay: Replay, cases: Sequence[RouteCase]) -> None:
    ids = [side for case in cases for side in (case.current.measurement_id, case.baseline_id or "")]
    found: dict[str | None, dict[str, dict[str, float]]] = defaultdict(dict)
    query = f"FROM _breakdowns WHERE measurement_id IN {text_rows(ids)}"
    for row in replay.narrowed(NO_RUNS).sql(query) if ids else ():
        found[row["measurement_id"]].setdefault(row["kind"], {})[row["key"]] = row["value"]
    for case in cases:
        before, after = found[case.baseline_id], found[case.current.measurement_id]
        case.server_work = _work(before, after) if "time" in after else []
        if before:  # A baseline that is only a file has totals and no parts, so all would look new.
            explain(case.metrics, before, after)
            if "functions" in before and "functions" in after:
                _name_functions(case, before["functions"], after["functions"])
            grown = _difference(before, after, "assets") if "assets" in before else []
            case.grown_assets = [Asset(part.key, part.before, part.after) for part in grown if part.rise > 0]


def _name_functions(case: RouteCase, before: Mapping[str, float], after: Mapping[str, float]) -> None:
    """The profiles are of CPU time if that regressed, and else of all time."""
    moved = {change.metric: change for change in case.reasons + case.accepted}
    if change := moved.get("cpu") or moved.get("total"):
        case.functions = grown_functions(before, after, (change.current or 0) - (change.baseline or 0))
        case.flames, change.causes = flames(before, after), change.causes or case.functions * ("cpu" in moved)


def _work(before: Mapping[str, Mapping[str, float]], after: Mapping[str, Mapping[str, float]]) -> list[Work]:
    none = 0.0 if "time" in before else None
    work = [
        Work(
            kind,
            key,
            before.get(kind, {}).get(key, none),
            after.get(kind, {}).get(key, 0.0),
            before.get("time", {}).get(key, none),
            after["time"].get(key, 0.0),
        )
        for kind in ("call", "db", "other")
        for key in sorted({*before.get(kind, ()), *after.get(kind, ())})
    ]
    return sorted(work, key=lambda entry: round((entry.baseline_ms or 0) - entry.current_ms, 6))
