"""What a change costs a running server: CPU time, memory, its start, waiting, and its database's work."""

import json
import re
import shutil
import sys

import pytest

from spanbench_collector.drivers.gate.meters import memory, profiles
from support import shop
from support.product import ROOT, accept_as_printed, log_text, rows, spanbench
from support.shop import commit, git
from support.toy import failures

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems count CPU time in ticks")

# So that a busy machine fails no route by the clock, or by a load.
PATIENT = "noise_floor_ms = 5000\nttfb_ms = 60000\ntotal_ms = 60000\nthroughput_ratio = 99\n"


def branch(project, settings):
    (project / "spanbench.toml").write_text(f"[service]\n{settings}")
    git("init", "--quiet", "--initial-branch", "main")
    commit(project)
    git("checkout", "--quiet", "-b", "change")


def check(project, code):
    done = spanbench("check", "--base", "main", "--json", "--markdown", project.parent / "pr.md", code=code)
    return json.loads(done.stdout), (project.parent / "pr.md").read_text().replace("\\", "")


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(profiles, "_SECONDS", 1)
    monkeypatch.setattr(memory, "_ENOUGH", 40 * memory.MB)


@pytest.fixture
def costly(project, tmp_path, monkeypatch):
    """Gates what the change is told to cost."""
    monkeypatch.setenv("COSTLY_STARTS", str(tmp_path / "starts"))
    shutil.copy(ROOT / "tests" / "service" / "costly.py", project)

    def gate(routes, told, code, settings=PATIENT, **both):
        (project / "costly.json").write_text(json.dumps(both))
        start = json.dumps([sys.executable, "costly.py"])
        listed = (
            "" if "journeys" in routes else ", ".join(f'{{ path = "{path}" }}' for path in routes.split())
        )
        routes = f"routes = [{listed}]" if listed else routes
        branch(project, f'start = {start}\nlogin = {{ path = "/login" }}\n{settings}{routes}\n')
        (project / "costly.json").write_text(json.dumps(both | told))
        return check(project, code)

    return gate


def cpu_of(case):
    return next(change for change in case["metrics"] if change["metric"] == "cpu")


@pytest.mark.long
def test_more_cpu_fails_with_its_function_and_is_drawn(costly, project, store, monkeypatch):
    monkeypatch.setattr(profiles, "_SECONDS", 3.5)  # A busy machine gives too few stacks in less.
    result, comment = costly("/work /child", {"extra_ms": 1.5, "laps": 6000}, 1)
    assert failures(result) == {"GET /work": ["cpu"], "GET /child": ["cpu"]}
    (work,) = [case for case in result["routes"] if case["name"] == "GET /work"]
    cpu, (low, high) = cpu_of(work), cpu_of(work)["interval_pct"]
    assert 1.1 < cpu["current"] - cpu["baseline"] < 1.9 and 0 < low < cpu["delta_pct"] < high
    line = (project / "costly.py").read_text().splitlines().index("def extra(ms):") + 1
    assert re.search(rf"more CPU time \(.*\): extra \(costly.py:{line}\) grew from 0 to ", comment)
    assert "The smallest rise in CPU time that it could have seen is" in comment
    assert rows("SELECT max(value) AS starts FROM samples WHERE metric = 'start_number'")[0]["starts"] >= 2
    assert (
        len(rows("SELECT DISTINCT side FROM breakdowns WHERE kind = 'functions' AND key LIKE '%usual%'")) == 2
    )
    spanbench("analyze", "summarize", "--html")
    assert re.search(r'<span class="new" [^>]*>extra</span>', (store.reports / "summary.html").read_text())
    assert "verified" in spanbench("analyze", "verify", *store.brain.rglob("*-check.md")).stdout


@pytest.mark.thorough
def test_what_only_one_process_or_an_idle_server_uses_is_no_regression(costly):
    result, _ = costly("/work", {"extra_ms": 1.5, "only_at_first": True, "polls": True}, 0)
    samples = rows(
        "SELECT side, list(value ORDER BY seq) AS ms FROM samples WHERE metric = 'cpu_ms' GROUP BY 1 ORDER BY 1"
    )
    assert samples[1]["ms"][0] > samples[0]["ms"][0] + 0.5 and not failures(result)


@pytest.mark.thorough
def test_what_a_new_route_writes_on_one_side_confirms_nothing(costly, project):
    costly("/work", {}, 0, PATIENT + "samples = 1\n")
    file = project / "spanbench.toml"
    file.write_text(
        file.read_text().replace("samples = 1\n", "").replace("}]", '}, { path = "/note", method = "POST" }]')
    )
    for starts in project.parent.glob("starts*"):
        starts.unlink()
    (project / "costly.json").write_text('{"extra_ms": 1.5, "only_at_first": true, "notes": true}')
    result, _ = check(project, 0)
    assert [cpu_of(case)["verdict"] for case in result["routes"] if case["is_compared"]] == ["PASS"]


@pytest.mark.thorough
def test_a_server_that_starts_only_once_is_judged_by_its_first_processes(costly):
    result, comment = costly("/work", {"extra_ms": 3}, 1, starts_once=True)
    assert failures(result) == {"GET /work": ["cpu"]} and "could not be tried on fresh processes" in comment


@pytest.mark.long
def test_a_leak_is_told_from_a_cache_and_laid_to_its_step(costly):
    routes = """routes = [{ path = "/cache" }]
        journeys = [{ name = "j", steps = [{ path = "/" }, { path = "/leak", method = "POST" }] }]"""
    told = {"leak_bytes": 500_000, "entry_bytes": 200_000}
    result, comment = costly(routes, told, 1, PATIENT + "cpu_ratio = 99\nmemory_ratio = 99\n")
    assert failures(result) == {"j: POST /leak": ["memory"]}
    assert 450_000 < result["routes"][0]["reasons"][0]["current"] < 560_000
    assert "bytes with each request" in comment and 'allow = ["memory grows with each request"]' in comment


def test_a_slow_start_and_more_memory_fail_the_server_until_they_are_accepted(costly, project):
    result, comment = costly("/", {"start_s": 3.5, "table_mb": 80}, 1, PATIENT + "samples = 3\n")
    assert result["server"]["regressed"] == ["memory", "startup"] and not failures(result)
    assert "The server got worse." in comment and "mostly from the start" in comment
    assert "the server (memory, startup)" in spanbench("history").stdout
    assert rows("SELECT verdict FROM verdicts WHERE name = 'the server'") == [{"verdict": "REGRESSION"}]
    (project / "costly.json").write_text('{"table_mb": 80}')
    accept_as_printed(project, comment)
    assert [change["metric"] for change in check(project, 0)[0]["server"]["accepted"]] == ["memory"]


def test_a_new_lock_fails_a_route_that_has_no_concurrency(costly):
    result, comment = costly(
        "/wait", {"lock": True}, 1, "noise_floor_ms = 5000\ncpu_ratio = 99\n", bank_s=0.04
    )
    assert failures(result) == {"GET /wait": ["throughput"]} and "Throughput with 4 users" in comment


@pytest.mark.thorough
def test_a_slower_reply_names_the_function_that_waits(costly):
    settings = "cpu_ratio = 99\nthroughput_ratio = 99\ntail_ratio = 99\nsamples = 20\n"
    _, comment = costly("/wait", {"bank_s": 0.06}, 1, settings)
    assert re.search(r"slower \(.*\): ask_the_bank \(costly.py:\d+\) grew from", comment)


def test_work_outside_the_started_processes_is_not_called_free(project, tmp_path, monkeypatch):
    monkeypatch.setenv("COSTLY_STARTS", str(tmp_path / "starts"))
    shutil.copy(ROOT / "tests" / "service" / "costly.py", project)
    (project / "costly.json").write_text("{}")
    settings = f'login = {{ path = "/login" }}\nsamples = 3\n{PATIENT}routes = [{{ path = "/" }}]\n'
    branch(project, f'start = ["sh", "-c", "{sys.executable} costly.py"]\n{settings}')
    detached = f'start = ["sh", "-c", "({sys.executable} costly.py &); sleep 99"]'
    (project / "spanbench.toml").write_text(f"[service]\n{detached}\n{settings}")
    result, comment = check(project, 2)
    assert result["server"]["losses"] == ["memory is no longer measured"] and "were not measured" in comment


NODE_MODULES = ROOT / "tests" / "node" / "node_modules"


@pytest.mark.long
@pytest.mark.skipif(not NODE_MODULES.is_dir(), reason="`make test` installs Express, given npm")
def test_node_names_its_function_and_shows_a_leak_among_its_garbage(project, monkeypatch):
    monkeypatch.setenv("NODE_PATH", str(NODE_MODULES))
    monkeypatch.setenv("XDG_CACHE_HOME", str(ROOT / ".attach_cache"))
    source = (ROOT / "tests" / "service" / "catalog" / "app.cjs").read_text().replace("2500", "500")
    (project / "app.cjs").write_text(source)
    branch(
        project, f'start = ["node", "app.cjs"]\n{PATIENT}memory_ratio = 99\nroutes = [{{ path = "/items" }}]'
    )
    (project / "app.cjs").write_text(
        source.replace("EXTRA = 0", "EXTRA = 3000, kept = []").replace(
            "price(found);", "kept.push(Array(25000).fill(1)) && price(found);"
        )
    )
    result, _ = check(project, 1)
    assert failures(result) == {"GET /items": ["cpu", "memory"]}
    assert 180_000 < result["routes"][0]["reasons"][1]["current"] < 220_000
    assert (
        cpu_of(result["routes"][0])["causes"][0].items() >= {"key": "audit", "caller": "app.cjs:20"}.items()
    )


NOTES = """import os, sqlite3, flask
app, db = flask.Flask(__name__), sqlite3.connect(":memory:", check_same_thread=False)
db.row_factory = sqlite3.Row
db.executescript("CREATE TABLE notes (id INTEGER PRIMARY KEY, owner); CREATE INDEX by_owner ON notes (owner)")
db.executemany("INSERT INTO notes (owner) VALUES (?)", [[n] for n in range(60)])
@app.get("/mine")
def mine(): return [row["id"] for row in db.execute("SELECT id FROM notes WHERE owner = 'hunter2' OR owner = 1")]
@app.get("/newest")
def newest(): return [row["id"] for row in db.execute("SELECT * FROM notes ORDER BY id DESC LIMIT 5").fetchall()[:5]]
@app.post("/add")
def add(): return {"new": db.execute("INSERT INTO notes (owner) VALUES (99)").lastrowid - next(ids)}
ids = iter(range(61, 999))
app.run(port=int(os.environ["PORT"]))
"""


@pytest.mark.skipif(not shop.PYTHON_FOLDER.exists(), reason="`make test` installs Flask")
def test_sqlite_names_a_dropped_index_and_a_lost_limit_and_runs_no_write_twice(project, store, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(ROOT / ".attach_cache"))
    (project / "app.py").write_text(NOTES)
    routes = (
        """{ path = "/mine" }, { path = "/newest" }, { path = "/add", method = "POST", expect = '"new":0' }"""
    )
    branch(
        project,
        f'start = ["{shop.PYTHON_FOLDER}/python", "app.py"]\nsamples = 3\n{PATIENT}routes = [{routes}]',
    )
    worse = NOTES.replace("; CREATE INDEX by_owner ON notes (owner)", "").replace(" LIMIT 5", "")
    (project / "app.py").write_text(worse)
    result, comment = check(project, 1)
    assert failures(result) == {"GET /mine": ["db_work"], "GET /newest": ["db_work"]}
    assert (
        "A statement reads 5 → 60 rows: SELECT * FROM notes ORDER BY id DESC, called at app.py:9" in comment
    )
    assert re.search(
        r"Before:\s+SEARCH notes USING COVERING INDEX by_owner .*\s+After:\s+SCAN notes", comment
    )
    assert 'allow = ["table notes is scanned"]' in comment and "hunter2" not in comment + log_text(store)
