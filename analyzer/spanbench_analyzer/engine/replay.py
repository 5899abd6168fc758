"""Opens a store for questions: the views over its log, on top of an up-to-date cache."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import duckdb

from spanbench_analyzer.engine.cache.manifest import Segment, SkippedLine
from spanbench_analyzer.engine.cache.parts import CACHED_VIEWS, part_views
from spanbench_analyzer.engine.cache.refresh import Cache, Mapper, on_threads, refresh, with_parts_from
from spanbench_analyzer.engine.cache.segments import MAX_LOCATED
from spanbench_analyzer.engine.database import literal, log_spans, open_database, parquet, text_rows
from spanbench_core.errors import InputError, remark
from spanbench_core.settings import load_settings
from spanbench_core.store import Store, find_store, subject_of
from spanbench_core.vocabulary import FORMAT_VERSION
from spanbench_sql import views, views_named_in

Row = dict[str, Any]
Parameters = Sequence[object] | Mapping[str, object] | None

_RUN_STEPS = {view.name for view in part_views()} - {"_spans", "_evidence"}


class Replay:
    """The log as it stood when it was opened. A view is created when a query first names it."""

    def __init__(
        self,
        store: Store,
        cache: Cache,
        baseline_mode: str = "manual",
        segments: list[Segment] | None = None,
        condition: str = "true",
        use_parts: bool = True,
    ) -> None:
        self.store = store
        self.baseline_mode = baseline_mode
        self._cache = cache
        self._segments = cache.manifest.segments if segments is None else segments
        self._condition = condition
        self._use_parts = use_parts and bool(cache.manifest.parts)
        self.skipped_lines = sum(segment.skipped_count for segment in cache.manifest.segments)
        located = sorted(line for segment in cache.manifest.segments for line in segment.skipped)
        self.first_skipped: list[SkippedLine] = [  # The first few, and the first of every other file.
            line for i, line in enumerate(located) if i < MAX_LOCATED or line.file != located[i - 1].file
        ]
        self._created: set[str] = set()
        self._narrowed: dict[str, Replay] = {}
        self._database = open_database()
        self._database.execute(f"CREATE MACRO baseline_mode() AS {literal(baseline_mode)}")

    @property
    def damaged_runs(self) -> set[str]:
        """Those with a line that could not be read. A run's log files are named after it."""
        return {subject_of(line.file) for line in self.first_skipped}

    @property
    def has_http(self) -> bool:
        return any(segment.has_http for segment in self._segments)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """With every view."""
        return self.prepared(" ".join(views()))

    def prepared(self, query: str) -> duckdb.DuckDBPyConnection:
        """The connection, with the views that a query needs."""
        if "_log_spans" in query and "_log_spans" not in self._created:
            paths = [self._cache.path(segment.parquet) for segment in self._segments if segment.parquet]
            self._database.execute(f"CREATE VIEW _log_spans AS {log_spans(paths, self._condition)}")
            self._created.add("_log_spans")
        for view in views_named_in(query):
            if view.name not in self._created:
                self._created.add(view.name)
                select = self._source(view.name)
                # With no runs these are empty, and as tables they need not be planned again for each reader.
                kind = "TABLE" if not self._cache.manifest.parts and view.name in _RUN_STEPS else "VIEW"
                self._prepare_sources(view.name, select).execute(f"CREATE {kind} {view.name} AS {select}")
        return self._database

    def sql(self, query: str, parameters: Parameters = None) -> list[Row]:
        result = self.prepared(query).execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def with_runs_where(self, condition: str) -> "Replay":
        """The same log, in which `runs`, and so `outliers`, hold only some runs."""
        if condition in self._narrowed:
            return self._narrowed[condition]
        narrow = self._narrowed[condition] = self._like(self._segments, self._condition, self._use_parts)
        source = narrow._source("runs")
        narrow._created.add("runs")
        narrow._prepare_sources("runs", source).execute(
            f"CREATE TABLE runs AS FROM ({source}\n) WHERE {condition}"
        )
        return narrow

    def of_runs(self, run_ids: Sequence[str]) -> "Replay":
        """Only the spans of some runs, which is quick however large the log is."""
        wanted = set(run_ids)
        holding = [segment for segment in self._segments if not wanted.isdisjoint(segment.run_spans)]
        return self._like(holding, f"({self._condition}) AND run_id IN {text_rows(run_ids)}", self._use_parts)

    def of_http(self) -> "Replay":
        """Only the HTTP gate's spans."""
        holding = [segment for segment in self._segments if segment.has_http]
        return self._like(holding, f"({self._condition}) AND run_id IS NULL AND kind IS NOT NULL", False)

    def of_spans_where(self, condition: str) -> "Replay":
        """Some spans only, with every view worked out anew from them."""
        cache = with_parts_from(self._cache, condition)
        return Replay(self.store, cache, self.baseline_mode, condition=condition)

    def _like(self, segments: list[Segment], condition: str, use_parts: bool) -> "Replay":
        return Replay(self.store, self._cache, self.baseline_mode, segments, condition, use_parts)

    def _source(self, name: str) -> str:
        if self._use_parts and name in CACHED_VIEWS:
            return (
                f"FROM {parquet(self._cache.path(part.tables[name]) for part in self._cache.manifest.parts)}"
            )
        return views()[name].select

    def _prepare_sources(self, name: str, select: str) -> duckdb.DuckDBPyConnection:
        if select is not views()[name].select:
            return self._database  # It reads the cache.
        sources = [view.name for view in views()[name].sources]
        return self.prepared(" ".join(sources) + (" _log_spans" if "_log_spans" in select else ""))


def replay(
    store: Store,
    part: Literal["all", "http"] = "all",
    baseline_mode: str = "manual",
    mapper: Mapper = on_threads,
) -> Replay:
    """Bad lines are counted, named on stderr and passed over. "http" reads only the gate's lines."""
    if store.root.is_file():
        raise InputError(f"{store.root} is a file, but a store is a folder. Check --store.")
    cache = refresh(store, part == "http", mapper)
    newest = max((segment.format_version for segment in cache.manifest.segments), default=0)
    if newest > FORMAT_VERSION:
        raise InputError(
            f"{store.log}: holds spans of log format {newest}, and this spanbench reads up to format "
            f"{FORMAT_VERSION}. Upgrade spanbench; nothing in the log was changed."
        )
    opened = Replay(store, cache, baseline_mode)
    for line in opened.first_skipped[:MAX_LOCATED]:
        remark(f"{store.log / line.file}:{line.line}: line {line.problem}; skipped it and read the rest.")
    if opened.skipped_lines > MAX_LOCATED:
        remark(f"Skipped {opened.skipped_lines - MAX_LOCATED} more bad lines.")
    return opened


def connect(store: str | os.PathLike[str] | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view, over the log as it stands now. It cannot change the log."""
    return replay(find_store(store), baseline_mode=load_settings().baseline_mode).connection
