"""Which of a server's spans are queries, and what is known of each."""

import contextlib
import sqlite3

import pytest

from spanbench_collector.drivers.gate.databases.postgres import StatementRuns
from spanbench_collector.drivers.gate.instrumentation import ATTACHED
from spanbench_collector.drivers.gate.meters.sqlite_plans import sqlite_facts
from spanbench_collector.drivers.gate.meters.statements import with_statements
from spanbench_collector.drivers.gate.meters.work import is_housekeeping, work_of
from spanbench_collector.log.spans import Span, random_id


def query(statement, system="postgresql", file=None, line=None):
    facts = {"db.system": system, "db.statement": statement, "code.file.path": file, "code.line.number": line}
    return Span("q", "t", random_id(), 0, 10**6, {name: value for name, value in facts.items() if value})


def counts(spans):
    return {(entry["kind"], entry["operation"]): entry["count"] for entry in work_of(spans)}


@pytest.mark.parametrize(
    "statement",
    [
        "BEGIN",
        "begin immediate;",
        "START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY",
        "/* app='a' */ COMMIT",
        'RELEASE SAVEPOINT "s1_x2"',
        "ROLLBACK TO SAVEPOINT $1",
        "SET client_min_messages TO warning; SET application_name = 'a; b';",
        "PRAGMA foreign_keys = ON",
        "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;",
        "SELECT set_config($1, $2, $3)",
        "SELECT QUOTE(?), QUOTE(?)",
        "DISCARD ALL",
        "-- ping",
    ],
)
def test_housekeeping_is_no_query(statement):
    assert is_housekeeping(statement)
    assert [entry["kind"] for entry in work_of([query(statement)])] == ["other"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE t SET a = 1",
        "BEGIN; DELETE FROM t; COMMIT",
        "BEGIN refresh_totals(); END;",
        "SET a = '--'; SELECT * FROM settings",
        "SELECT current_setting('a'), b FROM t",
        "-- commit\nSELECT 1",
    ],
)
def test_work_beside_housekeeping_is_a_query(statement):
    assert not is_housekeeping(statement)


def test_housekeeping_keeps_no_values_and_a_caches_set_is_a_query():
    assert counts([query("SET password = hunter2"), query("SET a ?", "redis")]) == {
        ("other", "database housekeeping"): 1,
        ("db", "redis q"): 1,
    }


def test_a_query_names_the_line_that_ran_it_most_often():
    spans = [query("SELECT a FROM t", "sqlite", "app/views.py", line) for line in (3, 12, 12)]
    spans.append(query("SELECT b FROM t", file="/home/ann/app.py", line=1))
    assert [(entry["system"], entry["caller"]) for entry in work_of(spans)] == [
        ("sqlite", "app/views.py:12"),
        ("postgresql", None),
    ]


def test_a_repeated_statement_is_named_however_many_came_before_it():
    spans = [query(f"SELECT a FROM t{number}") for number in (*range(50), 70, 70, 70)]
    found = counts(spans)
    assert (found["db", "SELECT a FROM t70"], found["db", "all others"], len(found)) == (3, 10, 42)


def attached(statement, system="postgresql"):
    span = query(statement, system)
    span.scope = ATTACHED
    return span


@pytest.mark.parametrize("spelling", ["postgresql", "postgres", "pg", None])
def test_a_query_that_the_service_also_records_in_its_own_words_counts_once(spelling):
    spans = [attached("SELECT a FROM t"), query("SELECT t.a FROM t", spelling)]
    assert counts(spans) == {("db", "SELECT a FROM t"): 1}


def test_what_only_the_service_or_only_the_hook_sees_still_counts():
    ours = [attached("SELECT a FROM t"), attached("SELECT b FROM t", "sqlite")]
    its = [query("SELECT a FROM t"), query("SELECT c FROM t"), query("GET a", "redis")]
    assert counts(ours + its) == {("db", f"SELECT {name} FROM t"): 1 for name in "abc"} | {
        ("db", "redis q"): 1
    }


def test_a_statement_that_postgresql_and_a_span_both_saw_counts_once_and_keeps_its_caller():
    def query(text, count, system, caller=None):
        return {
            "kind": "db",
            "operation": text,
            "count": count,
            "self_ms": 9,
            "system": system,
            "caller": caller,
        }

    traced = [
        query("SELECT a FROM t WHERE b = ?", 3, "postgresql", "app.py:7"),
        query("redis GET", 2, "redis"),
    ]
    counted = [("SELECT a FROM t WHERE b = $1::int", 3, 1.0), ("BEGIN", 1, 0.0), ("DELETE FROM u", 1, 0.5)]
    work = with_statements(traced, [StatementRuns(*row) for row in counted])
    assert [(entry["operation"], entry["count"], entry.get("caller")) for entry in work] == [
        ("redis GET", 2, None),
        ("SELECT a FROM t WHERE b = ?::int", 3, "app.py:7"),
        ("DELETE FROM u", 1, None),
    ]


@pytest.mark.parametrize(
    ("statement", "access"),
    [
        ("SELECT * FROM notes AS o WHERE o.owner = 1", "search"),
        ("SELECT id, owner FROM notes", "scan"),
        ("SELECT * FROM notes o ORDER BY owner LIMIT 5", "walk"),
        ("SELECT * FROM notes ORDER BY id DESC LIMIT 5", "walk"),
        ("SELECT * FROM notes ORDER BY text LIMIT 5", "scan"),
    ],
)
def test_how_sqlite_reads_a_table(statement, access):
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(
            "CREATE TABLE notes (id INTEGER PRIMARY KEY, owner, text); CREATE INDEX i ON notes (owner)"
        )
        plan = "\n".join(row[3] for row in db.execute(f"EXPLAIN QUERY PLAN {statement}"))
    facts = sqlite_facts(statement, [Span("q", "t", "s", 0, 0, {"spanbench.plan": plan})])
    assert (facts["access"], facts["rows"]) == ({"notes": access}, None)
