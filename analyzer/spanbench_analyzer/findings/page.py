"""What the HTML page shows beyond the summary."""

from typing import NamedTuple

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from .bill.profile import Profile, build_profile
from .bill.sessions import Session, sessions_of
from .http.checks import Check, load_checks
from .http.pages import measurements_by_page
from .runs.spread import Modes, runs_by_scenario
from .summary import Summary, spent_in
from .trends import PageHistory, page_history

MAX_SESSIONS = 24
MAX_PAGES = 20
MAX_POINTS = 60


class PageDetails(NamedTuple):
    rows: list[Row]  # Its measurements, oldest first.
    history: PageHistory
    checks: dict[str, Check]  # The newest, by their measurement's id.


class Details(NamedTuple):
    scenarios: dict[str, Modes]
    profile: Profile | None
    sessions: list[Session]
    pages: list[PageDetails]  # Those that fail first, then the newest.


def details_of(replay: Replay, summary: Summary) -> Details:
    selection, spending = summary.options.selection, summary.spending
    measured = measurements_by_page(replay, selection)
    measured.sort(
        key=lambda rows: (rows[-1]["verdict"] not in ("REGRESSION", "ERROR"), -rows[-1]["start_ns"])
    )
    ids = [row["id"] for rows in measured[:MAX_PAGES] for row in rows[-MAX_POINTS:]]
    loaded = (
        load_checks(replay.narrowed(NO_RUNS), f"measurement_id IN {text_rows(ids)}", [], False) if ids else []
    )
    checks = {check.current.measurement_id: check for check in loaded}
    return Details(
        runs_by_scenario(replay, summary),
        summary.profile or (build_profile(spent_in(replay, summary.options)) if spending else None),
        sessions_of(replay, selection.bounds_ns, spending.sessions[:MAX_SESSIONS]) if spending else [],
        [PageDetails(rows, page_history(rows), checks) for rows in measured],
    )
