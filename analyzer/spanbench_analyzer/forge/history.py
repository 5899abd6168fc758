"""A task's newest checks: those in the log, and those that only a file knows, such as the curl script's."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.stats.judge import Verdict
from spanbench_core.errors import InputError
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
    """A service's check is one entry: with the verdict of the whole, or of the one route that is wanted."""

    def entry(row: Row, url: str, name: str | None) -> PastCheck:
        file, time = report_name("check", row["start_ns"] // 10**9), iso_seconds(row["start_ns"])
        return PastCheck(file, row["verdict"], time, url, name, False, row["revision"], [])

    services = {
        row["report_id"]: entry(row, row["service"], row["service"])
        for row in replay.sql("FROM service_verdicts WHERE task = ? ORDER BY start_ns DESC", [task])
        if is_wanted(Subject(url=row["service"], name=row["service"], url_key=row["service"]))
    }
    pages = {}
    for row in replay.sql(
        """SELECT check_id, verdict, regressed || improved AS metrics, m.*
        FROM verdicts JOIN measurements AS m USING (measurement_id)
        WHERE m.task = ? AND m.url IS NOT NULL ORDER BY verdict <> 'REGRESSION', m.start_ns DESC""",
        [task],
    ):
        report_id = row["service_report_id"] or row["check_id"]
        if (check := services.get(report_id)) is None:
            if not is_wanted(Subject(url=row["url"], name=row["name"], url_key=row["url_key"])):
                continue
            check = pages[report_id] = entry(row, row["url"], row["name"])
        if row["verdict"] != "PASS":
            check.moved.append(Moved(row["name"] or row["url"], row["verdict"], row["metrics"]))
    return services | pages
