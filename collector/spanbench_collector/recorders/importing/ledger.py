"""What the log holds of each imported run, and the one way to change it: by adding corrections."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec

from spanbench_collector.formats.intake import masked
from spanbench_collector.formats.transcripts.transcript import RunPart
from spanbench_collector.log.files import UNREADABLE, open_log, read_spans, write_whole
from spanbench_collector.log.spans import Span, derived_id, encode_line
from spanbench_collector.runs.logged import LoggedRun, ids, logged_count
from spanbench_collector.runs.sessions import session_run_id
from spanbench_core import vocabulary as v
from spanbench_core.store import Store, subject_of
from spanbench_core.vocabulary.imports import FINGERPRINT, PART, PART_STATE, PREFIX, SESSION
from .index import ImportIndex

_RUNS_IN_MEMORY = 2


class ImportLedger:
    """Touches the store only once there is something to look up or to write. Close it after use."""

    def __init__(self, store: Store, patience_s: float = 600) -> None:
        self._store = store
        self._patience_s = patience_s
        self._index: ImportIndex | None = None
        self._files: dict[str, list[str]] = {}  # By subject, as paths below the log.
        self._runs: dict[str, LoggedRun] = {}
        self._disk = ThreadPoolExecutor(1)  # Waits for the disk while the next file is read.
        self._flushes: list[Future[None]] = []

    @property
    def is_empty(self) -> bool:
        return self._index is None and not self._store.log.is_dir()

    @property
    def index(self) -> ImportIndex:
        if self._index is None:
            self._index = ImportIndex(self._store, self._patience_s)
            for name in self._store.log_files():
                self._files.setdefault(subject_of(name), []).append(name)
            self._catch_up(self._index)
        return self._index

    def was_overtaken(self) -> bool:
        """Wait for our turn at a store that was empty, and say whether another import has filled it since."""
        _ = self.index
        return bool(self._files)

    def close(self, keep_index: bool) -> None:
        """Returns once all that was written is on the disk."""
        self._disk.shutdown()
        if self._index:
            self._index.close(keep_index)
        for flush in self._flushes:
            flush.result()

    def run(self, run_id: str) -> LoggedRun:
        if self.is_empty:
            return LoggedRun(run_id)
        _ = self.index
        logged = self._runs.pop(run_id, None) or self._read(run_id)
        self._runs = {**dict(list(self._runs.items())[-_RUNS_IN_MEMORY:]), run_id: logged}
        return logged

    def run_id_for(self, session: str, steps: list[str]) -> str:
        """The run that a session belongs to. Sessions with one id and other `steps` are other runs."""
        run_id = session_run_id(session)
        if self.is_empty:
            return run_id
        if not steps:
            return self.index.run_of(session) or run_id
        while True:
            known = next((part.steps for part in parts_of(self.run(run_id)).values()), [])
            differing = next((new for old, new in zip(known, steps, strict=False) if old != new), None)
            if differing is None:
                return run_id
            run_id = derived_id(run_id, differing)

    def version(self, run_id: str) -> str:
        """Changes whenever anything is logged for the run."""
        return derived_id(*sorted({*map(_key, self._files.get(run_id, []))}))

    def write(
        self, logged: LoggedRun, spans: Iterable[Span], retract: Iterable[Span] = (), freshness: int = 0
    ) -> bool:
        """Log the spans that the run lacks or holds otherwise, all or none. Say whether there were any.

        `freshness` grows with the source, and is the least sequence that they get. So where two stores have
        imported one session and are merged, the later state of it wins.
        """
        spans = list(spans)
        changed = [
            span for span in spans if ids(span) in logged.tied or not _same(logged.spans.get(ids(span)), span)
        ]
        gone = list(retract)
        if not changed and not gone:
            return False
        index = self.index
        # The hook writes no sequence, so an import's span wins even when the hook's comes later.
        logged.sequence = max(logged.sequence + 1, freshness)
        logged.tied.difference_update(map(ids, changed))
        changed += map(_retraction, gone)
        if root := next((span for span in spans if span.attributes.get(v.KIND) == "run"), None):
            after = logged.spans | {ids(span): span for span in changed}
            root.attributes[v.LOGGED] = logged_count(after.values(), root.end_ns)
            changed = [root, *(span for span in changed if span is not root)]  # A cut spares the first line.
        for span in changed:
            span.attributes[v.SEQUENCE] = logged.sequence
        self._save(logged.run_id, changed)
        for span in changed:
            del span.attributes[v.SEQUENCE]
            span.attributes.pop(v.LOGGED, None)
            logged.put(span)
        self._runs[logged.run_id] = logged
        index.disown([*map(fingerprint, gone)], logged.run_id)
        _note_spans(index, logged.run_id, changed)
        return True

    def took(self, run_id: str, path: Path) -> None:
        """Note a file that has just been put in the log."""
        self._flushes.append(self._disk.submit(_flush, path))
        name = self._add_file(run_id, path)
        self.index.note_log(_key(name), path.stat().st_size)

    def is_new(self, run_id: str) -> bool:
        """Whether the log has nothing of a run. It is then forgotten that we looked it up."""
        return run_id not in self._files and not self._runs.pop(run_id, LoggedRun(run_id)).spans

    def _save(self, run_id: str, spans: list[Span]) -> None:
        self.took(run_id, write_whole(self._store, run_id, spans, durable=False))

    def copy(self, subject: str, spans: list[Span]) -> bool:
        """Add the lines of another store's log that this one lacks. They carry their own corrections."""
        index = self.index
        logged = set(map(encode_line, self._spans_of(subject)))
        lacking = (masked(span) for span in spans if encode_line(span) not in logged)
        new = [span for span in lacking if encode_line(span) not in logged]
        if new:
            new.sort(key=lambda span: SESSION not in span.attributes)  # See `_is_imported`.
            self._add_file(subject, write_whole(self._store, subject, new))
            self._runs.pop(subject, None)
            _note_spans(index, subject, self.run(subject).spans.values())
        return bool(new)

    def _read(self, run_id: str) -> LoggedRun:
        logged = LoggedRun(run_id)
        sequences: dict[tuple[str, str], int] = {}
        for span in sorted(self._spans_of(run_id), key=_sequence):
            logged.sequence, key = _sequence(span), ids(span)
            span.attributes.pop(v.SEQUENCE, None)
            span.attributes.pop(v.LOGGED, None)
            if sequences.get(key) != logged.sequence:
                logged.tied.discard(key)
            elif not _same(logged.spans.get(key), span):
                logged.tied.add(key)
            sequences[key] = logged.sequence
            logged.put(span)
        return logged

    def _add_file(self, subject: str, path: Path) -> str:
        name = f"{path.parent.name}/{path.name}"
        self._files.setdefault(subject, []).append(name)
        return name

    def _spans_of(self, subject: str) -> Iterator[Span]:
        return read_spans(self._store.log / name for name in self._files.get(subject, []))

    def _catch_up(self, index: ImportIndex) -> None:
        """Take in the log files that the hook, a merge or an interrupted import has added."""
        log, seen = os.fspath(self._store.log), index.logs()
        paths = {_key(name): f"{log}/{name}" for names in self._files.values() for name in names}
        sized = ((paths.get(key), size) for key, size in seen.items() if size is not None)
        if any(path is None or _size(path) != size for path, size in sized):
            index.clear()
            seen = {}
        for run_id, names in self._files.items():
            new = {key: _is_imported(Path(paths[key])) for key in map(_key, names) if key not in seen}
            for key, imported in new.items():
                index.note_log(key, _size(paths[key]) if imported else None)
            if any(new.values()):
                _note_spans(index, run_id, self.run(run_id).spans.values())


def _key(name: str) -> str:
    """A log file in the index, whether it is compressed or not."""
    return ascii(name.removesuffix(".gz"))


def parts_of(logged: LoggedRun) -> dict[str, RunPart]:
    states = (span.attributes.get(PART_STATE) for span in logged.spans.values())
    return {part.name: part for part in (msgspec.json.decode(s, type=RunPart) for s in states if s)}


def fingerprint(span: Span) -> str:
    """What a call has in common with its copy in a fork."""
    return str(span.attributes.get(FINGERPRINT, span.span_id))


def _note_spans(index: ImportIndex, run_id: str, spans: Iterable[Span]) -> None:
    calls = []
    for span in spans:
        attributes = span.attributes
        if SESSION in attributes:
            index.note_session(attributes[SESSION], run_id, span.end_ns)
        if attributes.get(v.RECORDER) in ("transcript", "hook"):
            calls.append(fingerprint(span))
    index.own(calls, run_id)


def _is_imported(path: Path) -> bool:
    """Imports and the hook write whole files, so the first line tells."""
    try:
        with open_log(path) as file:
            return PREFIX.encode() in file.readline(v.MAX_LINE_BYTES)
    except UNREADABLE:
        return False


def _size(path: str) -> int:
    """Before compression, which gzip notes in its last four bytes. So compacting the log keeps the index."""
    if not path.endswith(".gz"):
        return os.path.getsize(path)
    with open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 4))
        return int.from_bytes(file.read(), "little")


def _flush(path: Path) -> None:
    with open(path, "rb+") as file:
        os.fsync(file.fileno())


def _retraction(span: Span) -> Span:
    attributes = {v.RUN_ID: span.attributes.get(v.RUN_ID), PART: span.attributes.get(PART), v.RETRACTED: True}
    return msgspec.structs.replace(span, attributes=attributes, events=[])


def _same(known: Span | None, span: Span) -> bool:
    return known is not None and encode_line(known) == encode_line(span)


def _sequence(span: Span) -> int:
    return int(span.attributes.get(v.SEQUENCE, 0))
