"""Chooses the baseline: the task's newest for a page, whether it is in the log or only in a file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.forge.files import BaselineFields, BrainFile, Subject, file_paths, read_file
from spanbench_core.errors import InputError
from spanbench_core.fields import parse_time


@dataclass(frozen=True)
class Page:
    """What is asked for: a name if there is one, else a URL."""

    name: str | None
    url_key: str | None
    key_of: Callable[[str], str]  # Gives the key of a URL that a file names.

    def is_subject_of(self, subject: Subject | None) -> bool | None:
        """None when the file does not say."""
        if subject is None:
            return None
        if self.name is not None:
            return subject.name == self.name
        try:
            return self.url_key is None or self.url_key == (subject.url_key or self.key_of(subject.url))
        except InputError:
            return False  # The script took any text for a URL.


@dataclass(frozen=True)
class LoggedBaseline:
    measurement_id: str
    file: str | None


@dataclass(frozen=True)
class FileBaseline:
    fields: BaselineFields
    time_ns: int
    file: str


def choose_baseline(replay: Replay, task: Path, page: Page) -> LoggedBaseline | FileBaseline | None:
    """A damaged file that may be the newest is an error, since an older one would pass for it."""
    logged = replay.sql(
        """
        SELECT measurement_id, start_ns, source_file FROM measurements
        WHERE purpose = 'baseline' AND task = $1 AND if($2::VARCHAR IS NULL, url_key = $3, name = $2)
            AND coalesce(error_type, 'log') = 'log'  -- Never a refused page; a damaged one fails the check.
        ORDER BY start_ns DESC, measurement_id
        """,
        [task.name, page.name, page.url_key],
    )
    known = {row["measurement_id"] for row in logged}
    names: dict[str, str] = {}
    unlogged: list[BrainFile] = []
    for file in map(read_file, file_paths(task, "baseline")):
        subject = file.subject
        if subject and subject.report_id and subject.report_id in known:
            names[subject.report_id] = file.path.name
        elif page.is_subject_of(subject) is not False:
            unlogged.append(file)
    newest = max(unlogged, key=lambda file: (file.time_ns, file.path.name), default=None)
    # On a tie the file wins: it is the one that was used before, as it reads now.
    if newest and (not logged or newest.time_ns >= logged[0]["start_ns"]):
        fields = newest.read(BaselineFields)
        return FileBaseline(fields, parse_time(fields.timestamp, str(newest.path)), newest.path.name)
    if not logged:
        return None
    row = logged[0]
    return LoggedBaseline(row["measurement_id"], names.get(row["measurement_id"], row["source_file"]))
