"""Compresses log files, and takes runs out of them. At every moment the log holds each span that is to stay."""

import contextlib
import gzip
import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from spanbench_core import vocabulary as v
from spanbench_core.store import DRAFTS, Store, replace_file
from .files import (
    UNREADABLE,
    decode_line,
    files_by_subject,
    is_being_written,
    open_log,
    read_spans,
    write_whole,
)
from .spans import Span, encode_line

QUIET_S = 86_400  # A run with no end that has been silent for so long was killed.
_FORGETTING = "forgetting"  # What a file of withdrawals is named after.
_LAST_SEQUENCE = 2**62
_DRAFT_S = 60  # No writer that is alive takes so long over a draft.
_RUN_ID = re.compile(rb'"%s"[^}]{0,60}?"stringValue" ?: ?"([^"]+)' % re.escape(v.RUN_ID).encode())


class Packed(NamedTuple):
    path: Path
    draft: Path
    before: os.stat_result


def finished_files(store: Store) -> Iterator[Path]:
    """The uncompressed files that nothing will be added to."""
    for subject, paths in files_by_subject(store).items():
        plain = [path for path in paths if path.suffix != ".gz" and path.stat().st_size]
        if len(subject) != 16:  # Not a run's, so its files have nothing to do with each other.
            yield from (path for path in plain if not is_being_written(path))
        elif plain and not is_going_on(paths):
            yield from plain


def is_going_on(paths: list[Path]) -> bool:
    """Of one run's files. The hook holds none between its calls, so a run must also have ended or fallen silent."""
    if any(map(is_being_written, paths)):
        return True
    if all(path.stat().st_mtime < time.time() - QUIET_S for path in paths):
        return False
    return {span.attributes.get(v.KIND) for span in read_spans(paths, v.SCENARIO_ID)} == {"run_start"}


def pack(path: Path, draft: Path) -> Packed | None:
    """None if another command has compressed or forgotten the file meanwhile."""
    try:
        before = path.stat()
        with open(path, "rb") as source, open(draft, "wb") as file:
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                shutil.copyfileobj(source, packed, 2**20)
            file.flush()
            os.fsync(file.fileno())
        shutil.copymode(path, draft)
    except FileNotFoundError:
        return None
    return Packed(path, draft, before)


def put_in_place(packed: Packed) -> int | None:
    """Give the new size, or None if the file had to stay. Between the two steps it is there twice, and counts once."""
    path, target = packed.path, packed.path.with_name(f"{packed.path.name}.gz")
    try:
        now = path.stat()
        if (now.st_size, now.st_mtime_ns) != (packed.before.st_size, packed.before.st_mtime_ns):
            return None
        # A merged store may have brought a longer or a shorter copy of the same file.
        ours, theirs = (
            (path.read_bytes(), gzip.decompress(target.read_bytes())) if target.exists() else (b"+", b"")
        )
        if not theirs.startswith(ours):
            if not ours.startswith(theirs):
                return None
            os.utime(packed.draft, ns=(now.st_atime_ns, now.st_mtime_ns))
            os.replace(packed.draft, target)
        path.unlink()
        return target.stat().st_size
    except (FileNotFoundError, *UNREADABLE):
        return None


def withdraw(store: Store, headers: Iterable[tuple[str, str, str]]) -> None:
    """Retract runs' own spans, given by run, trace and span id, in one write.

    From then on no view has those runs, however many of their lines are left, and the file says what is to be deleted.
    """
    now_ns, gone = time.time_ns(), {v.RETRACTED: True, v.SEQUENCE: _LAST_SEQUENCE}
    spans = [
        Span("forgotten", trace_id, span_id, now_ns, now_ns, {v.RUN_ID: run_id, **gone})
        for run_id, trace_id, span_id in headers
    ]
    if spans:
        write_whole(store, _FORGETTING, spans)


def withdrawals(store: Store) -> dict[Path, set[str]]:
    """The files that `withdraw` wrote, each with its runs. One is removed once they are gone."""
    paths = files_by_subject(store).get(_FORGETTING, [])
    return {path: {span.attributes.get(v.RUN_ID, "") for span in read_spans([path])} for path in paths}


def remove_runs(path: Path, run_ids: Collection[str], is_theirs: Callable[[Span], bool]) -> str | None:
    """Take their spans, and their damaged lines, out of a file. Says why, if some must stay."""
    kept, is_changed = list[bytes](), False
    try:
        with open_log(path) as file:
            for line in file:
                spans = decode_line(line)
                others = [span for span in spans if not is_theirs(span)]
                is_touched = len(others) < len(spans) if spans else _names_any(line, run_ids)
                kept += map(encode_line, others) if is_touched else [line]
                is_changed = is_changed or is_touched
    except FileNotFoundError:
        return None
    except UNREADABLE:
        return "is damaged, so it cannot be rewritten. Mend or delete it" if is_changed else None
    if not is_changed:
        return None
    if not path.exists() or is_being_written(path):
        return "is being written. Wait until it is closed"
    if data := b"".join(kept):
        replace_file(path, gzip.compress(data, 6, mtime=0) if path.suffix == ".gz" else data, durable=True)
    else:
        path.unlink()
    return None


def remove_drafts(store: Store, run_ids: Collection[str]) -> None:
    """All but those of a writer that may be adding another run. A compressed one is only ever a copy."""
    for path in store.log.rglob(DRAFTS):
        with contextlib.suppress(FileNotFoundError):
            is_old = path.stat().st_mtime < time.time() - _DRAFT_S
            if is_old or (data := path.read_bytes()).startswith(b"\x1f") or _names_any(data, run_ids):
                path.unlink()


def _names_any(text: bytes, run_ids: Collection[str]) -> bool:
    return any(found.decode(errors="replace") in run_ids for found in _RUN_ID.findall(text))
