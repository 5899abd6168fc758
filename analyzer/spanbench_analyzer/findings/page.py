"""What the HTML page shows beyond the summary."""

from typing import NamedTuple

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import zone_of
from .bill.profile import Profile, build_profile
from .bill.sessions import CostlySession, sessions_of
from .gate.causes import explain_routes
from .gate.pages import History, page_histories
from .runs.spread import Modes, runs_by_scenario
from .summary import Summary, spent_in
from .trends import PageHistory, page_history

MAX_SESSIONS = 24
MAX_PAGES = 20
MAX_POINTS = 60


class PageDetails(NamedTuple):
    measured: History
    history: PageHistory


class Details(NamedTuple):
    scenarios: dict[str, Modes]
    profile: Profile | None
    sessions: list[CostlySession]
    pages: list[PageDetails]  # Those that fail first, then the newest.


def details_of(replay: Replay, summary: Summary) -> Details:
    selection, spending = summary.options.selection, summary.spending
    zone = zone_of(summary.options.zone)
    pages = [PageDetails(own, page_history(own)) for own in page_histories(replay, selection)]
    pages.sort(key=lambda p: (p.history.verdict not in ("REGRESSION", "ERROR"), -p.measured[-1][0].start_ns))
    shown = [case for page in pages[:MAX_PAGES] for _, case in page.measured[-MAX_POINTS:] if case]
    explain_routes(replay, [case for case in shown if case.verdict != "PASS"])
    return Details(
        runs_by_scenario(replay, summary),
        summary.profile or (build_profile(spent_in(replay, summary.options)) if spending else None),
        sessions_of(replay, selection.bounds_ns, spending.sessions[:MAX_SESSIONS], zone) if spending else [],
        pages,
    )
