"""A service with a database, a login of several steps and a journey, on real PostgreSQL."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import psycopg
import pytest

from spanbench_collector.drivers.gate.databases import throwaway
from spanbench_collector.drivers.gate.databases.plans import plan_of
from spanbench_collector.drivers.gate.databases.postgres import own_database
from support.product import ROOT, SPANBENCH, accept_as_printed, log_text, spanbench
from support.shop import commit, git
from support.toy import failures, toy

__all__ = ["toy"]

STEPS = ["order: POST /orders", "order: GET /orders/{id}", "order: DELETE /{at}"]


class Desk:
    def __init__(self, folder, notes):
        self.folder, self._notes = folder, notes
        shutil.copytree(ROOT / "tests" / "service" / "desk", folder, dirs_exist_ok=True)
        self.edit('"python"', json.dumps(sys.executable))
        (folder / ".gitignore").write_text(".env\n")
        git("init", "--quiet", "--initial-branch", "main")
        self.spoil()
        commit(folder)
        git("checkout", "--quiet", "-b", "change")

    def spoil(self, *faults):
        (self.folder / "desk.json").write_text(json.dumps(faults))

    def edit(self, old, new, merged=False):
        file = self.folder / "spanbench.toml"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
        if merged:
            git("branch", "--force", "main", commit(self.folder))

    def accept(self, comment):
        accept_as_printed(self.folder, comment.read_text())

    def noted(self, kind):
        lines = self._notes.read_text().splitlines() if self._notes.exists() else []
        return [words for first, *words in map(str.split, lines) if first == kind]

    def check(self, *options, code=0):
        return json.loads(spanbench("check", "--base", "main", "--json", *options, code=code).stdout)

    def assert_nothing_is_left(self):
        assert not [pid for (pid,) in self.noted("serving") if is_alive(int(pid))]
        assert (
            not list(Path(tempfile.gettempdir()).iterdir()) and len(git("worktree", "list").splitlines()) == 1
        )


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def servers_on(ports):
    words = {f"--port={port}" for port in ports}
    return [p for p in psutil.process_iter(["cmdline"]) if words & set(p.info["cmdline"] or ())]


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    """A server such as a CI job's own."""
    if throwaway.programs_folder() is None:
        pytest.skip("PostgreSQL is not installed")
    with (
        tempfile.TemporaryFile("a+b") as output,
        throwaway.throwaway_server(tmp_path_factory.mktemp("socket"), output) as url,
    ):
        yield url


@pytest.fixture
def desk(server_url, project, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("DESK_NOTES", str(tmp_path / "notes"))
    monkeypatch.delenv("DATABASE_URL", raising=False)
    return Desk(project, tmp_path / "notes")


@pytest.fixture
def quick_desk(desk, server_url, monkeypatch):
    """On the one server, which spares two runs of initdb."""
    monkeypatch.setenv("CI_POSTGRES", server_url)
    desk.edit('database = "postgres"', 'database = "${CI_POSTGRES}"', merged=True)
    return desk


def databases_on(url):
    with psycopg.connect(url) as server:
        return [
            name for (name,) in server.execute("SELECT datname FROM pg_database WHERE datname ~ '^spanbench'")
        ]


def test_each_side_gets_a_server_the_same_writes_and_nothing_of_the_users(desk, server_url, store):
    with psycopg.connect(server_url, autocommit=True) as own:
        own.execute(
            "CREATE TABLE IF NOT EXISTS orders (at date); CREATE INDEX IF NOT EXISTS by_time ON orders (at)"
        )
        (desk.folder / ".env").write_text(f"DATABASE_URL={server_url}\n")
        desk.spoil("drops_index", "new_column")
        result = desk.check("--same-replies")
        assert own.execute("SELECT count(*), to_regclass('by_time')::text FROM orders").fetchone() == (
            0,
            "by_time",
        )
    assert (desk.folder / ".env").read_text() == f"DATABASE_URL={server_url}\n"
    routes = {route["name"]: route for route in result["routes"]}
    assert [routes[name]["current"]["db_queries"] for name in ("GET /orders", *STEPS)] == [21, 1, 1, 1]
    assert all(
        r["reply_differences"] == [] and r["current"]["outgoing_calls"] is None for r in routes.values()
    )
    (base, _, base_port), (head, _, head_port) = sorted(desk.noted("setup"))  # They run at once.
    assert (
        (base, head) == ("base", "head") and base_port != head_port and not servers_on([base_port, head_port])
    )
    assert sorted(desk.noted("teardown")) == [["base"], ["head"]]
    writes = desk.noted("wrote")
    first, second = ([title for port, title, *_ in writes if port == own] for own in {w[0] for w in writes})
    assert first == second and len(set(first)) == len(first) == 12
    files = log_text(store) + "".join(path.read_text() for path in store.brain.rglob("*.md"))
    assert not [value for _, *values in writes for value in (*values, "owner 1") if value in files]
    desk.assert_nothing_is_left()


@pytest.mark.thorough
def test_a_new_loop_and_what_a_reply_lost_are_named_and_can_be_accepted(quick_desk, server_url, tmp_path):
    desk, comment = quick_desk, tmp_path / "pr.md"
    desk.spoil("new_loop", "no_gzip", "no_caching", "wrong_total")
    result = desk.check("--markdown", comment, code=1)
    assert failures(result)["GET /orders"] == ["db_queries", "reply", "reply"]
    for words in (
        r"21 → 27 queries a request: 6 × SELECT count(\*) FROM orders WHERE title = ?",
        "compression is gone",
        "header Cache-Control is gone",
        r"orders\[\*\].total",
    ):
        assert words in comment.read_text()
    desk.accept(comment)
    assert desk.check()["verdict"] == "PASS"
    assert failures(desk.check("--same-replies", code=1)) == {"GET /orders": ["reply"]}
    assert databases_on(server_url) == []


@pytest.mark.thorough
def test_a_journey_is_held_to_a_stored_baseline_also_where_only_its_file_is_left(quick_desk, store):
    spanbench("baseline")
    quick_desk.spoil("new_loop")
    assert failures(json.loads(spanbench("check", "--json", code=1).stdout)) == {
        "GET /orders": ["db_queries"]
    }
    shutil.rmtree(store.log)
    quick_desk.spoil()
    assert len(json.loads(spanbench("check", "--json").stdout)["routes"]) == 4


@pytest.mark.thorough
def test_a_new_route_that_writes_and_a_job_in_the_background_change_no_other_routes_count(quick_desk):
    quick_desk.spoil("new_route", "polls")
    quick_desk.edit("routes = [", 'routes = [{ path = "/new", method = "POST" }, ')
    counts = {route["name"]: route["current"]["db_queries"] for route in quick_desk.check()["routes"]}
    assert counts == {"POST /new": 1, "GET /orders": 21, **dict.fromkeys(STEPS, 1)}


@pytest.mark.thorough
def test_an_error_with_status_200_is_no_improvement(quick_desk):
    quick_desk.spoil("error_body")
    (worst, *_) = quick_desk.check(code=1)["routes"]
    assert {"kind": "gone", "place": "$.orders"} in worst["reply_differences"] and "reply" in worst[
        "regressed"
    ]


@pytest.mark.thorough
def test_a_journey_that_the_change_rewrites_is_still_walked_as_the_base_has_it(quick_desk, tmp_path):
    desk, comment = quick_desk, tmp_path / "pr.md"
    desk.spoil("renames_id")
    desk.edit('id = "order.id"', 'id = "order.key"')
    routes = {route["name"]: route for route in desk.check("--markdown", comment, code=1)["routes"]}
    assert [routes[f"{name}, as main sends it"]["verdict"] for name in STEPS] == [
        "REGRESSION",
        "ERROR",
        "PASS",
    ]
    assert "no earlier step gave {id}" in routes[f"{STEPS[1]}, as main sends it"]["problem"]
    desk.accept(comment)
    assert desk.check()["verdict"] == "PASS"


@pytest.mark.thorough
def test_a_capture_that_finds_nothing_is_named(quick_desk):
    quick_desk.edit("order.id", "order.number", merged=True)
    done = spanbench("check", "--base", "main", code=2)
    assert 'the capture id = "order.number" finds nothing in the reply, so correct it' in done.stdout
    assert 'a failed reply began: {"order": {"id"' in done.stderr
    quick_desk.edit("session.key", "token", merged=True)
    assert 'login to main failed at step 2: the capture key = "token"' in quick_desk.check(code=2)["problem"]
    quick_desk.assert_nothing_is_left()


@pytest.mark.thorough
def test_a_failed_setup_is_named_without_its_password_and_is_torn_down(quick_desk, server_url):
    quick_desk.spoil("bad_setup")
    result = quick_desk.check(code=2)
    assert "the setup of the working tree failed with exit code 1. Correct service.setup" in result["problem"]
    password = psycopg.conninfo.conninfo_to_dict(server_url)["password"]
    assert "cannot migrate postgresql://" in result["output"] and password not in json.dumps(result)
    assert len(quick_desk.noted("teardown")) == 2 and databases_on(server_url) == []
    quick_desk.assert_nothing_is_left()


@pytest.mark.parametrize("is_throwaway", [True, False])
@pytest.mark.thorough_cases
def test_nothing_of_a_killed_check_outlives_the_next(desk, server_url, is_throwaway, tmp_path):
    if not is_throwaway:
        desk.edit('database = "postgres"', f'database = "{server_url}"', merged=True)
    (desk.folder / ".env").write_text("SECRET=hunter2hunter2\n")
    desk.spoil("hangs")
    with subprocess.Popen([*SPANBENCH, "check", "--base", "main"]) as check:
        while not desk.noted("hanging") and check.poll() is None:
            time.sleep(0.05)
        check.send_signal(signal.SIGKILL)
    ports = [port for *_, port in desk.noted("setup")]
    assert len(servers_on(ports) if is_throwaway else databases_on(server_url)) == 2
    folders = [server.cwd() for server in servers_on(ports)] * is_throwaway
    desk.spoil("bad_setup")
    desk.check(code=2)
    assert not (servers_on(ports) if is_throwaway else databases_on(server_url))
    assert not any(map(os.path.exists, folders))
    desk.assert_nothing_is_left()


def test_a_missing_server_is_named_with_its_remedy(toy, monkeypatch):
    monkeypatch.setattr(throwaway, "programs_folder", lambda: None)
    toy.configure('database = "postgres"')
    assert "Install it, as by `apt install postgresql`" in toy.check(code=2)["problem"]
    toy.configure('database = "postgresql://ci:hunter2hunter2@127.0.0.1:1/db"')
    problem = toy.check(code=2)["problem"]
    assert (
        "cannot be reached" in problem
        and "Check the setting `database`" in problem
        and "hunter2" not in problem
    )


WRITES = '{ path = "/a", method = "POST" }'


@pytest.mark.parametrize(
    ("lines", "routes", "env_file", "named"),
    [
        ('setup = ["true"]', '{ path = "/a" }', "DATABASE_URL=postgres://localhost/dev", "`setup` would"),
        (
            'build = ["sh", "-c", "rails db:migrate"]',
            '{ path = "/a" }',
            "DB=mysql://localhost/dev",
            "a migration",
        ),
        ('env = { DB = "/var/lib/shop/dev.db" }', WRITES, "", "POST /a may write"),
        ("", WRITES, "DATABASE_URL=sqlite:////var/lib/shop/dev", "DATABASE_URL gives both"),
        ('teardown = ["rm", "/var/lib/shop/dev.db"]', '{ path = "/a" }', "", "`teardown` would"),
        ("", WRITES, "DB_HOST=localhost\nDB_NAME=dev", "DB_NAME gives both"),
    ],
)
@pytest.mark.thorough_cases
def test_one_database_for_both_sides_is_refused_where_it_would_be_changed(
    toy, lines, routes, env_file, named
):
    (toy.folder / ".env").write_text(env_file)
    toy.configure(lines, routes)
    toy.merge()
    said = spanbench("check", "--base", "main", code=2).stderr
    assert named in said and 'say database = "shared"' in said and not toy.pids.exists()
    toy.assert_nothing_is_left()


@pytest.mark.parametrize(
    "lines",
    [
        'database = "shared"\nenv = { DB = "postgres://localhost/dev" }',
        'env = { DB = "postgres://localhost/ci_{side}", FILE = "{scratch}/a.db", OWN = "sqlite:///dev.db" }',
    ],
)
@pytest.mark.thorough_cases
def test_sides_that_may_share_or_do_not_are_gated(toy, lines):
    toy.configure(lines, WRITES)
    toy.merge()
    assert toy.check()["verdict"] == "PASS"


def test_the_change_that_gives_each_side_its_own_database_gives_the_base_one_too(toy, tmp_path):
    setup = 'setup = ["sh", "-c", "echo row >> $DB"]\n'
    toy.configure(f'{setup}env = {{ DB = "{tmp_path}/dev.db" }}')
    toy.merge()
    toy.configure(setup + 'env = { DB = "{scratch}/own.db" }')
    assert "main gets its data as this change says" in str(toy.check()["caveats"])
    assert not (tmp_path / "dev.db").exists()


def test_a_change_cannot_hide_behind_another_login_or_header(toy):
    def tell(queries):
        toy.tell(a={"queries_for": {"ann": queries, "bob": 1}}, routes={"/login?ann": {}, "/login?bob": {}})

    tell(1)
    toy.configure('login = { path = "/login?ann" }')
    toy.merge()
    tell(21)
    toy.configure('login = { path = "/login?bob" }')
    assert failures(toy.check(code=1)) == {"GET /a, as main sends it": ["db_queries"]}
    toy.configure('login = { path = "/login?ann" }\nheaders = { User = "bob" }')
    assert failures(toy.check(code=1)) == {"GET /a, as main sends it": ["db_queries"]}


def test_a_captured_value_is_masked_where_a_redirect_leads(toy, store):
    places = {"/i/QXZPLMAB": {"status": 302, "to": "/join/QXZPLMAB"}, "/join/QXZPLMAB": {}}
    toy.tell(a={"body": '{"code": "QXZPLMAB"}'}, routes=places)
    steps = '{ path = "/a", capture = { code = "code" } }, { path = "/i/{code}", follow = true }'
    toy.configure(f'journeys = [{{ name = "join", steps = [{steps}] }}]', "")
    toy.merge()
    assert (
        toy.check()["verdict"] == "PASS" and "/join/" in log_text(store) and "QXZPLMAB" not in log_text(store)
    )


def test_a_dropped_index_and_a_lost_limit_are_named_on_a_few_rows(quick_desk, project):
    quick_desk.edit('routes = [{ path = "/orders" }]', 'routes = [{ path = "/recent" }]', merged=True)
    quick_desk.spoil("drops_index", "no_limit")
    result, comment = quick_desk.check("--markdown", "pr.md", code=1), (project / "pr.md").read_text()
    assert failures(result) == {"GET /recent": ["db_work", "db_work"]}
    assert "The table orders is now scanned, where an index served: SELECT count" in comment
    assert "A statement reads 3 → 50 rows: SELECT name FROM owners ORDER BY n." in comment
    before, after = result["routes"][0]["reasons"][0]["causes"][0]["plans"]
    assert "using by_time" in before and "Seq Scan on orders" in after and "Seq Scan on orders" in comment


@pytest.mark.parametrize(
    ("statement", "access"),
    [
        ("SELECT * FROM t WHERE a = $1", "search"),
        ("SELECT * FROM t WHERE a = $1 ORDER BY id DESC LIMIT $2", "search"),
        ("SELECT * FROM t WHERE c = $1 ORDER BY id DESC LIMIT $2", "walk"),
        ("SELECT * FROM t WHERE a = $1 OR id = $2", "search"),
        ("SELECT * FROM t WHERE b = $1", "scan"),  # It is the second column of its index.
        ("SELECT id FROM t WHERE c LIKE $1 ORDER BY id", "scan"),
        ("SELECT * FROM t ORDER BY id DESC LIMIT $1", "walk"),
        ("SELECT * FROM t ORDER BY c LIMIT $1", "scan"),
        ("/* a comment */ DELETE FROM t WHERE id > $1", "search"),
        ("WITH gone AS (DELETE FROM t RETURNING *) SELECT count(*) FROM gone", "scan"),
        ("SELECT * FROM t WHERE id = 1; DELETE FROM t", None),
        ("SELECT * FROM t WHERE id = wipe()", None),
        ("TRUNCATE t", None),
    ],
)
def test_explaining_tells_how_a_table_is_read_and_never_writes(server_url, statement, access):
    with psycopg.connect(server_url, autocommit=True) as link:
        link.execute("""DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, a int, b int, c text);
            CREATE INDEX ON t (a, b); INSERT INTO t VALUES (1, 1, 1, ''); ANALYZE t;
            CREATE OR REPLACE FUNCTION wiped() RETURNS int AS 'DELETE FROM t RETURNING 1' LANGUAGE sql;
            CREATE OR REPLACE FUNCTION wipe() RETURNS int AS 'SELECT wiped()' LANGUAGE sql IMMUTABLE""")
        plan = plan_of(link, statement)
        assert (plan and plan.access["t"]) == access and link.execute("TABLE t").rowcount == 1


TABLES = """CREATE TABLE owners (id int PRIMARY KEY, team int); CREATE INDEX ON owners (team);
CREATE TABLE jobs (code int UNIQUE, owner int, facts jsonb, state text, due int);
CREATE INDEX ON jobs USING hash ((facts -> 'by' ->> 'name')); CREATE INDEX ON jobs (due) WHERE state = 'open';
INSERT INTO owners VALUES (1, 1); INSERT INTO jobs SELECT n, 1, '{}', 'open', n FROM generate_series(1, 100) n"""
SERVED_BY_INDEXES = [
    "SELECT * FROM jobs JOIN owners ON owner = id WHERE code = 5 LIMIT 21",  # On its one row, a scan is as cheap.
    "SELECT state FROM jobs\nWHERE facts -> 'by' ->> 'name' = 'hunter2'",
    "SELECT code FROM jobs WHERE state = 'open' AND due = 3",
]


def test_an_index_is_seen_to_serve_a_table_of_one_row_an_expression_and_some_of_the_rows(
    server_url, tmp_path
):
    with (
        own_database(None, tmp_path) as database,
        psycopg.connect(database.environment["DATABASE_URL"], autocommit=True) as app,
    ):
        app.execute(TABLES)
        database.settle()
        with database.statements() as since_last:
            time.sleep(0.2)  # As the gate does, while the server rereads its settings.
            for statement in SERVED_BY_INDEXES:
                app.execute(statement)
            ran = since_last()
    assert len(ran) == 3 and {access for own in ran for access in own.plan.access.values()} == {"search"}
    assert "hunter2" not in str(ran)
