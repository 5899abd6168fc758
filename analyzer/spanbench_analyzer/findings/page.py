"""What the HTML page shows beyond the summary."""

from typing import NamedTuple

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import zone_of
from .bill.profile import Profile, build_profile
from .bill.sessions import CostlySession, sessions_of
from .gate.causes import explain_routes
from .gate.checks import load_checks
from .gate.pages import History, page_histories
from .gate.result import Case, Check, RouteCase
from .runs.spread import Modes, runs_by_scenario
from .summary import Summary, spent_in
from .trends import PageHistory, page_history

MAX_SESSIONS = 24
MAX_PAGES = 20
MAX_POINTS = 60
MAX_CHECKS = 60


class PageDetails(NamedTuple):
    measured: History
    history: PageHistory


class Details(NamedTuple):
    scenarios: dict[str, Modes]
    profile: Profile | None
    sessions: list[CostlySession]
    pages: list[PageDetails]  # Those that fail first, then the newest.
    checks: list[Check | RouteCase]  # Of a whole service or of one page, oldest first.


def details_of(replay: Replay, summary: Summary) -> Details:
    selection, spending = summary.options.selection, summary.spending
    zone = zone_of(summary.options.zone)
    pages = [PageDetails(own, page_history(own)) for own in page_histories(replay, selection)]
    pages.sort(key=_failed_first)
    cases = [case for page in pages for _, case in page.measured if case]
    wholes = load_checks(replay, f"purpose = 'check' AND {selection.http_condition}", cases)
    ids = {check.report_id for check in wholes}
    checks: list[Check | RouteCase] = [*wholes, *(case for case in cases if case.check_id not in ids)]
    checks.sort(key=lambda own: own.start_ns if isinstance(own, Check) else own.current.start_ns)
    shown = (case for check in checks_to_show(checks) for case in cases_of(check))
    explain_routes(
        replay,
        [case for case in shown if isinstance(case, RouteCase) and (case.verdict != "PASS" or case.accepted)],
    )
    return Details(
        runs_by_scenario(replay, summary),
        summary.profile or (build_profile(spent_in(replay, summary.options)) if spending else None),
        sessions_of(replay, selection.bounds_ns, spending.sessions[:MAX_SESSIONS], zone) if spending else [],
        pages,
        checks,
    )


def _failed_first(page: PageDetails) -> tuple[bool, bool, int]:
    has_failed = [bool(case and case.verdict in ("REGRESSION", "ERROR")) for _, case in page.measured]
    return not has_failed[-1], not any(has_failed), -page.measured[-1][0].start_ns


def checks_to_show(checks: list[Check | RouteCase]) -> list[Check | RouteCase]:
    """The newest, then those that failed, and then the others. Each of those is newest first."""
    failed_first = sorted(checks[-2::-1], key=lambda own: own.verdict not in ("REGRESSION", "ERROR"))
    return [*checks[-1:], *failed_first][:MAX_CHECKS]


def cases_of(check: Check | RouteCase) -> list[Case]:
    return check.cases if isinstance(check, Check) else [check]
