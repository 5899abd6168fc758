"""Runs the views over whole runs, a few at a time, and keeps the rows that summaries read."""

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from spanbench_analyzer.engine.database import (
    copies_macro,
    kinds_macro,
    literal,
    log_spans,
    parquet,
    task_database,
    text_rows,
)
from spanbench_analyzer.engine.prices import Rate, rates_macro
from spanbench_core.settings import ToolKinds
from spanbench_sql import LOG, View, views
from .copies import Copy
from .manifest import CacheFile, Part

# A row of these depends on one run's spans alone, so any split by run gives the same rows.
CACHED_VIEWS = (
    "_evidence",
    "tool_usage",
    "tool_schemas",
    "_schema_sources",
    "file_reads",
    "_largest_results",
    "billed_calls",
    "_turns",
    "_arrivals",
    "runs",
    "_run_notes",
    "_record_texts",
)
PART_SPANS = 100_000


class Shard(Struct):
    """Some runs, and the segments that hold their spans."""

    run_ids: list[str] = []
    segments: set[Path] = set()
    span_count: int = 0
    copies: list[Copy] = []


def plan_parts(
    run_ids: set[str], segments: Iterable[tuple[Path, dict[str, int]]], copies: list[Copy]
) -> list[Shard]:
    """Runs that lie together in the log stay together, so that a shard reads few segments."""
    places: dict[str, list[tuple[Path, int]]] = {}
    for path, run_spans in segments if run_ids else ():
        for run_id, count in run_spans.items():
            if run_id in run_ids:
                places.setdefault(run_id, []).append((path, count))
    shards: list[Shard] = []
    for run_id, held in places.items():
        if not shards or shards[-1].span_count >= PART_SPANS:
            shards.append(Shard())
        shards[-1].run_ids.append(run_id)
        shards[-1].segments.update(path for path, _ in held)
        shards[-1].span_count += sum(count for _, count in held)
    homes = {run_id: shard for shard in shards for run_id in shard.run_ids}
    for copy in copies:
        if copy.run_id in homes:
            homes[copy.run_id].copies.append(copy)
    return shards


def derive_part(
    shard: Shard, folder: Path, tool_kinds: ToolKinds, rates: list[Rate], condition: str = "true"
) -> Part:
    """Runs on a thread, or on a worker of a cluster."""
    name, tables = os.urandom(8).hex(), {}
    with task_database() as database:
        own = log_spans(sorted(shard.segments), f"run_id IN {text_rows(shard.run_ids)} AND ({condition})")
        database.execute(f"{copies_macro(shard.copies, 'TEMP')}; {rates_macro(rates, 'TEMP')}")
        database.execute(f"{kinds_macro(tool_kinds, 'TEMP')}; CREATE TEMP VIEW {LOG} AS {own}")
        for view in part_views():
            if view.name in CACHED_VIEWS:
                path = folder / f"{name}-{view.name}.parquet"
                database.execute(f"COPY ({view.select}\n) TO {literal(path)} (FORMAT parquet)")
                database.execute(f"CREATE TEMP VIEW {view.name} AS FROM {parquet([path])}")
                tables[view.name] = CacheFile.of(path)
            else:  # As a table, each step is worked out once, however many later ones read it.
                database.execute(f"CREATE TEMP TABLE {view.name} AS {view.select}")
    return Part(shard.run_ids, shard.span_count, tables)


def part_views() -> list[View]:
    """The cached views and those that they read, in order."""
    wanted = set(CACHED_VIEWS)
    for view in reversed(views().values()):
        if view.name in wanted:
            wanted.update(view.reads)
    return [view for view in views().values() if view.name in wanted]
