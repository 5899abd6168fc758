"""Users' own SQL. It may read anything, and can write only the one output file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import duckdb

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.render.formats.data import cell_text, plain, to_csv, to_json
from spanbench_analyzer.render.formats.document import Block, Heading, Paragraph, Table
from spanbench_analyzer.render.formats.terminal import to_terminal
from spanbench_core.errors import InputError
from spanbench_core.fields import closest
from spanbench_core.reading import read_text
from spanbench_core.store import replace_file
from spanbench_sql import queries, views

_QUERY_START = re.compile(r"(?:\s|\(|--.*)*+(?:pivot|select|from|with)\b", re.I)


def catalogue(replay: Replay) -> list[Block]:
    blocks: list[Block] = []
    for view in (view for view in views().values() if view.is_public):
        kinds = {row["column_name"]: row["column_type"] for row in replay.sql(f"DESCRIBE {view.name}")}
        rows = [[name, kind, view.column_notes.get(name, "")] for name, kind in kinds.items()]
        blocks += [Heading(view.name), Paragraph(view.about), Table(["column", "type", "meaning"], rows, "l")]
    named = [[name, question] for name, (question, _) in queries().items()]
    return [*blocks, Heading("Ready-made queries"), Table(["analyze sql NAME", "answers"], named, "l")]


def query_text(query: str | None, file: Path | None) -> str:
    if file is not None and query is not None:
        raise InputError("give either a query or --file, not both.")
    if query is None or query.lower().endswith(".sql"):
        return read_text(file or Path(query or ""))
    name = query.strip().replace("-", "_")
    if name in queries():
        return queries()[name][1]
    if name in views():
        return f"FROM {name}"
    if re.fullmatch(r"\w+", name):
        likely = closest(name, [*queries(), *views()])
        hint = f'Did you mean "{likely}"?' if likely else "`analyze sql` lists them."
        raise InputError(f'no ready-made query is named "{query}". {hint}')
    return query


def result_text(replay: Replay, query: str, form: str) -> str:
    if form == "parquet":
        raise InputError("Parquet is not text. Name a file for it with --output FILE.")
    with _result(replay, query) as result:
        columns, rows = _distinct(result.columns), result.fetchall()
    if form == "json":
        return to_json([dict(zip(columns, plain(row), strict=True)) for row in rows]).decode()
    if form == "csv":
        return to_csv(columns, rows)
    numeric = [any(type(row[i]) in (int, float, Decimal) for row in rows) for i in range(len(columns))]
    cells = [["NULL" if value is None else cell_text(value) for value in row] for row in rows]
    return to_terminal([Table(columns, cells, "".join("lr"[is_number] for is_number in numeric))]) + "\n"


def write_result(replay: Replay, query: str, form: str, path: Path) -> None:
    if any(path.resolve().is_relative_to(own.resolve()) for own in (replay.store.log, replay.store.cache)):
        raise InputError(f"{path}: that is inside the store's log or cache. Choose another place.")
    if form != "parquet":
        replace_file(path, result_text(replay, query, form).encode())
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with _result(replay, query) as result:
        result.write_parquet(os.path.realpath(path))


@contextmanager
def _result(replay: Replay, query: str) -> Iterator[duckdb.DuckDBPyRelation]:
    try:
        connection = replay.prepared(query, is_ours=False)
        statements = connection.extract_statements(query)
        if not statements or not all(map(_only_reads, statements)):
            raise InputError("only a query that reads is run here. To save a result, add --output FILE.")
        connection.execute("SET TimeZone = 'UTC'")
        result = connection.sql(query)
        # Python takes a time with a zone only through another library; in UTC it needs none.
        zoned = [kind == "TIMESTAMP WITH TIME ZONE" for kind in map(str, result.types)]
        if any(zoned):
            names = [name.replace('"', '""') for name in result.columns]
            casts = (f'#{i + 1}{"::TIMESTAMP" * zoned[i]} AS "{name}"' for i, name in enumerate(names))
            result = result.project(", ".join(casts))
        yield result
    except duckdb.Error as error:
        raise InputError(f"{error}\n`analyze sql` with no query lists the views and columns.") from None


def _only_reads(statement: duckdb.Statement) -> bool:
    # A query with a PIVOT in it is several statements to DuckDB.
    has_pivot = statement.type == duckdb.StatementType.MULTI and _QUERY_START.match(statement.query)
    return statement.type == duckdb.StatementType.SELECT or bool(has_pivot)


def _distinct(columns: list[str]) -> list[str]:
    """Number repeated names, or JSON would keep only the last."""
    return [f"{name}_{n}" if (n := columns[:i].count(name)) else name for i, name in enumerate(columns)]
