"""Keeps a store small: compacting loses nothing, and forgetting deletes runs."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from spanbench_analyzer.engine.cache.refresh import held_still
from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.outputs.records import record_file
from spanbench_collector.log import upkeep
from spanbench_collector.log.files import files_by_subject, is_being_written
from spanbench_collector.routes.importing.index import Index
from spanbench_core.scratch import sweep
from spanbench_core.store import Store, subject_of

_AT_ONCE = 500  # Files. Readers wait only while so many are renamed.


@dataclass
class Compacted:
    files: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    left: int = 0  # Files that are in use, or have a damaged line.


def compact(replay: Replay) -> Compacted:
    """A file with a damaged line stays as it is, so that it can be mended."""
    store, done = replay.store, Compacted()
    damaged = {store.log / line.file for line in replay.first_skipped}
    sweep(store.log, "*/.????????????.tmp")
    sweep(store.cache / "lost", "*", 30 * 86_400)
    waiting = iter([path for path in upkeep.finished_files(store) if path not in damaged])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        while batch := list(pool.map(upkeep.pack, itertools.islice(waiting, _AT_ONCE))):
            with _alone(store):
                for packed in batch:
                    if (size := upkeep.put_in_place(packed)) is not None:
                        done.files, done.bytes_after = done.files + 1, done.bytes_after + size
                        done.bytes_before += packed.before.st_size
    done.left = sum(not name.endswith(".gz") for name in store.log_files())
    return done


@dataclass
class Forgetting:
    runs: list[Row]
    files: list[Path]  # Those that hold any span of theirs, or may.
    going_on: list[str]  # Runs that were asked for, and stay.


def to_forget(replay: Replay, run_ids: list[str], before_ns: int | None) -> Forgetting:
    """By age, a run goes once its last span is that old. One with no date stays."""
    old = f"last_end_ns < {before_ns} AND started_at IS NOT NULL" if before_ns else "false"
    rows = replay.sql(f"""
        SELECT runs.* FROM runs JOIN _evidence USING (run_id)
        WHERE run_id IN {text_rows(run_ids)} OR ({old}) ORDER BY started_at, run_id
    """)
    named = files_by_subject(replay.store)
    going_on = [row["run_id"] for row in rows if upkeep.is_going_on(named.get(row["run_id"], []))]
    gone = {row["run_id"] for row in rows} - set(going_on)
    logged = {row["run_id"] for row in replay.sql("SELECT run_id FROM runs")}
    # A file that is named after a run holds no other.
    shared = (name for name in replay.files_with(gone) if subject_of(name) not in logged)
    files = {
        *(path for run_id in gone for path in named.get(run_id, [])),
        *(replay.store.log / name for name in shared),
    }
    return Forgetting([row for row in rows if row["run_id"] in gone], sorted(files), going_on)


def forget(store: Store, plan: Forgetting) -> list[Path]:
    """Gives the shared files that a writer holds, and that may still have spans of those runs."""
    gone, busy = {row["run_id"] for row in plan.runs}, []
    with _alone(store):
        for path in plan.files:
            if subject_of(path.name) in gone:
                path.unlink()
            elif is_being_written(path):
                busy.append(path)
            else:
                upkeep.remove_runs(path, gone)
        for run_id in gone:
            record_file(store.reports / "runs", run_id).unlink(missing_ok=True)
    return busy


@contextlib.contextmanager
def _alone(store: Store) -> Iterator[None]:
    """Neither an import nor a replay lists the log while its files change names."""
    index = Index(store, patience_s=600)
    try:
        with held_still(store):
            yield
    finally:
        index.close(keep=False)
