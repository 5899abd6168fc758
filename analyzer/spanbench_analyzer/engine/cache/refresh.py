"""Brings the cache up to date with the log, redoing only what changed."""

import atexit
import contextlib
import copy
import functools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import msgspec
from filelock import FileLock

from spanbench_analyzer.engine.prices import Rate, rates_of
from spanbench_core.settings import Prices, ToolKinds
from spanbench_core.store import Store
from . import parts, segments
from .copies import Copy, find_copies
from .manifest import CacheFile, Manifest, Part, Piece, Segment, Stamp, checksum, stamp_of

T = TypeVar("T")
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Applies a function to each item, anywhere, and gives the results in order."""

_MAX_THREADS = 4  # Each holds a segment or a part in memory.
_MAX_SMALL = 16  # Past this many small segments or parts, they are made anew as one.
_KEEP_DROPPED_S = 3600  # Another process may still be reading a file that we dropped.


@dataclass(frozen=True)
class Cache:
    folder: Path
    manifest: Manifest

    def path(self, file: CacheFile) -> Path:
        return self.folder / file.name


class Rules(NamedTuple):
    """The settings that parts are derived by."""

    tool_kinds: ToolKinds
    prices: Prices


def on_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Even one item goes to a thread, whose database ends with it."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def refresh(store: Store, only_http: bool, mapper: Mapper, rules: Rules | None) -> Cache:
    """Without `rules`, the cache keeps those that it has."""
    folder = store.cache / ("http" if only_http else "all")
    if not store.log.exists():
        return Cache(folder, Manifest(""))
    try:
        store.make_cache()
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "lock"):
            old = Manifest.load(folder)
            before = msgspec.json.encode(old)
            cache = _updated(Cache(folder, old), store, only_http, mapper, rules)
            if msgspec.json.encode(cache.manifest) != before:
                cache.manifest.save(folder)
                _sweep(cache, old)
            return cache
    except (OSError, duckdb.IOException):
        # The store is read-only or full. What its cache holds is still used, and the rest is made aside.
        return _updated(_set_aside(Cache(folder, Manifest.load(folder))), store, only_http, on_threads, rules)


def with_parts_from(cache: Cache, condition: str, tool_kinds: ToolKinds, rates: list[Rate]) -> Cache:
    """A temporary cache whose parts are derived anew, from the spans that meet a condition."""
    aside = _set_aside(cache)
    held = _spans_held(aside, aside.manifest.segments)
    aside.manifest.copies = _copies(aside, aside.manifest, condition)
    shards = parts.plan_parts({run_id for _, runs in held for run_id in runs}, held, aside.manifest.copies)
    derive = functools.partial(
        parts.derive_part, folder=aside.folder, tool_kinds=tool_kinds, rates=rates, condition=condition
    )
    aside.manifest.parts, aside.manifest.tool_kinds = on_threads(derive, shards), tool_kinds
    aside.manifest.rates = rates
    return aside


def _set_aside(cache: Cache) -> Cache:
    """A cache in a temporary folder, which reads this one's files where they are."""
    scratch = Path(tempfile.mkdtemp(prefix="spanbench-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    manifest = copy.deepcopy(cache.manifest)
    for file in manifest.cache_files():
        file.name = str(cache.path(file))
    return Cache(scratch, manifest)


def _rates(current: Manifest, old: Manifest) -> list[Rate]:
    known = (
        {use for segment in old.segments for use in segment.uses} if current.prices == old.prices else set()
    )
    rates = []
    for use in sorted({use for segment in current.segments for use in segment.uses}):
        rates += (
            [r for r in old.rates if (r.model, r.tier) == use]
            if use in known
            else rates_of(use, current.prices)
        )
    return rates


def _copies(cache: Cache, manifest: Manifest, condition: str = "true") -> list[Copy]:
    sessions = {
        run_id for segment in manifest.segments if segment.has_sessions for run_id in segment.run_spans
    }
    # Another segment may hold nothing of such a run but a retraction.
    held = _spans_held(cache, manifest.segments) if len(sessions) > 1 else []
    return find_copies([path for path, runs in held if not sessions.isdisjoint(runs)], condition)


def _spans_held(cache: Cache, segments: list[Segment]) -> list[tuple[Path, dict[str, int]]]:
    return [(cache.path(segment.parquet), segment.run_spans) for segment in segments if segment.parquet]


def _updated(cache: Cache, store: Store, only_http: bool, mapper: Mapper, rules: Rules | None) -> Cache:
    old, files = cache.manifest, _stamps(store)
    kept = [segment for segment in old.segments if _still_holds(segment, cache, store.log, files)]
    kept = _unless_many(kept, lambda segment: segment.size < segments.SEGMENT_BYTES // 8)
    parse = functools.partial(segments.parse_segment, log=store.log, folder=cache.folder, only_http=only_http)
    parsed: list[Segment] = mapper(parse, segments.plan_segments(store.log, _unread(files, kept)))
    kinds, prices = rules or (old.tool_kinds, old.prices)
    manifest = Manifest(old.version, files, kept + parsed, [], kinds, prices=prices)
    if not only_http:
        manifest.rates = _rates(manifest, old)
        unchanged = set(map(id, kept))
        changed = [segment for segment in old.segments + parsed if id(segment) not in unchanged]
        touched = {run_id for segment in changed for run_id in segment.run_spans}
        is_stale = any(s.has_sessions for s in changed) or not touched.isdisjoint(
            run for c in old.copies for run in (c.run_id, c.owner)
        )
        manifest.copies = _copies(cache, manifest) if is_stale else old.copies
        touched |= {copy.run_id for copy in set(manifest.copies) ^ set(old.copies)}
        manifest.parts = _updated_parts(cache, manifest, touched, mapper)
    return Cache(cache.folder, manifest)


def _updated_parts(cache: Cache, current: Manifest, touched: set[str], mapper: Mapper) -> list[Part]:
    kept = [
        part
        for part in cache.manifest.parts
        if (current.tool_kinds, current.prices) == (cache.manifest.tool_kinds, cache.manifest.prices)
        if touched.isdisjoint(part.run_ids) and all(_is_intact(cache, file) for file in part.tables.values())
    ]
    kept = _unless_many(kept, lambda part: part.span_count < parts.PART_SPANS // 8)
    held = _spans_held(cache, current.segments)
    missing = set().union(*(runs for _, runs in held)).difference(*(part.run_ids for part in kept))
    # A run that just changed may well change again, so it is parted from many that did not.
    groups = [missing - touched, missing & touched] if len(missing - touched) > 100 else [missing]
    shards = [shard for group in groups for shard in parts.plan_parts(group, held, current.copies)]
    return kept + mapper(
        functools.partial(
            parts.derive_part, folder=cache.folder, tool_kinds=current.tool_kinds, rates=current.rates
        ),
        shards,
    )


def _unless_many(items: list[T], is_small: Callable[[T], bool]) -> list[T]:
    large = [item for item in items if not is_small(item)]
    return large if len(items) - len(large) > _MAX_SMALL else items


def _stamps(store: Store) -> dict[str, Stamp]:
    stamps, log = {}, os.fspath(store.log)
    for name in store.log_files():
        try:
            stamps[name] = stamp_of(f"{log}/{name}")
        except FileNotFoundError:  # Removed or gzipped since it was listed.
            continue
    return stamps


def _still_holds(segment: Segment, cache: Cache, log: Path, files: dict[str, Stamp]) -> bool:
    known = cache.manifest.files
    for piece in segment.pieces:
        stamp = files.get(piece.file)
        if stamp is not None and stamp == known.get(piece.file):
            continue
        if stamp is None or stamp[0] < piece.end or (piece.is_open and stamp[0] != piece.end):
            return False
        if checksum(log / piece.file, piece.start, piece.end) != piece.checksum:
            return False
    if any(files[line.file] != known.get(line.file) for line in segment.skipped):
        return False  # An edit further up the file may have moved its line numbers.
    return segment.parquet is None or _is_intact(cache, segment.parquet)


def _is_intact(cache: Cache, file: CacheFile) -> bool:
    try:
        stamp = stamp_of(cache.path(file))
        if stamp != file.stamp and checksum(cache.path(file)) == file.checksum:
            file.stamp = stamp  # It was only copied, as when CI restores it.
        return stamp == file.stamp
    except OSError:
        return False


def _unread(files: dict[str, Stamp], kept: list[Segment]) -> list[Piece]:
    read: dict[str, list[tuple[int, int]]] = {}
    for segment in kept:
        for piece in segment.pieces:
            read.setdefault(piece.file, []).append((piece.start, piece.end))
    unread = []
    for name, (size, _, _) in files.items():
        position = 0
        for start, end in [*sorted(read.get(name, ())), (size, size)]:
            if position < start:
                unread.append(Piece(name, position, start))
            position = end
    return unread


def _sweep(cache: Cache, old: Manifest) -> None:
    live = {file.name for file in cache.manifest.cache_files()}
    just_dropped = {file.name for file in old.cache_files()} - live
    for path in cache.folder.glob("*.parquet"):
        with contextlib.suppress(OSError):
            if path.name in just_dropped:
                path.touch()
            elif path.name not in live and path.stat().st_mtime < time.time() - _KEEP_DROPPED_S:
                path.unlink()
