"""Appends spans to the log, and finds a run's spans in it again.

Every writer has a file of its own, so processes never share one and stores merge by copying.
"""

import gzip
import os
import sys
import threading
import time
import weakref
import zlib
from collections.abc import Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

import msgspec

from spanbench_core import vocabulary as v
from spanbench_core.store import Store, replace_file, subject_of
from .otlp import decode_spans
from .spans import Span, derived_id, encode_line, random_id

_writers: "weakref.WeakSet[LogWriter]" = weakref.WeakSet()
UNREADABLE = (EOFError, zlib.error, gzip.BadGzipFile)  # What a damaged compressed file raises.


class LogWriter:
    """Unbuffered: a span is with the operating system when `append` returns. Raises OSError."""

    def __init__(self, store: Store, subject: str) -> None:
        self.store = store
        self.paths: list[Path] = []
        self.opens_the_run = False  # Its next file then has the name under which `opening_files` looks.
        self._subject = subject
        self._lock = threading.RLock()  # A signal handler may end a span in the middle of a write.
        self._descriptor: int | None = None
        self._after_cut = False
        _writers.add(self)

    def append(self, spans: Iterable[Span]) -> None:
        data = b"".join([encode_line(span) for span in spans])
        if not data:
            return
        with self._lock:
            if self._descriptor is None:
                suffix = derived_id(self._subject, digits=8) if self.opens_the_run else random_id(8)
                path = log_path(self.store, time.time_ns(), self._subject, suffix)
                if not os.path.isdir(path.parent):
                    path.parent.mkdir(parents=True, exist_ok=True)
                flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
                self._descriptor = os.open(path, flags, 0o666)
                _lock(self._descriptor, shared=True)
                self.paths.append(path)
                self.opens_the_run = False
            if self._after_cut:  # Or the cut line would swallow this one.
                data = b"\n" + data
            while data:
                try:
                    written = os.write(self._descriptor, data)
                except OSError as error:
                    error.filename = str(self.paths[-1])
                    raise
                self._after_cut = data[written - 1 : written] != b"\n"
                data = data[written:]

    def close(self) -> None:
        """Flush to the disk and let go of the file. A later `append` starts another."""
        with self._lock:
            try:
                if self._descriptor is not None:
                    os.fsync(self._descriptor)
            finally:
                self._release()

    def _release(self) -> None:
        descriptor, self._descriptor, self._after_cut = self._descriptor, None, False
        if descriptor is not None:
            os.close(descriptor)

    __del__ = _release


def _lock(descriptor: int, shared: bool) -> bool:
    """A writer holds a shared lock on its file, and never opens it again. Says False if a writer is in the way."""
    if sys.platform != "win32":  # There, a file that is open cannot be removed.
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # Where there are no locks, any file may be in use.
            return False
    return True


def is_being_written(path: Path) -> bool:
    with open(path, "rb+" if os.access(path, os.W_OK) else "rb") as file:
        return not _lock(file.fileno(), shared=False)


def open_log(path: Path) -> BufferedIOBase:
    """A log file's lines, also if it has been compressed since it was listed."""
    if path.suffix != ".gz":
        try:
            return open(path, "rb")
        except FileNotFoundError:
            path = path.with_name(f"{path.name}.gz")
    return gzip.open(path, "rb")


def _start_afresh_in_child() -> None:
    for writer in _writers:
        writer._lock = threading.RLock()  # The thread that held it was not forked.
        writer._release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh_in_child)


def whole_file(store: Store, subject: str, spans: list[Span]) -> tuple[Path, bytes]:
    """The name and bytes of a file that holds just these spans. Equal content gets an equal name."""
    data = b"".join(map(encode_line, spans))
    suffix = derived_id(len(data), zlib.crc32(data), digits=8)
    return log_path(store, spans[0].start_ns, subject, suffix), data


def write_whole(store: Store, subject: str, spans: list[Span], durable: bool = True) -> Path:
    """Add spans as one new file, all or none."""
    path, data = whole_file(store, subject, spans)
    replace_file(path, data, durable)
    return path


def log_path(store: Store, time_ns: int, subject: str, suffix: str) -> Path:
    return store.log / time.strftime("%Y-%m-%d", time.gmtime(time_ns // 10**9)) / f"{subject}-{suffix}.jsonl"


def files_of_run(store: Store, run_id: str) -> Iterator[Path]:
    return store.log.glob(f"*/{run_id}-*.jsonl*")


def opening_files(store: Store, run_id: str) -> list[Path]:
    """The file with the start of a live run from the last week, found without listing the log."""
    days = (time.time_ns() - day * 86_400 * 10**9 for day in range(7))
    paths = (log_path(store, day, run_id, derived_id(run_id, digits=8)) for day in days)
    return [path for path in paths if os.path.exists(path) or os.path.exists(f"{path}.gz")]


def files_by_subject(store: Store) -> dict[str, list[Path]]:
    """Log files by the start of their name, which for a run's files is its id."""
    found: dict[str, list[Path]] = {}
    for name in store.log_files():
        found.setdefault(subject_of(name), []).append(store.log / name)
    return found


def read_spans(paths: Iterable[Path], containing: str = "") -> Iterator[Span]:
    """The spans of log lines that contain some text. Bad lines are the analyzer's to report."""
    needle = containing.encode()
    for path in paths:
        try:
            with open_log(path) as file:
                for line in file:
                    if needle in line:
                        yield from decode_line(line)
        except UNREADABLE:
            continue


def last_span(path: Path) -> Span | None:
    """That of an uncompressed file's last line, if it is whole and of a usual length."""
    with open(path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2**14))
        return next(iter(decode_line(file.read().rstrip().rpartition(b"\n")[2])), None)


def decode_line(line: bytes) -> list[Span]:
    try:
        spans = decode_spans(msgspec.json.decode(line))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return []
    for span in spans:
        span.resource.pop(v.FORMAT, None)
    return spans
