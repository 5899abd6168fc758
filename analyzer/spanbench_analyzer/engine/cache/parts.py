"""Runs the views over whole runs, a few at a time, and keeps the rows that summaries read."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from spanbench_analyzer.engine.database import (
    PARQUET,
    copies_macro,
    kinds_macro,
    literal,
    log_spans,
    parquet,
    parsed,
    task_database,
    text_rows,
)
from spanbench_analyzer.engine.prices import Rate, rates_macro
from spanbench_core.settings import ToolKinds
from spanbench_sql import LOG, views
from .copies import Copy
from .manifest import CacheFile, CachePart, Segment

# A row of these depends on one run's spans alone, so any split by run gives the same rows. A stage is derived,
# with those before it, when one of its views is first read.
_STAGES = (
    ("llm_calls", "_priced_calls", "_run_labels"),
    (
        "_evidence",
        "tool_events",
        "tool_usage",
        "tool_schemas",
        "_schema_sources",
        "file_reads",
        "_largest_results",
        "_run_offers",
        "runs",
        "_run_notes",
    ),
    ("_turns", "_arrivals"),
)
CACHED_VIEWS = tuple(name for stage in _STAGES for name in stage)
PART_SPANS = 100_000
_FOR_SPENDING = (
    "kind IN ('run', 'run_start', 'setup', 'llm') OR has_doubts"  # All that the first stage reads.
)


class Shard(Struct):
    """A part, and what deriving it takes."""

    part: CachePart
    segments: list[Path]
    copies: list[Copy]


def plan_parts(run_ids: set[str], segments: Iterable[Segment]) -> list[CachePart]:
    """Runs that lie together in the log stay together, so that a part reads few segments."""
    sizes: Counter[str] = Counter()
    for segment in segments if run_ids else ():
        sizes.update({run_id: count for run_id, count in segment.run_spans.items() if run_id in run_ids})
    # Of equal size and an even number, so that two cores finish together.
    size = max(PART_SPANS / 8, sizes.total() / (2 * math.ceil(sizes.total() / (2 * PART_SPANS)) or 1))
    planned: list[CachePart] = []
    for run_id, count in sizes.items():
        if not planned or planned[-1].span_count >= size:
            planned.append(CachePart(os.urandom(8).hex(), [], 0))
        planned[-1].run_ids.append(run_id)
        planned[-1].span_count += count
    return planned


def rows_in(parts: list[CachePart], view: str, folder: Path) -> str:
    """A query for a view's rows in some parts."""
    whole = [folder / part.tables[view].name for part in parts if not part.left]
    partial = [
        f"FROM {parquet([folder / part.tables[view].name])} WHERE run_id NOT IN {text_rows(part.left)}"
        for part in parts
        if part.left
    ]
    return " UNION ALL ".join([f"FROM {parquet(whole)}"] * bool(whole) + partial)


def derive_part(
    shard: Shard, view: str, folder: Path, tool_kinds: ToolKinds, rates: list[Rate], condition: str
) -> dict[str, CacheFile]:
    """The tables that a part lacks, up to the stage of `view`. Runs on a thread, or on a worker of a cluster."""
    part, name, tables = shard.part, os.urandom(8).hex(), {}
    last = next(stage[-1] for stage in _STAGES if view in stage)
    wanted = set(CACHED_VIEWS[: CACHED_VIEWS.index(last) + 1]) - part.tables.keys()
    for step in reversed(views().values()):
        if step.name in wanted and step.name not in part.tables:
            wanted.update(step.reads)
    with task_database(is_light=part.span_count < 1000) as database:
        own = log_spans(shard.segments, f"run_id IN {text_rows(part.run_ids)} AND ({condition})")
        database.execute(f"{copies_macro(shard.copies, 'TEMP')}; {rates_macro(rates, 'TEMP')}")
        database.execute(f"{kinds_macro(tool_kinds, 'TEMP')}; CREATE TEMP VIEW {LOG} AS {own}")
        for step in (step for step in views().values() if step.name in wanted):
            if step.name in part.tables:
                database.execute(f"CREATE TEMP VIEW {step.name} AS {rows_in([part], step.name, folder)}")
                continue
            # As a table, each step is worked out once, however many later ones read it.
            select = step.select
            if step.name == "_spans":
                kinds = "true" if "runs" in wanted else _FOR_SPENDING
                select = f"SELECT * EXCLUDE (resource, scope, trace_id) FROM ({select}\n) WHERE {kinds}"
            database.execute(parsed(f"CREATE TEMP TABLE {step.name} AS {select}"))
            if step.name in CACHED_VIEWS:
                path = folder / f"{name}-{step.name}.parquet"
                database.execute(f"COPY {step.name} TO {literal(path)} ({PARQUET})")
                tables[step.name] = CacheFile.of(path)
    return tables
