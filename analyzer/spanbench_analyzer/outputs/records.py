"""Run records as JSON files, with their events."""

import os
import re
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import get_args

import msgspec

from spanbench_analyzer.engine.cache.manifest import code_version, stamp_of
from spanbench_analyzer.engine.database import literal
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import Selection, project_condition
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError
from spanbench_core.scratch import sweep
from spanbench_core.store import replace_file
from spanbench_sql import views

_INDEX = ".index"
_DRAFT = ".draft"
_SORTS = {"cost": "known_cost_usd", "tokens": "known_input_tokens", "calls": "tool_calls", "time": "wall_ms"}
_Index = dict[str, tuple[str, tuple[int, int, int]]]  # File name: what it was made from, and its stamp.


def find_run(replay: Replay, given: str) -> str:
    """A run's id from the start of it; "last" is the newest run."""
    found = replay.values(
        """SELECT run_id FROM runs WHERE starts_with(run_id, $given) OR $given = 'last'
        ORDER BY run_id = $given DESC, started_at DESC NULLS LAST, run_id""",
        {"given": given},
    )
    if not found:
        raise InputError(f'{replay.store.root} has no run "{given}". `analyze runs` lists them.')
    if len(found) > 1 and given not in ("last", found[0]):
        raise InputError(f'{len(found)} runs start with "{given}". Give more of the id.')
    return str(found[0])


def listed_runs(
    replay: Replay,
    selection: Selection,
    project: str | None,
    status: str | None,
    sort: str | None,
    limit: int | None,
) -> list[Row]:
    column = _SORTS.get(sort.lower(), sort.lower()) if sort else "started_at"
    if column not in views()["runs"].column_notes:
        raise InputError(
            f'cannot sort by "{sort}". Give {", ".join(_SORTS)}, or a column that `analyze sql` lists for runs.'
        )
    if status and status.lower() not in get_args(v.Status):
        raise InputError(f'--status takes ok, failed or incomplete, and not "{status}".')
    conditions = [
        selection.condition(None),
        project_condition(project),
        status and f"status = {literal(status.lower())}",
    ]
    chosen = f"""FROM runs WHERE {" AND ".join(filter(None, conditions))}
        ORDER BY "{column}" DESC NULLS LAST, run_id LIMIT {limit or "ALL"}"""
    return replay.sql(chosen if sort else f"FROM ({chosen}) ORDER BY started_at, run_id")


def kept_contents(replay: Replay) -> list[Row]:
    """The arguments and results of one run's calls, where they were kept."""
    return replay.sql(f"""
        SELECT seq, tool_name, attributes['{v.ARGUMENTS}'] AS arguments, attributes['{v.RESULT}'] AS result
        FROM tool_events JOIN spans USING (run_id, span_id) WHERE coalesce(arguments, result) IS NOT NULL ORDER BY seq
    """)


def record_texts(replay: Replay, run_ids: list[str]) -> Iterator[tuple[str, bytes]]:
    """Each run's id and JSON. Events take one line each, which keeps long runs readable and small."""
    query = "SELECT run_id, encode(record), encode(events) FROM _record_texts"
    result = replay.of_runs(run_ids).prepared(query).execute(query)
    while rows := result.fetchmany(200):
        for run_id, record, events in rows:
            listed = b"[\n    %s\n  ]" % events if events else b"[]"
            yield run_id, b'%s,\n  "events": %s\n}\n' % (msgspec.json.format(record)[:-2], listed)


def write_records(replay: Replay, run_ids: list[str], path: Path) -> None:
    """One record, or an array of several."""
    texts = dict(record_texts(replay, run_ids))
    ordered = [texts[run_id] for run_id in run_ids if run_id in texts]
    whole = ordered[0] if len(ordered) == 1 else b"[\n%s\n]\n" % b",\n".join(map(bytes.rstrip, ordered))
    replace_file(path, whole)


def sync_record_files(replay: Replay, folder: Path, digests: dict[str, str], most: int | None) -> int:
    """Keep one file per run in the folder, rewriting only those whose run or whose file changed.

    The caller holds the folder's lock.
    `digests` names the runs to write, newest first. Past the first `most`, only files that exist are kept current,
    and the others are counted. Files of other runs stay, unless the run has left the log.
    """
    index, wanted = _read_index(folder), len(digests)
    newest = set(islice(digests, most))
    digests = {run: digest for run, digest in digests.items() if run in newest or _file_name(run) in index}
    before, prefix = dict(index), os.fspath(folder) + os.sep
    rules = zlib.crc32(msgspec.json.encode([replay.tool_kinds, replay.prices, replay.copies]))
    sources = {run_id: f"{code_version()} {digest} {rules}" for run_id, digest in digests.items()}

    def is_current(run_id: str) -> bool:
        name = _file_name(run_id)
        try:
            return name in index and index[name] == (sources[run_id], stamp_of(prefix + name))
        except OSError:
            return False

    stale = [run_id for run_id in digests if not is_current(run_id)]
    folder.mkdir(parents=True, exist_ok=True)
    for run_id, text in record_texts(replay, stale) if stale else ():
        # As replace_file does it, without the checks that would double the time for 10,000 files.
        name = _file_name(run_id)
        with open(prefix + _DRAFT, "wb") as draft:
            draft.write(text)
        os.replace(prefix + _DRAFT, prefix + name)
        index[name] = sources[run_id], stamp_of(prefix + name)
    if len(index) > len(digests) and not replay.unread:
        logged = set(map(_file_name, replay.values("SELECT run_id FROM runs")))
        for name in index.keys() - logged:
            (folder / Path(name).name).unlink(missing_ok=True)
            del index[name]
    if index != before:
        replace_file(folder / _INDEX, msgspec.json.encode(index))
    return wanted - len(digests)


def record_file(folder: Path, run_id: str) -> Path:
    return folder / _file_name(run_id)


def remove_record_files(folder: Path, run_ids: set[str]) -> None:
    """The caller holds the folder's lock."""
    names, index = set(map(_file_name, run_ids)), _read_index(folder)
    for name in (*names, _DRAFT):
        (folder / name).unlink(missing_ok=True)
    sweep(folder, age_s=0)
    if names & index.keys():
        kept = {name: entry for name, entry in index.items() if name not in names}
        replace_file(folder / _INDEX, msgspec.json.encode(kept))


def _read_index(folder: Path) -> _Index:
    try:
        return msgspec.json.decode((folder / _INDEX).read_bytes(), type=_Index)
    except (OSError, msgspec.DecodeError):
        return {}


def _file_name(run_id: str) -> str:
    if not (run_id.isascii() and run_id.isalnum()):  # Another program's spans may carry any id.
        run_id = re.sub(r"[^A-Za-z0-9-]", lambda match: f"_{ord(match[0]):x}_", run_id)
    return f"{run_id[:200]}.json"
