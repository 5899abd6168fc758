"""What a server's spans say, and what a front end weighs."""

import gzip
import random
from types import SimpleNamespace

import pytest

from spanbench_collector.drivers.gate import profilers
from spanbench_collector.drivers.gate.meters.assets import weigh
from spanbench_collector.drivers.gate.meters.work import without_values, work_of
from spanbench_collector.log.spans import Span, random_id


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ("select *\n  from t1 where a = 'it''s' and b > -1.5e3", "select * from t1 where a = ? and b > ?"),
        (
            "SELECT a FROM t WHERE id IN (1, 2, 3) AND x = $1 /* user=hunter2 */",
            "SELECT a FROM t WHERE id IN (?) AND x = ?",
        ),
        ('INSERT INTO t (a, b) VALUES (%s, 0xFF), (:b, "hunter2")', "INSERT INTO t (a, b) VALUES (?)"),
        (
            'SELECT "t"."a" FROM "t" WHERE "t"."b" = "u"."b" AND c = "hunter2"',
            'SELECT "t"."a" FROM "t" WHERE "t"."b" = "u"."b" AND c = ?',
        ),
        ("UPDATE t SET a = 'cut off hunter2", "UPDATE t SET a = ?"),
        ("UPDATE t SET a = $x$hunter2$x$", "UPDATE t SET a = ?"),
        ("UPDATE t SET a = E'\\'hunter2'", "UPDATE t SET a = E?"),
        (f"SELECT {'a.long_column, ' * 30}b FROM a WHERE b = 1", "SELECT … FROM a WHERE b = ?"),
        (f"SELECT {'a.long_column, ' * 300}b FROM a WHERE b = 1", "SELECT … FROM a WHERE b = ?"),
        (f"SELECT 'x FROM hunter2', {'a.long_column, ' * 150}b FROM a", "SELECT … FROM a"),
    ],
)
def test_a_statement_loses_its_values(statement, shape):
    assert without_values(statement) == shape


def span(name, ms, parent="root", scope="", otlp_kind=3, **attributes):
    attributes = {key.replace("_", "."): value for key, value in attributes.items()}
    own = "root" if parent is None else random_id()
    return Span(name, "t", own, 0, ms * 10**6, attributes, parent, otlp_kind=otlp_kind, scope=scope)


def test_work_is_counted_once_by_either_convention_and_keeps_no_values():
    spans = [
        span("GET /users/41?key=hunter2", 20, None, otlp_kind=2),
        span("connect", 1, scope="orm", db_system="postgresql"),
        *(
            span("SELECT", 2, scope="driver", db_system_name="postgresql", db_query_text=f"SELECT {n}")
            for n in (1, 2)
        ),
        span("SELECT", 2, scope="orm", db_system="postgresql", db_statement="SELECT 1"),
        span("GET", 1, db_system="redis", db_statement="GET session:hunter2"),
        *(
            span("GET", 3, http_method="GET", http_url=f"https://a:hunter2@api.example/v1/u/{n}?k=1")
            for n in (7, 8)
        ),
        span("dns.lookup", 1),
    ]
    assert [tuple(entry.values()) for entry in work_of(spans)] == [
        ("other", "GET /users/?", 1, 5),
        ("other", "connect", 1, 1),
        ("db", "SELECT ?", 2, 4, "postgresql", None),
        ("db", "redis GET", 1, 1, "redis", None),
        ("call", "GET api.example/v1/u/?", 2, 6),
        ("other", "dns.lookup", 1, 1),
    ]


def test_assets_weigh_what_travels(project):
    code, image = b"let a = 1;" * 1000, random.Random(1).randbytes(3000)
    (project / "img").mkdir()
    files = {"app-1a2b3c4d.js": code, "app-1a2b3c4d.js.map": image, "app-1a2b3c4d.js.br": image}
    for name, content in (files | {"img/a.png": image, "data.gz": image}).items():
        (project / name).write_bytes(content)
    assert weigh([project], "dist") == {
        "/app-*.js": len(gzip.compress(code, 6)),
        "/img/a.png": 3000,
        "/data.gz": 3000,
    }


def queries(scope, starts, parent="root"):
    attributes = {"db.system": "postgresql", "db.statement": "SELECT 1"}
    return [Span("q", "t", random_id(), at, at + 8, attributes, parent, scope=scope) for at in starts]


def test_two_drivers_of_one_database_both_count_and_an_orm_around_one_does_not():
    def counted(*spans):
        return sum(entry["count"] for entry in work_of([*spans]))

    first, second = queries("psycopg", range(0, 100, 10)), queries("asyncpg", range(100, 190, 10))
    assert counted(*first, *second) == 19
    assert counted(*first, *second, *queries("sqlalchemy", range(-1, 99, 10))) == 19
    assert counted(*queries("psycopg", [0] * 5), *queries("sqlalchemy", [0] * 5)) == 5
    outer = span("find", 1, scope="orm", db_system="postgresql")
    assert counted(outer, *queries("pg", [0, 10], outer.span_id)) == 2


@pytest.mark.parametrize(
    "name", ["vendor-Zt4Hc9Ve.umd.min.cjs", "vendor-Zt4Hc9Ve.woff2", "vendor-Zt4Hc9Ve.js"]
)
def test_a_content_hash_is_ignored_before_any_endings(project, name):
    (project / name).write_text("a")
    assert weigh([project], "dist") == {f"/{name.replace('Zt4Hc9Ve', '*')}": 1}


def test_a_generator_that_was_sampled_without_its_callers_counts_under_its_usual_ones(tmp_path):
    profile = profilers.StackSamples(SimpleNamespace(checkout=SimpleNamespace(root=tmp_path)))
    stacks = [
        "view (a.py:1);audit (a.py:3);audit.<locals>.<genexpr> (a.py:4) 8",
        "view (a.py:1);other (a.py:7);audit.<locals>.<genexpr> (a.py:4) 1",
        "audit.<locals>.<genexpr> (a.py:4) 3",
    ]
    profilers._read_raw("".join(f"process 1;thread (2);{stack}\n" for stack in stacks), profile, False)
    assert profile.stacks == {"view (a.py:1);audit (a.py:3)": 11, "view (a.py:1);other (a.py:7)": 1}
