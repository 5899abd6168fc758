"""Each page's baselines and checks: its newest figures, and how its checks went."""

from itertools import groupby

from msgspec import Struct, structs

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import Selection
from spanbench_core.judge import VERDICTS, Verdict
from spanbench_core.notes import Note
from .checks import load_checks, load_routes
from .measurements import Sampled
from .result import Change, RouteCase, ScenarioCase

History = list[tuple[Sampled, RouteCase | None]]  # One page's measurements, each with any verdict.


class HttpEntry(Struct):
    """The counts cover the whole period. All else is of the newest baseline or check."""

    url: str
    name: str | None
    method: str | None
    task: str
    timestamp: str
    revision: str | None
    verdict: Verdict | None  # None when the newest is a baseline.
    problem: Note | str | None
    status: int | None
    sample_count: int | None
    ttfb_ms: float | None
    ttfb_p95_ms: float | None
    total_ms: float | None
    total_p95_ms: float | None
    size_bytes: int | None
    bundle_bytes: int | None
    baseline_count: int
    verdict_counts: dict[str, int]
    caveats: list[Note | str]
    service: str | None
    error_pct: float | None
    throughput_rps: float | None
    db_queries: int | None
    outgoing_calls: int | None
    assets_bytes: int | None
    figures: dict[str, int | float]
    regressed: list[str]
    reasons: list[Change]


class NewestCheck(Struct):
    """Of one service, as a whole. One that broke off measured no route."""

    service: str
    timestamp: str
    revision: str | None
    verdict: Verdict
    problem: Note | str | None
    scenarios: list[ScenarioCase]


def newest_checks(replay: Replay, selection: Selection) -> list[NewestCheck]:
    newest = f"""report_id IN (
        SELECT arg_max(report_id, start_ns) FROM _checks
        WHERE purpose = 'check' AND {selection.http_condition} GROUP BY service
    )"""
    return [
        NewestCheck(c.service, c.timestamp, c.revision, c.verdict, c.problem, c.scenarios)
        for c in load_checks(replay, newest)
    ]


def page_histories(replay: Replay, selection: Selection, only_newest: bool = False) -> list[History]:
    """Each page's baselines and checks in the period, of every task, oldest first."""
    found = load_routes(replay, f"purpose <> 'against' AND {selection.http_condition}", only_newest)
    found.sort(key=lambda entry: (entry[0].name or entry[0].url_key, entry[0].page_key or ""))
    return [list(own) for _, own in groupby(found, lambda entry: entry[0].page_key)]


def http_summary(replay: Replay, selection: Selection) -> list[HttpEntry]:
    entries = []
    for history in page_histories(replay, selection):
        (side, case), verdicts = history[-1], [case.verdict for _, case in history if case]
        fields = structs.asdict(side) | (
            structs.asdict(case) if case else {"verdict": None, "regressed": [], "reasons": []}
        )
        fields["baseline_count"] = sum(m.purpose == "baseline" and not m.error_type for m, _ in history)
        fields["verdict_counts"] = {verdict: verdicts.count(verdict) for verdict in VERDICTS}
        entries.append(HttpEntry(*(fields[name] for name in HttpEntry.__struct_fields__)))
    return entries
