"""A task's newest checks: those in the log, and those that only a file knows, such as the curl script's."""

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.database import literal, text_rows
from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.findings.gate.checks import load_checks, load_routes
from spanbench_analyzer.findings.gate.measurements import Measurement
from spanbench_analyzer.findings.gate.result import Case, Check, RouteCase
from spanbench_core.errors import InputError
from spanbench_core.judge import Verdict, worst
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
            about = timestamp, fields.url, fields.name
            checks.append(PastCheck(file.path.name, fields.verdict, *about, revision=fields.revision))
        if (filed := filed + 1) == LENGTH:
            break
    return sorted(checks, key=lambda check: check.file, reverse=True)[:LENGTH], faults


def _logged(replay: Replay, task: str, is_wanted: Callable[[Subject], bool]) -> dict[str, PastCheck]:
    """The newest. A whole check is one entry: with the verdict of the whole, or the worst of its wanted routes."""

    def wanted(view: str, columns: str) -> list[Row]:
        rows = replay.narrowed(NO_RUNS).sql(f"""SELECT {columns} FROM {view}
            WHERE purpose = 'check' AND task = {literal(task)} AND url IS NOT NULL ORDER BY start_ns DESC""")
        return [row for row in rows if is_wanted(msgspec.convert(row, Subject))]

    wholes = wanted("_checks", "report_id, service AS url, service AS name, service AS url_key")
    ids, found = dict.fromkeys(row["report_id"] for row in wholes), {}
    for check in load_checks(replay, f"report_id IN {text_rows([*ids][:LENGTH])}"):
        found[check.report_id] = past = _unfiled(check, check.service, check.service)
        past.verdict, past.moved = check.verdict, _moved(check.cases)
    lone: dict[str, list[str]] = {}
    for row in wanted("_measurements", "measurement_id, service_report_id, url, name, url_key"):
        if row["service_report_id"] not in ids:
            lone.setdefault(row["service_report_id"] or row["measurement_id"], []).append(
                row["measurement_id"]
            )
    newest = text_rows(own for sides in [*lone.values()][:LENGTH] for own in sides)
    for side, case in load_routes(replay, f"measurement_id IN {newest}"):
        if case:
            first = _unfiled(side, side.url, side.name)
            past = found.setdefault(case.check_id or case.report_id, first)
            past.verdict = case.verdict if past is first else worst([past.verdict, case.verdict])
            past.moved += _moved([case])
    return found


def _unfiled(made: Check | Measurement, url: str, name: str | None) -> PastCheck:
    file = report_name("check", made.start_ns // 10**9)
    return PastCheck(file, "PASS", made.timestamp, url, name, False, made.revision)


def _moved(cases: Iterable[Case]) -> list[Moved]:
    names = ((c, c.url if isinstance(c, RouteCase) else "") for c in cases if c.verdict != "PASS")
    return [Moved(c.name or url, c.verdict, c.regressed + c.improved) for c, url in names]
