"""Opens a store for questions: the views over its log, on top of an up-to-date cache."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import duckdb
import msgspec

from spanbench_core.errors import InputError, remark
from spanbench_core.fields import mode_name
from spanbench_core.metrics import OUTLIER_METRICS
from spanbench_core.settings import Prices, ToolKinds, load_settings
from spanbench_core.store import Store, find_store, subject_of
from spanbench_core.vocabulary import FORMAT_VERSION
from spanbench_core.vocabulary.imports import PART_STATE
from spanbench_sql import LOG, views
from .cache.manifest import SkippedLine
from .cache.parts import CACHED_VIEWS
from .cache.refresh import PartSettings, Scope, is_cached, refresh, with_parts_from
from .cache.segments import MAX_LOCATED
from .cache.tables import Cache, Mapper, on_threads
from .database import (
    copies_macro,
    kinds_macro,
    literal,
    log_spans,
    open_database,
    parsed,
    shared_database,
    text_rows,
)
from .edges import Unread, period_files
from .prices import Rate, rates_macro, warn_of_unused
from .selection import Bounds, between

T = TypeVar("T")
Row = dict[str, Any]
Parameters = Sequence[object] | Mapping[str, object] | None

NO_RUNS = "false"
_SPAN_VIEWS = ("_spans", "spans", "_evidence", "http_samples")


class Replay:
    """The log as it stood when it was opened. A view is created when a query first reads it."""

    def __init__(
        self,
        store: Store,
        cache: Cache,
        baseline_mode: str,
        spans: str = "true",
        run_ids: set[str] | None = None,
        is_for_user: bool = False,
    ) -> None:
        """Only the spans that meet the condition `spans` count, and of runs only `run_ids`, if given."""
        self.store, self.baseline_mode = store, baseline_mode
        self.tool_kinds, self.rates = cache.manifest.tool_kinds, cache.manifest.rates
        self.prices = cache.manifest.prices
        self._cache, self._spans, self._kept = cache, spans, "true"
        self._whole: Replay = self  # Before any narrowing.
        self.has_runs = True  # False where only the gate's lines, or only a period's runs, were read.
        self.unread: Unread | None = None  # Set in the second case.
        self._segments, self._parts = cache.manifest.segments, cache.manifest.parts
        self.skipped_lines = sum(segment.skipped_count for segment in self._segments)
        located = sorted(line for segment in self._segments for line in segment.skipped)
        self.first_skipped: list[SkippedLine] = [  # The first few, and the first of every other file.
            line for i, line in enumerate(located) if i < MAX_LOCATED or line.file != located[i - 1].file
        ]
        if run_ids is not None:
            self._kept = f"(run_id IN {text_rows(sorted(run_ids))} OR run_id IS NULL)"
            self._spans = f"({spans}) AND {self._kept} AND coalesce(run_id, kind) IS NOT NULL"
            self._segments = [s for s in self._segments if s.has_http or not run_ids.isdisjoint(s.run_spans)]
            self._parts = [part for part in self._parts if not run_ids.isdisjoint(part.run_ids)]
        self.copies = [copy for copy in cache.manifest.copies if run_ids is None or copy.run_id in run_ids]
        self._created: set[str] = set()
        self._narrowed: dict[str, Replay] = {"true": self}
        # A user who is handed the connection may set or create anything in it.
        self._database, self._scope = (open_database(), "") if is_for_user else (shared_database(), "TEMP")
        self._database.execute(f"""
            {kinds_macro(self.tool_kinds, self._scope)};
            {copies_macro(self.copies, self._scope)};
            {rates_macro(self.rates, self._scope)};
            CREATE {self._scope} MACRO baseline_mode() AS {literal(baseline_mode)};
            CREATE {self._scope} MACRO outlier_metrics() AS {OUTLIER_METRICS}
        """)

    @cached_property
    def damaged_runs(self) -> set[str]:
        """Those with a line that could not be read, in the log or in their source, or with a reply that was cut."""
        gaps = self.values("""
            SELECT run_id FROM runs WHERE lost_records > 0 OR has_unread
            UNION SELECT run_id FROM billed_calls WHERE is_cut
        """)
        # A run's log files are named after it.
        return {subject_of(line.file) for line in self.first_skipped} | set(gaps)

    def files_with(self, run_ids: set[str]) -> set[str]:
        """The log files that may hold spans of these runs."""
        return {p.file for s in self._segments if not run_ids.isdisjoint(s.run_spans) for p in s.pieces}

    @property
    def http_files(self) -> list[str]:
        """The log files that may hold the gate's spans."""
        return sorted({p.file for s in self._segments if s.has_http for p in s.pieces})

    @property
    def has_http(self) -> bool:
        return any(segment.has_http for segment in self._segments)

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        """A database of the caller's own, with every view of the log before any narrowing."""
        own = Replay(self.store, self._cache, self.baseline_mode, self._whole._spans, is_for_user=True)
        own._whole = self._whole
        return own._with(views())

    def prepared(self, query: str, is_ours: bool = True) -> duckdb.DuckDBPyConnection:
        """The connection, with the views that DuckDB's parser finds in a query.

        A user's gets every view unless it reads just views, since it may list them or name one in a text.
        """
        names, has_function, is_query = _tables_in(query)
        reads_just_views = is_query and not has_function and {*names} <= {*views()}
        return self._with(names if is_ours or reads_just_views else views())

    def sql(self, query: str, parameters: Parameters = None) -> list[Row]:
        result = self.prepared(query).execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def values(self, query: str, parameters: Parameters = None) -> list[Any]:
        """The first column."""
        return [row[0] for row in self.prepared(query).execute(query, parameters).fetchall()]

    def structs(self, kind: type[T], query: str, parameters: Parameters = None) -> list[T]:
        return [msgspec.convert(row, kind) for row in self.sql(query, parameters)]

    def narrowed(self, condition: str) -> "Replay":
        """The same log with only the runs that meet a condition on `runs`, in every view.

        It opens only the files that hold them. HTTP spans stay, so `NO_RUNS` leaves just those.
        """
        if condition not in self._narrowed:
            is_none = condition == NO_RUNS or (
                not self._parts and not any(s.run_spans for s in self._segments)
            )
            kept = [] if is_none else self.values(f"SELECT run_id FROM runs WHERE {condition}")
            self._narrowed[condition] = self._only(kept)
            self._narrowed[condition]._whole = self._whole
        return self._narrowed[condition]

    def _only(self, run_ids: list[str]) -> "Replay":
        return Replay(self.store, self._cache, self.baseline_mode, self._spans, set(run_ids))

    def of_runs(self, run_ids: Iterable[str]) -> "Replay":
        """With just these runs, also where this one has not read them all."""
        whole, wanted = self._whole, set(run_ids)
        if not whole.has_runs and not (
            whole.unread and wanted <= {r for s in whole._segments for r in s.run_spans}
        ):
            whole = open_store(self.store)
        return whole.narrowed(f"run_id IN {text_rows(sorted(wanted))}")

    def during(self, bounds_ns: Bounds, condition: str = "true", branch: str | None = None) -> "Replay":
        """The runs that meet a condition. The bill's views hold only their model calls in a period and on a branch."""
        tests = [between("epoch_ns(moment)", bounds_ns)] * (bounds_ns != (None, None))
        tests += [f"on_branch = {literal(branch)}"] * (branch is not None)
        if not tests:
            return self.narrowed(condition)
        within = " AND ".join(tests)
        chosen = "true" if condition == "true" else f"run_id IN (SELECT run_id FROM runs WHERE {condition})"
        calls = "SELECT run_id, timestamp AS moment, branch AS on_branch FROM billed_calls"
        other = self._only(self.values(f"SELECT DISTINCT run_id FROM ({calls}) WHERE {within} AND {chosen}"))
        other._database.execute(
            f"CREATE TEMP MACRO is_selected(moment, on_branch) AS coalesce({within}, false)"
        )
        return other

    def scripted(self, condition: str) -> "Replay":
        """The scripted runs that meet a condition, with their estimates in the bill's views."""
        other = self._only(self.values(f"SELECT run_id FROM runs WHERE driver = 'script' AND {condition}"))
        other._parts = []  # They hold only what was spent.
        other._database.execute("CREATE TEMP MACRO is_billed(is_scripted) AS true")
        return other

    def keep(self, view: str) -> None:
        """Work a view out once, for several queries that read it."""
        if view not in self._created:
            self._database.execute(f"CREATE {self._scope} TABLE {view} AS {self._select(view)}")
            self._created.add(view)

    def owners(self) -> "Replay | None":
        """The runs that count calls of which this one's runs hold copies."""
        return self.of_runs(copy.owner for copy in self.copies) if self.copies else None

    def _has_forks(self) -> bool:
        """Some agents date a fork's copied calls anew. In merged stores only its original then shows them as copies."""
        query = f"""FROM {LOG} WHERE kind IS NULL AND run_id IS NOT NULL
            AND regexp_matches(attribute(keys, texts, '{PART_STATE}'), '"is_(fork|excerpt)": true') LIMIT 1"""
        return any(segment.has_sessions for segment in self._segments) and bool(self.sql(query))

    def _with(self, names: Iterable[str]) -> duckdb.DuckDBPyConnection:
        # The latest stage first, since deriving it gives the earlier ones on the way.
        for name in sorted(names, key=lambda name: -CACHED_VIEWS.index(name) if name in CACHED_VIEWS else 1):
            if name not in self._created and (name == LOG or name in views()):
                # With no runs there are few rows, and tables need not be planned again for each reader.
                kind = "VIEW" if self._parts or name in (LOG, *_SPAN_VIEWS) else "TABLE"
                select = self._select(name)
                statement = f"CREATE {self._scope} {kind} {name} AS {select}"
                is_fixed = name != LOG and select == views()[name].select
                self._database.execute(parsed(statement) if is_fixed else statement)
                self._created.add(name)
        return self._database

    def _select(self, name: str) -> str:
        if name == LOG:
            return log_spans([self._cache.path(s.parquet) for s in self._segments if s.parquet], self._spans)
        if self._parts and name in CACHED_VIEWS:
            return f"FROM ({self._cache.rows(name, self._parts)}) WHERE {self._kept}"
        if name == "_judged":  # The one view whose rows come from Python, where the judge is.
            from spanbench_analyzer.outputs.verdict_rows import verdict_rows

            self._database.execute(
                f"CREATE {self._scope} MACRO judged() AS {literal(verdict_rows(self._whole))}"
            )
        self._with(views()[name].reads)
        return views()[name].select


@lru_cache(128)
def _tables_in(query: str) -> tuple[list[str], bool, bool]:
    """Their names, whether it also reads a table function, and whether it is a plain SELECT."""
    with shared_database() as database:
        ((names, has_function, is_query),) = database.execute(f"""
            SELECT json_extract_string(tree, '$..table_name'), contains(tree, '"TABLE_FUNCTION"'),
                (tree ->> 'error') = 'false' AND NOT contains(tree, '"SHOW_REF"')
            FROM (SELECT json_serialize_sql({literal(query)}) AS tree)
        """).fetchall()
    return [name.lower() for name in names], has_function, is_query


def replay(
    store: Store,
    part: Scope = "all",
    baseline_mode: str = "manual",
    mapper: Mapper = on_threads,
    spans: str = "true",
    tool_kinds: ToolKinds | None = None,
    prices: Prices | None = None,
    rates: list[Rate] | None = None,
    files: Collection[str] = (),
) -> Replay:
    """Bad lines are counted, named on stderr and passed over. "http" reads only the gate's lines,
    and "baselines" leaves out the checks too, but for those in `files`. "period" reads just `files`.

    `spans` is a condition that takes the log back to an earlier state. Every view is then worked out anew,
    with these `rates`.
    """
    if store.root.is_file():
        raise InputError(f"{store.root} is a file, but a store is a folder. Check --store.")
    rules = PartSettings(tool_kinds, prices or {}) if spans == "true" and tool_kinds is not None else None
    cache = refresh(store, part, mapper, rules, files)
    newest = max((segment.format_version for segment in cache.manifest.segments), default=0)
    if newest > FORMAT_VERSION:
        raise InputError(
            f"{store.log}: holds spans of log format {newest}, and this spanbench reads up to format "
            f"{FORMAT_VERSION}. Upgrade spanbench; nothing in the log was changed."
        )
    if spans != "true":
        cache = with_parts_from(cache, spans, tool_kinds or [], rates or [])
    opened = Replay(store, cache, baseline_mode, spans)
    if rules and part == "all":
        warn_of_unused(rules.prices, cache.manifest.uses)
    opened.has_runs = part == "all"
    for line in opened.first_skipped[:MAX_LOCATED]:
        remark(f"{store.log / line.file}:{line.line}: line {line.problem}; skipped it and read the rest.")
    if opened.skipped_lines > MAX_LOCATED:
        remark(f"Skipped {opened.skipped_lines - MAX_LOCATED} more bad lines.")
    return opened


def open_store(
    store: Store,
    baseline_mode: str | None = None,
    mapper: Mapper = on_threads,
    needed_ns: Bounds = (None, None),
) -> Replay:
    """The log, under the settings in force. Unless all of it is cached, runs far from `needed_ns` may stay unread."""
    settings = load_settings()
    baseline = mode_name(baseline_mode or settings.baseline_mode)
    rules: dict[str, Any] = {"tool_kinds": settings.tool_kinds, "prices": settings.prices}
    if any(needed_ns) and not is_cached(store) and (period := period_files(store, needed_ns)):
        opened = replay(store, "period", baseline, mapper, files=period.files, **rules)
        opened.unread = period.unread
        if not opened._has_forks():
            return opened
    return replay(store, "all", baseline, mapper, **rules)


def connect(store: str | os.PathLike[str] | None = None) -> duckdb.DuckDBPyConnection:
    """A DuckDB connection with every view, over the log as it stands now. It cannot change the log."""
    return open_store(find_store(store)).connection
