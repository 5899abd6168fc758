"""A task's newest checks: those in the log, and those that only a file knows, such as the curl script's."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.stats.judge import Verdict
from spanbench_core.errors import InputError
from .brain import report_name
from .files import CheckFields, Subject, file_paths, read_file

LENGTH = 10


class PastCheck(Struct):
    file: str
    verdict: Verdict
    timestamp: str | None
    url: str  # As a file has it, so it may hold credentials.
    name: str | None
    is_filed: bool = True  # If not, only the log has it, and `file` is the name that its time gives.


def past_checks(
    replay: Replay, task: Path, is_wanted: Callable[[Subject], bool]
) -> tuple[list[PastCheck], list[str]]:
    """Newest first, and what is wrong with each file that had to be passed over."""
    logged, faults = {}, []
    for row in replay.sql(
        """SELECT check_id, verdict, m.* FROM verdicts JOIN measurements AS m USING (measurement_id)
        WHERE m.task = ? AND m.url IS NOT NULL ORDER BY m.start_ns DESC""",
        [task.name],
    ):
        if is_wanted(Subject(url=row["url"], name=row["name"], url_key=row["url_key"])):
            name, time = report_name("check", row["start_ns"] // 10**9), iso_seconds(row["start_ns"])
            logged[row["check_id"]] = PastCheck(name, row["verdict"], time, row["url"], row["name"], False)
    checks, filed = list(logged.values()), 0
    for file in map(read_file, file_paths(task, "check")):
        if (subject := file.subject) and not is_wanted(subject):
            continue
        try:
            fields = file.read(CheckFields)
        except InputError as error:
            faults.append(str(error))
            continue
        if check := logged.get(fields.report_id):
            check.file, check.is_filed = file.path.name, True
        else:
            timestamp = iso_seconds(file.time_ns) if file.time_ns else None
            checks.append(PastCheck(file.path.name, fields.verdict, timestamp, fields.url, fields.name))
        if (filed := filed + 1) == LENGTH:
            break
    return sorted(checks, key=lambda check: check.file, reverse=True)[:LENGTH], faults
