"""Reads new files on the other cores.

A worker imports a file as if the store were empty, into draft files, and notes all that it looked up. In the file's
turn, the drafts are taken if the store still has none of that. Otherwise, as for a fork, the file is imported anew.
"""

import contextlib
import dataclasses
import functools
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.log.files import whole_file
from spanbench_collector.log.spans import Span, random_id
from spanbench_collector.runs.logged import LoggedRun
from spanbench_core.store import Store, replace_file
from .index import ImportIndex
from .ledger import ImportLedger
from .merge import Merged, merge_file
from .sources import Source

WORTH_BYTES = 2**24  # Below this, starting the workers takes longer than they save.
_MAX_WORKERS = 4


class _Draft(Struct):
    merged: list[Merged] = []
    runs: set[str] = set()  # Those that were looked up, as are the sessions and the calls.
    sessions: set[str] = set()
    calls: list[str] = []
    files: list[tuple[str, str, str]] = []  # Each with its run, and its place in the log.
    owned: list[tuple[list[str], str]] = []
    homes: list[tuple[str, str, int]] = []


class _DraftIndex(ImportIndex):
    """Knows only what its own file has added, and so needs no database."""

    def __init__(self, draft: _Draft) -> None:
        self._draft, self._owned = draft, {}

    def close(self, keep: bool) -> None:
        pass

    def other_owners(self, calls: list[str], run_id: str) -> dict[str, str]:
        self._draft.calls += calls
        return {call: self._owned[call] for call in self._owned.keys() & calls if self._owned[call] != run_id}

    def own(self, calls: list[str], run_id: str) -> None:
        self._draft.owned.append((calls, run_id))
        self._owned.update(dict.fromkeys(calls, run_id))

    def disown(self, calls: list[str], run_id: str) -> None:
        if calls:
            raise NotImplementedError("a draft only adds")

    def run_of(self, session: str) -> str | None:
        self._draft.sessions.add(session)
        homes = [home for home in self._draft.homes if home[0] == session]
        return max(homes, key=lambda home: home[2])[1] if homes else None

    def note_session(self, session: str, run_id: str, time_ns: int) -> None:
        self._draft.homes.append((session, run_id, time_ns))


class _DraftLedger(ImportLedger):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.draft = _Draft()
        self._index = _DraftIndex(self.draft)

    def run(self, run_id: str) -> LoggedRun:
        self.draft.runs.add(run_id)
        return super().run(run_id)

    def copy(self, subject: str, spans: list[Span]) -> bool:
        raise NotImplementedError("another store's lines are not drafted")

    def _save(self, run_id: str, spans: list[Span]) -> None:
        place, data = whole_file(self._store, run_id, spans)
        (path := _drafts(self._store) / random_id()).write_bytes(data)
        self._files.setdefault(run_id, []).append(str(path))
        self.draft.files.append((str(path), run_id, str(place)))


@contextlib.contextmanager
def reading_ahead(
    sources: list[Source], store: Store, ledger: ImportLedger, options: ImportOptions
) -> Iterator[Callable[[Source], list[Merged] | None]]:
    """Gives a function to call for each source in turn. It imports it, or says None and leaves that to the caller."""
    workers = min(os.cpu_count() or 1, _MAX_WORKERS, len(sources))
    if workers < 2 or sum(source.size for source in sources) < WORTH_BYTES:
        yield lambda _: None
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    _ = ledger.index  # The drafts' folder is ours while we hold it.
    shutil.rmtree(_drafts(store), ignore_errors=True)
    _drafts(store).mkdir()
    pool = ProcessPoolExecutor(workers, initializer=_follow_parent)
    wanted = {source.key for source in sources}
    try:
        made = pool.map(functools.partial(_draft, store, options), sources, chunksize=1 + len(sources) // 200)
        drafts = zip(sources, made, strict=False)

        def take(source: Source) -> list[Merged] | None:
            with contextlib.suppress(BrokenExecutor):  # A worker was killed.
                for drafted, draft in drafts if source.key in wanted else ():
                    if drafted is source:
                        return _taken(draft, ledger) if draft else None
            return None

        yield take
    finally:
        pool.shutdown(cancel_futures=True)
        shutil.rmtree(_drafts(store), ignore_errors=True)


def _drafts(store: Store) -> Path:
    return store.cache / "drafts"


def _follow_parent() -> None:
    import multiprocessing

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_it, daemon=True).start()


def _draft(store: Store, options: ImportOptions, source: Source) -> _Draft | None:
    ledger = _DraftLedger(store)
    try:
        ledger.draft.merged = merge_file(source, ledger, dataclasses.replace(options, ledger=ledger))
    except Exception:  # Importing it in its turn will say what is wrong, if anything is.
        return None
    finally:
        ledger.close(keep_index=False)
    return ledger.draft


def _taken(draft: _Draft, ledger: ImportLedger) -> list[Merged] | None:
    index = ledger.index
    is_new = all(map(ledger.is_new, draft.runs)) and not any(map(index.run_of, draft.sessions))
    if not is_new or index.other_owners(draft.calls, ""):
        return None
    for path, run_id, place in draft.files:
        os.makedirs(os.path.dirname(place), exist_ok=True)
        try:
            os.replace(path, place)
        except OSError:  # The cache is on another disk.
            replace_file(Path(place), Path(path).read_bytes())
        ledger.took(run_id, Path(place))
    for calls, run_id in draft.owned:
        index.own(calls, run_id)
    for home in draft.homes:
        index.note_session(*home)
    return draft.merged
