"""Keeps a store small: compacting loses nothing, and forgetting deletes runs, with the checks that rest on them."""

import contextlib
import itertools
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import Struct

from spanbench_analyzer.engine.cache.refresh import follow_compression, held_still
from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.forge import conductor
from spanbench_analyzer.forge.commit import committed_below
from spanbench_analyzer.forge.files import file_paths, read_file
from spanbench_analyzer.outputs.records import find_run, record_file
from spanbench_analyzer.outputs.reports import brain_folders, remove_reports, reports_on, summary_files
from spanbench_collector.log import upkeep
from spanbench_collector.log.files import UNREADABLE, files_by_subject, is_being_written, open_log
from spanbench_collector.log.spans import Span
from spanbench_collector.recorders.importing.index import ImportIndex
from spanbench_collector.runs.losses import loss_folder
from spanbench_core import vocabulary as v
from spanbench_core.scratch import DRAFTS, sweep, sweep_orphans
from spanbench_core.store import Store, draft_beside, subject_of
from spanbench_core.vocabulary import http as h

_AT_ONCE = 500  # Files. Readers wait only while so many are renamed.
_PATIENCE_S = 600
_TRACE_ID = re.compile(rb"\b[0-9a-f]{32}\b")


class Compacted(Struct):
    files: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    left: int = 0  # Files that are in use, or have a damaged line.


def compact(replay: Replay) -> Compacted:
    """A file with a damaged line stays as it is, so that it can be mended."""
    store, done = replay.store, Compacted()
    damaged = {store.log / line.file for line in replay.first_skipped}
    sweep(store.log, f"*/{DRAFTS}")
    sweep(store.cache / "lost", "*", 30 * 86_400)
    waiting = iter([path for path in upkeep.finished_files(store) if path not in damaged])
    while drafts := {path: draft_beside(path) for path in itertools.islice(waiting, _AT_ONCE)}:
        try:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                batch = list(filter(None, pool.map(upkeep.pack, drafts, drafts.values())))
            with _alone(store):
                gone = {}
                for packed in batch:
                    if (size := upkeep.put_in_place(packed)) is not None:
                        done.files, done.bytes_after = done.files + 1, done.bytes_after + size
                        done.bytes_before += packed.before.st_size
                        gone[packed.path.relative_to(store.log).as_posix()] = packed.before
                follow_compression(store, gone)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    done.left = sum(not name.endswith(".gz") for name in store.log_files())
    return done


class Forgetting(Struct):
    runs: list[Row]
    unfinished: set[str]  # Runs that an earlier forget withdrew, and did not get to delete.
    going_on: list[str]  # Runs that were asked for, and stay.

    @property
    def run_ids(self) -> set[str]:
        return self.unfinished | {row["run_id"] for row in self.runs}


def to_forget(replay: Replay, given: list[str], before_ns: int | None) -> Forgetting:
    """By age, a run goes once its last span is that old. One with no date stays."""
    unfinished = set().union(*upkeep.withdrawals(replay.store).values())
    named = {find_run(replay, g) for g in given if not any(own.startswith(g) for own in unfinished)}
    old = f"last_end_ns < {before_ns} AND started_at IS NOT NULL" if before_ns else "false"
    rows = replay.sql(f"""
        SELECT runs.*, last_end_ns FROM runs JOIN _evidence USING (run_id)
        WHERE run_id IN {text_rows(sorted(named))} OR ({old}) ORDER BY started_at, run_id
    """)
    files, going_on = files_by_subject(replay.store), {}
    for row in rows:
        paths = files.get(row["run_id"], [])
        # An idle session looks like a killed run. Whoever names one knows which it is.
        is_over = row["run_id"] in named or row["last_end_ns"] < (time.time() - upkeep.QUIET_S) * 1e9
        if any(map(is_being_written, paths)) if is_over else upkeep.is_going_on(paths):
            going_on[row["run_id"]] = True
    return Forgetting([row for row in rows if row["run_id"] not in going_on], unfinished, list(going_on))


class RestingChecks(Struct):
    """The checks that rest on some runs. Without those their verdicts would change, so they go too, whole."""

    rows: list[Row]  # Of `_checks`.
    traces: set[str]
    log_files: list[Path]
    reports: list[Path]  # In the brain: their own, and others that rest on them.
    conductor_lines: dict[Path, list[str]]


def checks_on(replay: Replay, run_ids: set[str]) -> RestingChecks:
    store, gate = replay.store, replay.narrowed(NO_RUNS)
    named = "SELECT check_id, unnest(base_runs || head_runs || usual_base_runs) AS run FROM _run_checks"
    theirs = f"(SELECT check_id FROM ({named}) WHERE run IN {text_rows(run_ids)})"
    rows = gate.sql(f"FROM _checks WHERE report_id IN {theirs} ORDER BY start_ns")
    parts = gate.sql(f"""
        SELECT trace_id, attributes['{h.NAME}'] AS name FROM spans
        WHERE span_id IN {theirs} OR attributes['{h.SERVICE_REPORT}'] IN {theirs}
    """)
    if not (traces := {part["trace_id"] for part in parts}):
        return RestingChecks([], traces, [], [], {})
    found = RestingChecks(rows, traces, [], reports_on(store, traces)[0], {})
    found.log_files = [store.log / name for name in replay.http_files if _holds(store.log / name, traces)]
    ids, names = {row["report_id"] for row in rows}, [part["name"] for part in parts if part["name"]]
    for task in (folder.parent for folder in brain_folders(store)):
        filed = map(read_file, file_paths(task, "check"))
        found.reports += [file.path for file in filed if file.subject and file.subject.report_id in ids]
        log, times = task / conductor.FILE_NAME, [r["start_ns"] for r in rows if r["task"] == task.name]
        if lines := [line for ns in times for line in conductor.findings_of(log, iso_seconds(ns), names)]:
            found.conductor_lines[log] = lines
    return found


def _holds(path: Path, traces: set[str]) -> bool:
    """Far quicker than decoding each line."""
    with contextlib.suppress(FileNotFoundError, *UNREADABLE), open_log(path) as lines:
        return any(found.decode() in traces for line in lines for found in _TRACE_ID.findall(line))
    return False


def _remove_checks(checks: RestingChecks) -> dict[Path, str]:
    """The log goes last, as only it says which reports are theirs."""
    for path in checks.reports:
        path.unlink(missing_ok=True)
    for path, lines in checks.conductor_lines.items():
        conductor.remove_lines(path, lines)
    reasons = {
        path: upkeep.remove_runs(path, (), lambda span: span.trace_id in checks.traces)
        for path in checks.log_files
    }
    return {path: reason for path, reason in reasons.items() if reason}


class Copies(Struct):
    reports: list[Path]  # In the brain. They go with the runs.
    untold: list[Path]  # Reports that have lost their evidence, and stay.
    committed: list[Path]  # Files that go, of which git keeps a version.


def copies_of(replay: Replay, run_ids: set[str], checks: RestingChecks) -> Copies:
    store = replay.store
    reports, untold = reports_on(store, run_ids)
    reports = sorted({*reports, *checks.reports})
    ours = {*reports, *summary_files(store), *checks.log_files, *checks.conductor_lines}
    ours.update(_shared_files(replay, run_ids), (record_file(store.reports / "runs", own) for own in run_ids))
    in_git = committed_below(store.root) | committed_below(store.brain)
    committed = sorted(path for path in in_git if path in ours or subject_of(path.name) in run_ids)
    return Copies([path for path in reports if path.suffix == ".md"], untold, committed)


def forget(replay: Replay, run_ids: set[str], checks: RestingChecks) -> dict[Path, str]:
    """Gives the log files that still hold spans of theirs, with the reason.

    Their checks go first. Then the runs are withdrawn, all at once, and the withdrawal is removed last. So wherever
    this is cut short, no check lacks its runs, no part of a run reads as a run, and the next call knows what is left.
    """
    store, theirs = replay.store, f"run_id IN {text_rows(sorted(run_ids))}"
    own_spans = (
        f"SELECT (run_id, trace_id, span_id) FROM _spans WHERE {theirs} AND kind IN ('run', 'run_start')"
    )
    headers = replay.values(own_spans)
    # A receiver logs a trace under another run until its labels come, and then retracts it there.
    retracted = f"""
        SELECT DISTINCT (run_id, trace_id) FROM _log_spans
        WHERE is_retracted AND NOT {theirs} AND trace_id IN (SELECT trace_id FROM _log_spans WHERE {theirs})
    """
    moved = set(replay.values(retracted))

    def is_theirs(span: Span) -> bool:
        run_id = str(span.attributes.get(v.RUN_ID))
        return run_id in run_ids or (run_id, span.trace_id) in moved

    shared = _shared_files(replay, run_ids)
    with _alone(store):
        if left := _remove_checks(checks):
            return left
        upkeep.withdraw(store, headers)
        remove_reports(store, run_ids)
        withdrawals, files = upkeep.withdrawals(store), files_by_subject(store)
        former = {path for run_id, _ in moved for path in files.get(run_id, [])}
        for path in former.union(shared).difference(withdrawals):
            if reason := upkeep.remove_runs(path, run_ids, is_theirs):
                left[path] = reason
        # Only their lines say which traces were theirs.
        for run_id in () if left else run_ids & files.keys():
            for path in files[run_id]:
                path.unlink(missing_ok=True)
            shutil.rmtree(loss_folder(store, run_id), ignore_errors=True)
        upkeep.remove_drafts(store, run_ids)
        _empty_cache(store)
    _empty_import_index(store)
    sweep_orphans()
    with _alone(store):
        for path, withdrawn in upkeep.withdrawals(store).items():
            if not left and withdrawn <= run_ids:
                path.unlink()
    return left


def _shared_files(replay: Replay, run_ids: set[str]) -> list[Path]:
    """Those that may hold their spans or their damaged lines. A file that is named after a run holds no other."""
    logged = run_ids | {*replay.values("SELECT run_id FROM runs")}
    names = replay.files_with(run_ids) | {line.file for line in replay.first_skipped}
    return [replay.store.log / name for name in sorted(names) if subject_of(name) not in logged]


def _empty_cache(store: Store) -> None:
    """A file of it keeps the rows of a run that has left, so nothing less will do. The locks are in use."""
    for path in store.cache.glob("*/**/*"):
        if path.is_file() and path.name != "lock":
            path.unlink(missing_ok=True)


def _empty_import_index(store: Store) -> None:
    """It names transcripts, and so their projects. The file itself stays, as imports queue for it."""
    for path in store.cache.glob("imports-*.sqlite"):
        with contextlib.closing(sqlite3.connect(path, timeout=_PATIENCE_S)) as index:
            tables = index.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
            drops = "".join(f'DROP TABLE IF EXISTS "{name}";' for (name,) in tables)
            index.executescript(f"BEGIN IMMEDIATE; {drops} COMMIT; VACUUM")


@contextlib.contextmanager
def _alone(store: Store) -> Iterator[None]:
    """Neither an import nor a replay lists the log while its files change names."""
    index = ImportIndex(store, _PATIENCE_S)
    try:
        with held_still(store):
            yield
    finally:
        index.close(keep=False)
