"""A task's newest checks: those in the log, and those that only a file knows, such as the curl script's."""

from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from spanbench_analyzer.engine.database import literal, text_rows
from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.findings.gate.checks import load_checks, load_routes
from spanbench_analyzer.findings.gate.result import Case, RouteCase
from spanbench_core.errors import InputError
from spanbench_core.judge import Verdict
from .brain import report_name
from .files import CheckFields, Subject, file_paths, read_file

LENGTH = 10


class Moved(Struct):
    page: str  # Its name, else its URL.
    verdict: Verdict
    metrics: list[str]


class PastCheck(Struct):
    file: str
    verdict: Verdict
    timestamp: str | None
    url: str  # As a file has it, so it may hold credentials. For a service, its name.
    name: str | None
    is_filed: bool = True  # If not, only the log has it, and `file` is the name that its time gives.
    revision: str | None = None
    moved: list[Moved] = []  # The page, or a service's routes, unless they passed. Only the log knows.


def past_checks(
    replay: Replay, task: Path, is_wanted: Callable[[Subject], bool]
) -> tuple[list[PastCheck], list[str]]:
    """Newest first, and what is wrong with each file that had to be passed over."""
    logged, faults = _logged(replay, task.name, is_wanted), []
    checks, filed = list(logged.values()), 0
    for file in map(read_file, file_paths(task, "check")):
        if (subject := file.subject) and not (is_wanted(subject) or subject.report_id in logged):
            continue
        try:
            fields = file.read(CheckFields)
        except InputError as error:
            faults.append(str(error))
            continue
        if check := logged.get(fields.report_id or ""):
            check.file, check.is_filed = file.path.name, True
        else:
            timestamp = iso_seconds(file.time_ns) if file.time_ns else None
            checks.append(
                PastCheck(
                    file.path.name, fields.verdict, timestamp, fields.url, fields.name, True, fields.revision
                )
            )
        if (filed := filed + 1) == LENGTH:
            break
    return sorted(checks, key=lambda check: check.file, reverse=True)[:LENGTH], faults


def _logged(replay: Replay, task: str, is_wanted: Callable[[Subject], bool]) -> dict[str, PastCheck]:
    """The newest. A whole check is one entry: with the verdict of the whole, or of the one route that is wanted."""

    def entry(verdict: Verdict, start_ns: int, url: str, name: str | None, revision: str | None) -> PastCheck:
        return PastCheck(
            report_name("check", start_ns // 10**9),
            verdict,
            iso_seconds(start_ns),
            url,
            name,
            False,
            revision,
        )

    def moved(cases: Iterable[Case]) -> list[Moved]:
        names = ((c, c.url if isinstance(c, RouteCase) else "") for c in cases if c.verdict != "PASS")
        return [Moved(c.name or url, c.verdict, c.regressed + c.improved) for c, url in names]

    own, found = f"task = {literal(task)}", {}
    wholes = replay.sql(f"FROM _checks WHERE purpose = 'check' AND {own} ORDER BY start_ns DESC")
    ids = [
        r["report_id"]
        for r in wholes
        if is_wanted(Subject(url=r["service"], name=r["service"], url_key=r["service"]))
    ]
    sides = replay.sql(f"""SELECT measurement_id, service_report_id, url, name, url_key FROM _measurements
        WHERE purpose = 'check' AND {own} AND url IS NOT NULL ORDER BY start_ns DESC""")
    whole_ids = set(ids)
    lone = [
        row["measurement_id"]
        for row in sides
        if row["service_report_id"] not in whole_ids
        and is_wanted(Subject(url=row["url"], name=row["name"], url_key=row["url_key"]))
    ]
    for check in load_checks(replay, f"report_id IN {text_rows(ids[:LENGTH])}"):
        found[check.report_id] = entry(
            check.verdict, check.start_ns, check.service, check.service, check.revision
        )
        found[check.report_id].moved = moved(check.cases)
    for side, case in load_routes(replay, f"measurement_id IN {text_rows(lone[:LENGTH])}"):
        if case:
            found[case.check_id or case.report_id] = past = entry(
                case.verdict, side.start_ns, side.url, side.name, side.revision
            )
            past.moved = moved([case])
    return found
