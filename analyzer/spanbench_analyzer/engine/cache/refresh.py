"""Brings the cache up to date with the log, redoing only what changed."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar, get_args

import duckdb
import msgspec
from filelock import FileLock

from spanbench_analyzer.engine.prices import Rate, rates_of
from spanbench_core.scratch import sweep, sweep_scratch
from spanbench_core.settings import Prices, ToolKinds
from spanbench_core.store import Store, may_hold_baselines
from . import parts, segments
from .copies import Copy, find_copies
from .manifest import CacheFile, CachePart, Manifest, Piece, Segment, Stamp, checksum, code_version, stamp_of
from .tables import Cache, Mapper

T = TypeVar("T")
# Each has a cache of its own: the whole log, a period's runs, the gate's lines, and those that a new check needs.
Scope = Literal["all", "period", "http", "baselines"]
WITH_RUNS = ("all", "period")

_MAX_SMALL = 16  # Past this many small segments or parts, they are made anew as one.
_KEEP_DROPPED_S = 3600  # Another process may still be reading a file that we dropped.


class PartSettings(NamedTuple):
    """The settings that parts are derived by."""

    tool_kinds: ToolKinds
    prices: Prices


def refresh(
    store: Store, scope: Scope, mapper: Mapper, rules: PartSettings | None, files: Collection[str] = ()
) -> Cache:
    """Without `rules`, the cache keeps those that it has.

    `files` names the runs' and checks' log files that the scopes "period" and "baselines" read.
    """
    folder = store.cache / scope
    if not store.log.exists():
        return Cache(folder, Manifest(""))
    try:
        store.make_cache()
        folder.mkdir(exist_ok=True)
        with FileLock(folder / "lock"):
            old = Manifest.load(folder)
            before = msgspec.json.encode(old)
            cache = _updated(Cache(folder, old, mapper), store, scope, _stamps(store, scope, files), rules)
            if msgspec.json.encode(cache.manifest) != before:
                cache.manifest.save(folder)
            _sweep(cache, old)
            return cache
    except (OSError, duckdb.IOException):
        # The store is read-only or full. What its cache holds is still used, and the rest is made aside.
        aside = Cache(folder, Manifest.load(folder)).aside()
        return _updated(aside, store, scope, _stamps(store, scope, files), rules)


def is_cached(store: Store) -> bool:
    """Whether the whole log has been parsed, if not yet its newest lines."""
    return bool(Manifest.load(store.cache / "all").segments)


@contextlib.contextmanager
def held_still(store: Store) -> Iterator[None]:
    """No cache is updated while the block lasts."""
    with contextlib.ExitStack() as locks:
        for scope in get_args(Scope):
            (store.make_cache() / scope).mkdir(exist_ok=True)
            locks.enter_context(FileLock(store.cache / scope / "lock"))
        yield


def follow_compression(store: Store, compressed: dict[str, os.stat_result]) -> None:
    """Call it while the caches are held still."""
    for folder in (store.cache / scope for scope in get_args(Scope)):
        if (manifest := Manifest.load(folder)).segments:
            manifest.follow(store.log, compressed)
            manifest.save(folder)


def with_parts_from(cache: Cache, condition: str, tool_kinds: ToolKinds, rates: list[Rate]) -> Cache:
    """A temporary cache whose parts are derived anew, from the spans that meet a condition."""
    aside = cache.aside()
    manifest, aside.condition = aside.manifest, condition
    manifest.tool_kinds, manifest.rates = tool_kinds, rates
    manifest.copies = _copies(aside, manifest, condition)
    manifest.parts = parts.plan_parts(_run_ids(manifest.segments), manifest.segments)
    return aside


def _run_ids(held: list[Segment]) -> set[str]:
    return set().union(*(segment.run_spans for segment in held))


def _are_alike(one: Manifest, other: Manifest) -> bool:
    """Whether both derive their parts in the same way."""
    return all(getattr(one, name) == getattr(other, name) for name in ("derived_by", "tool_kinds", "prices"))


def _with_whole_files(kept: list[Segment], every: list[Segment]) -> list[Segment]:
    """A gzipped file can only be read whole. Where it was read in pieces before, its segments go together."""
    while True:
        staying = set(map(id, kept))
        lost = {
            p.file for own in every if id(own) not in staying for p in own.pieces if p.file.endswith(".gz")
        }
        if len(kept) == len(kept := [own for own in kept if lost.isdisjoint(p.file for p in own.pieces)]):
            return kept


def _rates(current: Manifest, old: Manifest) -> list[Rate]:
    known, rates = old.uses if _are_alike(current, old) else set(), []
    for use in sorted(current.uses):
        rates += [r for r in old.rates if r.use == use] if use in known else rates_of(use, current.prices)
    return rates


def _copies(cache: Cache, manifest: Manifest, condition: str = "true") -> list[Copy]:
    sessions = _run_ids([segment for segment in manifest.segments if segment.has_sessions])
    # Another segment may hold nothing of such a run but a retraction.
    held = [s for s in manifest.segments if len(sessions) > 1 and not sessions.isdisjoint(s.run_spans)]
    return find_copies([cache.path(segment.parquet) for segment in held if segment.parquet], condition)


def _updated(
    cache: Cache, store: Store, scope: Scope, files: dict[str, Stamp], rules: PartSettings | None
) -> Cache:
    old = cache.manifest
    kept = [segment for segment in old.segments if _still_holds(segment, cache, store.log, files)]
    kept = _with_whole_files(
        _unless_many(kept, lambda own: own.size < segments.SEGMENT_BYTES // 8), old.segments
    )
    parse = functools.partial(
        segments.parse_segment, log=store.log, folder=cache.folder, only_http=scope not in WITH_RUNS
    )
    parsed: list[Segment] = cache.mapper(parse, segments.plan_segments(store.log, _unread(files, kept)))
    kinds, prices = rules or (old.tool_kinds, old.prices)
    manifest = Manifest(old.version, files, kept + parsed, [], kinds, prices=prices)
    if scope in WITH_RUNS:
        manifest.derived_by = code_version()
        manifest.rates = _rates(manifest, old)
        unchanged = set(map(id, kept))
        changed = [segment for segment in old.segments + parsed if id(segment) not in unchanged]
        touched = _run_ids(changed)
        sharing = {run for copy in old.copies for run in (copy.run_id, copy.owner)}
        is_stale = any(segment.has_sessions for segment in changed) or bool(touched & sharing)
        is_stale = is_stale or old.derived_by != manifest.derived_by
        manifest.copies = _copies(cache, manifest) if is_stale else old.copies
        touched |= {copy.run_id for copy in set(manifest.copies) ^ set(old.copies)}
        manifest.parts = _updated_parts(cache, manifest, touched)
    return Cache(cache.folder, manifest, cache.mapper, cache.is_shared)


def _updated_parts(cache: Cache, current: Manifest, touched: set[str]) -> list[CachePart]:
    """A run that changed leaves its part, whose other runs keep their rows."""
    old, kept = cache.manifest, []
    for part in old.parts if _are_alike(current, old) else []:
        staying = [run_id for run_id in part.run_ids if run_id not in touched]
        left = part.left + sorted(touched.intersection(part.run_ids))
        if len(staying) > len(left) and all(_is_intact(cache, file) for file in part.tables.values()):
            kept.append(msgspec.structs.replace(part, run_ids=staying, left=left))
    kept = _unless_many(kept, lambda part: part.span_count < parts.PART_SPANS // 8)
    missing = _run_ids(current.segments).difference(*(part.run_ids for part in kept))
    return kept + parts.plan_parts(missing, current.segments)


def _unless_many(items: list[T], is_small: Callable[[T], bool]) -> list[T]:
    large = [item for item in items if not is_small(item)]
    return large if len(items) - len(large) > _MAX_SMALL else items


def _stamps(store: Store, scope: Scope, files: Collection[str]) -> dict[str, Stamp]:
    stamps, log, named = {}, os.fspath(store.log), {name.removesuffix(".gz") for name in files}
    for name in sorted(files) if scope == "period" else store.log_files():
        if scope != "baselines" or may_hold_baselines(name) or name.removesuffix(".gz") in named:
            for now in (name, f"{name}.gz"):  # It may have been removed or gzipped since it was listed.
                with contextlib.suppress(FileNotFoundError):
                    stamps[now] = stamp_of(f"{log}/{now}")
                    break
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
    sweep(cache.folder, age_s=0)  # We hold the lock, so their writers are gone.
    sweep_scratch()
