"""An opened cache. Its parts' tables are derived when a query first needs them."""

import atexit
import copy
import functools
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock

from spanbench_core.scratch import scratch_path
from . import parts
from .manifest import CacheFile, CachePart, Manifest

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Applies a function to each item, anywhere, and gives the results in order."""

_MAX_THREADS = 4  # Each holds a segment or a part in memory.


def on_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Even one item goes to a thread, whose database ends with it."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass
class Cache:
    folder: Path
    manifest: Manifest
    mapper: Mapper = on_threads
    is_shared: bool = True  # Else it lies in a temporary folder.
    condition: str = "true"  # On the spans that its parts are derived from.

    def path(self, file: CacheFile) -> Path:
        return self.folder / file.name

    def aside(self) -> "Cache":
        """A copy that adds its files in a temporary folder."""
        other = Cache(self.folder, copy.deepcopy(self.manifest))
        other._move_aside()
        return other

    def rows(self, view: str, among: list[CachePart]) -> str:
        """A query for a cached view's rows in some of its parts."""
        if self.is_shared and any(view not in part.tables for part in among):
            try:
                with FileLock(self.folder / "lock"):
                    self._derive_for_all(view, among)
            except (OSError, duckdb.IOException):  # The store is read-only or full.
                self._move_aside()
        self._derive(view, among)
        return parts.rows_in(among, view, self.folder)

    def _derive_for_all(self, view: str, among: list[CachePart]) -> None:
        """Another process may have derived the same, or moved the manifest on, since we opened it."""
        stored = Manifest.load(self.folder)
        theirs = {part.name: part for part in stored.parts}
        twins = [(part, twin) for part in among if (twin := theirs.get(part.name)) and twin.left == part.left]
        for part, twin in twins:
            part.tables |= twin.tables
        self._derive(view, among)
        for part, twin in twins:
            twin.tables = part.tables
        if twins:
            stored.save(self.folder)

    def _derive(self, view: str, among: list[CachePart]) -> None:
        manifest, shards = self.manifest, []
        for part in (part for part in among if view not in part.tables):
            own = set(part.run_ids)
            segments = (s for s in manifest.segments if not own.isdisjoint(s.run_spans))
            held = [self.path(segment.parquet) for segment in segments if segment.parquet]
            shards.append(parts.Shard(part, held, [copy for copy in manifest.copies if copy.run_id in own]))
        rules = {"tool_kinds": manifest.tool_kinds, "rates": manifest.rates, "condition": self.condition}
        derive = functools.partial(parts.derive_part, view=view, folder=self.folder, **rules)  # type: ignore[arg-type]
        for shard, tables in zip(shards, self.mapper(derive, shards) if shards else [], strict=True):
            shard.part.tables |= tables

    def _move_aside(self) -> None:
        for file in self.manifest.cache_files():
            file.name = str(self.path(file))
        self.folder, self.mapper, self.is_shared = scratch_path(), on_threads, False
        self.folder.mkdir(0o700)
        atexit.register(shutil.rmtree, self.folder, ignore_errors=True)
