"""DuckDB connections, set up the same way wherever the views run."""

import functools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import msgspec

from spanbench_core.scratch import scratch_path
from spanbench_core.settings import ToolKinds
from spanbench_sql import script
from .sentences import SENTENCES

# The parsed log's columns, for a store that has none yet.
_NO_SPANS = """
SELECT NULL::VARCHAR AS run_id, NULL::VARCHAR AS kind, NULL::VARCHAR AS trace_id, NULL::VARCHAR AS span_id,
    NULL::VARCHAR AS parent_span_id, NULL::VARCHAR AS name, NULL::VARCHAR AS scope, NULL::BIGINT AS start_ns,
    NULL::BIGINT AS end_ns, NULL::BOOLEAN AS is_error, NULL::VARCHAR[] AS keys, NULL::VARCHAR[] AS texts,
    NULL::VARCHAR AS resource, NULL::UBIGINT AS digest, NULL::BIGINT AS sequence,
    NULL::BOOLEAN AS is_retracted, NULL::UBIGINT AS call_key, NULL::BOOLEAN AS has_doubts,
    NULL::VARCHAR AS model_name, NULL::VARCHAR AS model_tier,
    NULL::VARCHAR AS model_provider, NULL::VARCHAR AS model_region
WHERE false
"""

PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, USE_TMP_FILE false"

_per_thread = threading.local()


def open_database(threads: int | None = None) -> duckdb.DuckDBPyConnection:
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,  # Nothing is fetched from the network unasked.
        "temp_directory": str(scratch_path()),
    }
    if threads:
        config["threads"] = threads
    connection = duckdb.connect(config=config)
    cases = " ".join(f"WHEN {literal(code)} THEN {literal(text)}" for code, text in SENTENCES.items())
    connection.execute(f"CREATE MACRO sentence(code) AS CASE code {cases} END")
    connection.execute(f"SET enable_progress_bar = false; {script('parse_macros')} {script('macros')}")
    return connection


@functools.cache
def _lasting_database(threads: int | None) -> duckdb.DuckDBPyConnection:
    return open_database(threads)


def shared_database(threads: int | None = None) -> duckdb.DuckDBPyConnection:
    """A new connection to a database that stays open, since opening one takes longer than most queries.

    Whatever is created in it must be TEMP, which no other connection sees and which ends with this one.
    """
    return _lasting_database(threads).cursor()


@functools.lru_cache(256)
def parsed(statement: str) -> duckdb.Statement:
    """For a long statement that is run in many connections."""
    return shared_database().extract_statements(statement)[0]


@contextmanager
def task_database(is_light: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    """An empty single-threaded database for one of many tasks that run side by side.

    It stays open for the thread's next task: memory that is handed back has to be faulted in again.
    Light tasks, which leave little to hand back, all share one.
    """
    if not is_light and not hasattr(_per_thread, "database"):
        _per_thread.database = open_database(threads=1)
        _per_thread.database.execute("SET allocator_flush_threshold = '1GB'")
    # Its temporary tables end with it.
    with shared_database(1) if is_light else _per_thread.database.cursor() as connection:
        yield connection


def literal(text: object) -> str:
    """Text as a SQL string, for the places that take no parameter."""
    return "'" + str(text).replace("'", "''").replace("\0", "") + "'"


def text_rows(texts: Iterable[str]) -> str:
    """A subquery with one row per text. As JSON, a long list is far quicker to pass than as values."""
    listed = literal(msgspec.json.encode(list(texts)).decode())
    return f"""(SELECT unnest(from_json({listed}, '["VARCHAR"]')))"""


def exact_path(path: Path) -> str:
    """A path for DuckDB's readers, which take any path for a pattern."""
    return "".join(f"[{character}]" if character in "[*?" else character for character in str(path))


def parquet(paths: Iterable[Path]) -> str:
    listed = ", ".join(literal(exact_path(path)) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false)"


def log_spans(segments: list[Path], condition: str = "true") -> str:
    """The query behind `_log_spans`, which every view starts from."""
    if not segments:
        return _NO_SPANS
    return f"SELECT * EXCLUDE (line_index, problem) FROM {parquet(segments)} WHERE problem IS NULL AND ({condition})"


def copies_macro(copies: Iterable[tuple[str, ...]], scope: str = "") -> str:
    """Defines is_copy(run_id, span_id), from rows that begin with those two."""
    listed = [f"{copy[0]} {copy[1]}" for copy in copies]
    test = f"concat(run, ' ', span) IN {text_rows(listed)}" if listed else "false"
    return f"CREATE {scope} MACRO is_copy(run, span) AS {test}"


def kinds_macro(tool_kinds: ToolKinds, scope: str = "") -> str:
    """Defines ruled_kind(name): the kind in the first rule that a tool's name matches, with or without its prefix."""
    forms = "lower(name)", r"regexp_replace(lower(name), '^.*(__|\.)', '')"
    cases = (
        f"WHEN {' OR '.join(f'{form} GLOB {literal(pattern.lower())}' for form in forms)} "
        f"THEN {literal(kind) if kind else 'NULL'}"
        for pattern, kind in tool_kinds
    )
    return f"CREATE {scope} MACRO ruled_kind(name) AS (CASE {' '.join(cases)} WHEN false THEN '' END)"
