"""Compresses log files, and takes runs out of them. At every moment the log holds each span that is to stay."""

import gzip
import os
import shutil
import time
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from spanbench_core import vocabulary as v
from spanbench_core.store import Store, replace_file
from .files import decode_line, files_by_subject, is_being_written, open_log, read_spans

_QUIET_S = 86_400  # A run with no end that has been silent for so long was killed.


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
    """Of one run's files. A writer of version 0.1.0 takes no lock, so a run must also have ended or fallen silent."""
    if any(map(is_being_written, paths)):
        return True
    if all(path.stat().st_mtime < time.time() - _QUIET_S for path in paths):
        return False
    return {span.attributes.get(v.KIND) for span in read_spans(paths, v.SCENARIO_ID)} == {"run_start"}


def pack(path: Path) -> Packed:
    draft, before = path.with_name(f".{os.urandom(6).hex()}.tmp"), path.stat()
    with open(path, "rb") as source, open(draft, "wb") as file:
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            shutil.copyfileobj(source, packed, 2**20)
        file.flush()
        os.fsync(file.fileno())
    shutil.copymode(path, draft)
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
    except (FileNotFoundError, EOFError, zlib.error, gzip.BadGzipFile):
        return None
    finally:
        packed.draft.unlink(missing_ok=True)


def _without_runs(path: Path, run_ids: Collection[str]) -> tuple[bytes, int]:
    """A file's other lines, and how many are these runs'."""
    kept, count = [], 0
    with open_log(path) as file:
        for line in file:
            spans = decode_line(line)
            if spans and all(span.attributes.get(v.RUN_ID) in run_ids for span in spans):
                count += 1
            else:
                kept.append(line)
    return b"".join(kept), count


def remove_runs(path: Path, run_ids: Collection[str]) -> None:
    kept, count = _without_runs(path, run_ids)
    if not kept:
        path.unlink()
    elif count:
        replace_file(path, gzip.compress(kept, 6, mtime=0) if path.suffix == ".gz" else kept, durable=True)
