"""A task's newest checks, from their brain files, so that the curl script's are among them."""

from pathlib import Path

from msgspec import Struct

from spanbench_analyzer.findings.http.checks import Verdict, iso_time
from spanbench_analyzer.forge.baselines import Page
from spanbench_analyzer.forge.files import CheckFields, file_paths, read_file
from spanbench_core.errors import InputError

LENGTH = 10


class PastCheck(Struct):
    file: str
    verdict: Verdict
    timestamp: str | None
    url: str  # As the file has it, so it may hold credentials.
    name: str | None


def past_checks(task: Path, page: Page) -> tuple[list[PastCheck], list[str]]:
    """Newest first, and what is wrong with each file that had to be passed over."""
    checks: list[PastCheck] = []
    faults = []
    for file in map(read_file, file_paths(task, "check")):
        if page.is_subject_of(file.subject) is False:
            continue
        try:
            fields = file.read(CheckFields)
        except InputError as error:
            faults.append(str(error))
            continue
        timestamp = iso_time(file.time_ns) if file.time_ns else None
        checks.append(PastCheck(file.path.name, fields.verdict, timestamp, fields.url, fields.name))
        if len(checks) == LENGTH:
            break
    return checks, faults
