"""Chooses the baseline: the task's newest for a page, whether it is in the log or only in a file."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from spanbench_analyzer.engine.replay import NO_RUNS, Replay
from spanbench_core.errors import InputError
from spanbench_core.fields import parse_time
from .files import BaselineFields, BrainFile, Subject, file_paths, read_file

UrlKey = Callable[[str], str]  # Raises InputError for what is no URL.


def url_key_of(subject: Subject, url_key: UrlKey) -> str:
    try:
        return subject.url_key or url_key(subject.url)
    except InputError:
        return subject.url  # The curl script took any text for a URL.


class LoggedBaseline(NamedTuple):
    measurement_id: str
    file: str | None


class FileBaseline(NamedTuple):
    fields: BaselineFields
    time_ns: int
    file: str


Chosen = LoggedBaseline | FileBaseline | None


def choose_baselines(replay: Replay, task: Path, pages: Sequence[Subject], url_key: UrlKey) -> list[Chosen]:
    """A damaged file that may be the newest is an error, since an older one would pass for it."""

    @functools.cache
    def page_key(*parts: str | None) -> object:
        return replay.sql("SELECT page_key(?::TEXT, ?::TEXT, ?, ?) AS key", parts)[0]["key"]

    def key_of(subject: Subject) -> object:
        return page_key(subject.service, subject.name, subject.method, url_key_of(subject, url_key))

    logged = replay.narrowed(NO_RUNS).sql(  # Where the chosen ones are read next.
        """
        SELECT page_key, measurement_id, start_ns, source_file FROM measurements
        WHERE purpose = 'baseline' AND task = ?
            AND coalesce(error_type, 'log') = 'log'  -- Never a refused page; a damaged one fails the check.
        ORDER BY start_ns, measurement_id DESC
        """,
        [task.name],
    )
    known, newest_logged = {row["measurement_id"] for row in logged}, {row["page_key"]: row for row in logged}
    names: dict[str, str] = {}
    unlogged: dict[object, list[BrainFile]] = {}  # Under None, those that could be any page's.
    for file in (part for path in file_paths(task, "baseline") for part in read_file(path).parts):
        subject = file.subject
        if subject and subject.report_id and subject.report_id in known:
            names[subject.report_id] = file.path.name
        else:
            unlogged.setdefault(subject and key_of(subject), []).append(file)

    def choose(key: object) -> Chosen:
        files, row = unlogged.get(key, []) + unlogged.get(None, []), newest_logged.get(key)
        newest = max(files, key=lambda file: (file.time_ns, file.path.name), default=None)
        # On a tie the file wins: it is the one that was used before, as it reads now.
        if newest and (row is None or newest.time_ns >= row["start_ns"]):
            fields = newest.read(BaselineFields)
            return FileBaseline(fields, parse_time(fields.timestamp, str(newest.path)), newest.path.name)
        if row is None:
            return None
        return LoggedBaseline(row["measurement_id"], names.get(row["measurement_id"], row["source_file"]))

    return [choose(key_of(page)) for page in pages]
