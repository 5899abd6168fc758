"""A whole service, gated by one command."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import shop
from support.gate import Page, front_matter, site
from support.product import ROOT, SPANBENCH, log_text, rows, spanbench, summary
from support.shop import commit, git
from support.toy import failures, toy

__all__ = ["site", "toy"]


def files_of(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@pytest.mark.long
@pytest.mark.usefixtures("quick_start")
@pytest.mark.skipif(not shop.PYTHON_FOLDER.exists(), reason="`make test` installs the example's packages")
@pytest.mark.thorough
def test_five_bad_changes_to_the_example_fail_on_their_own_routes_and_say_why(project, store, monkeypatch):
    monkeypatch.setenv("PATH", shop.make_shop(project))
    monkeypatch.setenv("XDG_CACHE_HOME", str(ROOT / ".attach_cache"))
    for name in shop.PULL_REQUESTS:
        shop.apply(project, name)
    done = spanbench("check", "--base", "main", "--json", "--markdown", "pr.md", code=1)
    result, comment = json.loads(done.stdout), (project / "pr.md").read_text()
    # An N+1 query may take CPU time too, and slow replies lower the throughput.
    assert {name: metrics[:1] for name, metrics in failures(result).items()} == {
        "GET /orders": ["db_queries"],
        "GET /report": ["db_queries"],
        "GET /stock": ["throughput"],
        "GET /search?q=1": ["tail"],
    }
    assert [reason["metric"] for reason in result["assets"]["reasons"]] == ["assets"]
    assert "1 → 26 queries a request: 25 × SELECT name FROM customers WHERE id = ? AND name" in comment
    assert "/assets/chart-\\*.js is new" in comment and "hunter2" not in comment + log_text(store)


def test_one_check_gives_every_report_and_leaves_the_checkout_alone(toy, project, store, tmp_path):
    toy.configure(f"build = [{json.dumps(sys.executable)}, \"-c\", \"open('built', 'w')\"]")
    toy.merge()
    toy.tell(a={"size": 1300}, b={"queries": 26})
    git("add", "toy.json")
    before, status = files_of(project), git("status", "--porcelain")
    result = toy.check("--markdown", tmp_path / "pr.md", "--junit", tmp_path / "gate.xml", code=1)
    assert {p: own for p, own in files_of(project).items() if ".git" not in p.parts}.items() <= before.items()
    assert git("status", "--porcelain") == status and git("branch", "--show-current") == "change"

    assert list(failures(result).items()) == [("GET /b", ["db_queries"]), ("GET /a", ["size"])]
    assert result["routes"][0]["reasons"][0].items() >= {"baseline": 1, "current": 26}.items()
    assert "- GET /b: 1 → 26 queries a request: 26 × SELECT ? (1 before)." in (tmp_path / "pr.md").read_text()
    cases = ElementTree.parse(tmp_path / "gate.xml").findall(".//testcase")
    assert [case.get("name") for case in cases] == [
        "GET /b",
        "GET /a",
        "the server",
    ] and "26 queries" in cases[0][0].text
    main, (file,) = git("rev-parse", "main"), store.brain.rglob("*.md")
    assert rows("SELECT DISTINCT purpose, revision FROM measurements ORDER BY 1") == [
        {"purpose": "against", "revision": main},
        {"purpose": "check", "revision": f"{main}+dirty"},
    ]
    assert (
        front_matter(file).items()
        >= {"type": "check", "verdict": "REGRESSION", "current_size_bytes": 1000}.items()
    )
    assert "verified" in spanbench("analyze", "verify", file).stdout
    lines = (file.parents[1] / "conductor.log").read_text().splitlines()
    assert lines[0].endswith(
        "[BENCHMARK-REGRESSION] task_id=default metric=db_queries delta=2500.0% route=GET%20/b"
    )
    assert spanbench("history").stdout == (
        f"{file.name} — REGRESSION  GET /b (db_queries), GET /a (size) at {main[:10]}+dirty\n"
    )
    assert " — REGRESSION  GET /a (size) at" in spanbench("history", "--name", "GET /a").stdout
    (file.parents[1] / "conductor.log").write_text("09:00 [P4.4-EVAL-FAIL]\n")
    assert "eval" in spanbench("check", "--base", "main", code=2).stderr


def test_each_side_logs_in_and_a_server_without_spans_is_gated_all_the_same(toy, store, monkeypatch):
    monkeypatch.setenv("CI_PASSWORD", "hunter2")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    toy.tell(a={"private": True}, routes={"/login": {}}, exports=False)
    toy.configure('login = { path = "/login", json = { password = "${CI_PASSWORD}" } }')
    toy.merge()
    toy.tell(a={"private": True, "size": 2000}, routes={"/login": {}}, exports=False)
    result = toy.check(code=1)
    assert failures(result) == {"GET /a": ["size"]} and result["routes"][0]["current"]["db_queries"] is None
    toy.tell(routes={"/login": {"status": 403, "body": "bad: hunter2"}})
    done = spanbench("check", "--base", "main", code=2)
    assert "login to the working tree failed: status 403" in done.stdout and "bad: REDACTED" in done.stderr
    assert "hunter2" not in log_text(store)


@pytest.mark.parametrize(
    ("before", "now", "words"),
    [
        (
            {"exports": False},
            {"exports": False},
            ["sent no OpenTelemetry spans", "Both sides are the same code"],
        ),
        ({"exports": False}, {}, ["once the base sends spans too"]),
        ({"a": {"queries": 0}, "b": {"queries": 0}},) * 2 + (["spans hold no query"],),
    ],
    ids=["no spans", "new spans", "no queries"],
)
@pytest.mark.thorough_cases
def test_a_pass_says_when_queries_were_not_counted(toy, before, now, words):
    toy.tell(**before)
    toy.merge()
    toy.tell(**now)
    shown = spanbench("check", "--base", "main").stdout
    assert [text for text in words if text in shown] == words and ("same code" in shown) == (before == now)


@pytest.mark.thorough
def test_a_route_that_only_one_side_lists_is_a_note_and_one_that_broke_is_not(toy):
    toy.tell(routes={"/new": {}})
    toy.configure("size_ratio = 9", '{ path = "/a" }, { path = "new" }')
    result = toy.check()
    assert "It is new (the base answers 404)" in " ".join(result["routes"][1]["caveats"])
    assert result["caveats"] == [
        "GET /b will no longer be gated once this is merged: only main has it.",
        "This change loosens size_ratio, which holds only once it is merged.",
    ]
    toy.tell(a={"status": 404}, b={"body": "Oops" * 250})
    toy.configure("", '{ path = "/a" }, { path = "/b", expect = "xx" }')
    assert failures(toy.check(code=1)) == {"GET /a": ["errors"], "GET /b": ["errors"]}
    toy.configure("", '{ path = "/new" }')
    toy.merge()
    toy.tell(routes={"/new": {}})
    assert toy.check(code=2)["problem"] == "no route could be compared"


@pytest.mark.parametrize(
    ("told", "settings", "words", "output"),
    [
        (
            {"dies": "no module\n```\nverdict: PASS\ntoken=hunter2"},
            "",
            "exit code 1 before it was ready",
            "no module",
        ),
        ({"b": {"crash": True}}, "", "exit code 9 while GET /b was measured", "out of memory"),
        ({"port": 0}, "start_timeout_s = 1", "must listen on the port in PORT", None),
        (
            {},
            'build = ["sh", "-c", "sleep 60 & echo $! >> $TOY_PIDS; echo broken; exit 3"]',
            "exit code 3",
            "broken",
        ),
        ({}, 'build = ["no-such-program"]', 'cannot start "no-such-program"', None),
        ({}, 'assets = "dist"', '"dist" of the working tree holds no files', None),
    ],
)
@pytest.mark.thorough_cases
def test_what_cannot_start_is_an_error_that_shows_its_output(toy, store, told, settings, words, output):
    toy.tell(**told)
    toy.configure(settings)
    result = toy.check("--junit", "gate.xml", code=2)
    assert (
        result["verdict"] == "ERROR"
        and words in result["problem"]
        and "the working tree" in result["problem"]
    )
    text = Path(result["file"]).read_text()
    assert (output or words.strip('"').partition(" ")[0]) in text and "hunter2" not in text + log_text(store)
    assert re.findall("^verdict: .*", text, re.M) == ["verdict: ERROR"]
    assert (output or words) in ElementTree.parse("gate.xml").find(".//error").text


def test_a_check_that_broke_off_is_the_summarys_answer(toy):
    toy.check()
    toy.tell(dies="no module")
    toy.check(code=2)
    said = spanbench("analyze", "summarize").stdout
    assert said.startswith("The newest check of service could not be judged") and "Nothing got" not in said
    assert [check["verdict"] for check in summary()["checks"]] == ["ERROR"]


DIES_OF_ITS_SETTINGS = """
import os, pydantic
given = dict(line.strip().split("=", 1) for line in open("conf/.env"))
print(given, os.environ["REGION"], os.environ["VENDOR"], flush=True)
pydantic.create_model("Settings", port=int)(**given)
"""


def test_no_value_of_dotenv_or_env_leaves_a_server_that_dies(toy, project, store, monkeypatch):
    monkeypatch.setenv("CI_VENDOR", "lilac-otter")
    (project / "conf").mkdir()
    (project / ".gitignore").write_text(".env\n")
    (project / "conf" / ".env").write_text(
        "MAIL=quartz-badger-wombat-umbrella-kestrel\nWORKERS=12000\nBILLING=velvet-anchor-marmot-tundra-fjord\n"
    )
    toy.configure('env = { REGION = "saffron-heron", VENDOR = "${CI_VENDOR}" }')
    toy.merge()
    (project / "toy.py").write_text(DIES_OF_ITS_SETTINGS)
    done = spanbench("check", "--base", "main", "--markdown", "pr.md", "--junit", "gate.xml", code=2)
    files = [project / "pr.md", project / "gate.xml", *store.brain.rglob("*.md")]
    for text in (done.stdout + done.stderr, log_text(store), *(path.read_text() for path in files)):
        assert "Field required" in text and "12000" in text
        assert not re.search("quartz|kestrel|velvet|fjord|saffron|lilac", text)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.thorough_cases
def test_nothing_is_left_after_an_interrupt(toy, number):
    toy.tell(a={"wait_s": 20})
    gate = subprocess.Popen([*SPANBENCH, "check", "--base", "main"], stderr=subprocess.PIPE)
    while gate.poll() is None and not (toy.pids.exists() and len(toy.pids.read_text().split()) == 2):
        time.sleep(0.02)
    gate.send_signal(number)
    assert (gate.communicate()[1], gate.returncode) == (b"", 128 + number)
    toy.assert_nothing_is_left()


def test_an_accepted_regression_shows_its_reason_and_mutes_no_later_one(toy, project):
    toy.tell(a={"queries": 26})
    offered = spanbench("check", "--base", "main", code=1).stdout
    entry = re.search(r'\[\[check.accept]].*?reason = ""', offered, re.S)[0].replace(
        '""', '"Each needs its owner."'
    )
    toy.configure(entry)
    assert (
        "26 × SELECT ? (1 before). Accepted: Each needs its owner."
        in spanbench("check", "--base", "main").stdout
    )
    toy.tell()  # It is mended later, and the entry stays behind.
    toy.merge()
    toy.tell(a={"queries": 26})
    assert failures(toy.check(code=1)) == {"GET /a": ["db_queries"]}


@pytest.mark.thorough
def test_stored_baselines_work_from_the_log_and_from_their_file_alone(toy, project, store):
    (project / "dist").mkdir()
    (project / "dist" / "app.js").write_text("let a")
    toy.configure('assets = "dist"')
    assert "no baseline" in spanbench("check", code=2).stderr and not toy.pids.exists()
    toy.tell(b={"status": 422, "body": "name is missing"})
    said = spanbench("baseline", code=2).stderr
    assert "GET /b: status 422" in said and "name is missing" in said
    toy.tell()
    file = json.loads(spanbench("baseline", "--json", "--label", "v1").stdout)["file"]
    assert "verified" in spanbench("analyze", "verify", file).stdout
    toy.tell(a={"queries": 5})
    (project / "dist" / "lazy.js").write_text("let b")
    for _ in ("from the log", "from the file"):
        result = json.loads(spanbench("check", "--json", code=1).stdout)
        assert failures(result) == {"GET /a": ["db_queries"]} and result["assets"]["regressed"] == ["assets"]
        assert result["routes"][0]["baseline"]["revision"] == "v1"
        shutil.rmtree(store.log)


def test_a_server_that_is_already_up_is_loaded_by_its_users(site, project):
    site.pages["/"] = Page(delay_s=0.02)
    (project / "spanbench.toml").write_text(
        f'[service]\nurl = "localhost:{site.server_port}"\nsamples = 3\nroutes = [{{ path = "/", concurrency = 4 }}]'
    )
    (route,) = json.loads(spanbench("baseline", "--json", "-H", "X-Key: k").stdout)["routes"]
    assert 0 < route["throughput_rps"] <= 4 / 0.02 and route["error_count"] == 0
    assert {seen.headers["X-Key"] for seen in site.seen} == {"k"} and len(site.seen) > route[
        "reply_count"
    ] > 100


@pytest.mark.thorough
def test_compare_periods_and_trends_cover_a_service(toy, store):
    toy.tell(a={"queries": 26})
    commit(toy.folder)
    toy.check(code=1)
    done = spanbench("analyze", "compare", "main", "HEAD", "--junit", "gate.xml", code=1)
    assert "GET /a: 1 → 26 queries a request" in done.stdout
    assert "26 queries" in ElementTree.parse("gate.xml").find(".//failure").text
    assert "Verdict: IMPROVEMENT" in spanbench("analyze", "compare", "HEAD", "main").stdout
    for report in store.brain.rglob("*-compare.*"):
        assert "verified" in spanbench("analyze", "verify", report).stdout
    assert [(e["name"], e["db_queries"]) for e in summary()["http"]] == [
        ("GET /a", 26),
        ("GET /b", 1),
        ("the server", None),
    ]
    spanbench("analyze", "summarize", "--html")
    assert "queries" in spanbench("analyze", "trends").stdout


def test_each_side_runs_its_own_code_with_what_git_ignores(toy, project, monkeypatch):
    """The server is a package that is installed from the user's checkout, and needs an ignored file."""
    (project / "src").mkdir()
    for name in ("toy.py", "toy.json"):
        (project / name).rename(project / "src" / name)
    (project / ".gitignore").write_text("node_modules/\nseed.db\n__pycache__/\n")
    (project / "node_modules").mkdir()
    (project / "node_modules" / "left-pad").touch()
    (project / "seed.db").touch()
    monkeypatch.setenv("PYTHONPATH", str(project / "src"))
    toy.configure('copy = ["seed.db"]\nbuild = ["rm", "seed.db", "node_modules/left-pad"]')
    (project / "spanbench.toml").write_text(
        (project / "spanbench.toml").read_text().replace('"toy.py"', '"-m", "toy"')
    )
    toy.merge()
    (project / "src" / "toy.json").write_text(json.dumps({"routes": {"/a": {"size": 5000}, "/b": {}}}))
    assert failures(toy.check(code=1)) == {"GET /a": ["size"]}
    assert (project / "seed.db").exists() and (project / "node_modules" / "left-pad").exists()


@pytest.mark.thorough
def test_the_manuals_bisect_recipe_finds_the_commit_past_one_that_cannot_start(toy, project, monkeypatch):
    git("tag", "v1.4")
    commits = []
    for told in ({"dies": "typo"}, {}, {"a": {"queries": 26}}):
        toy.tell(**told)
        commits.append(commit(project))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    recipe = re.search(
        r"```sh\n(cp .*?git bisect run.*?)```", (ROOT / "docs" / "check.md").read_text(), re.S
    )[1]
    said = subprocess.run(["sh", "-ec", recipe], capture_output=True, text=True)
    assert f"{commits[2]} is the first bad commit" in said.stdout, said
    git("checkout", "--quiet", commits[0])
    spanbench("check", "--base", "v1.4", "--bisect", code=125)
    spanbench("check", "--base", "nowhere", "--bisect", code=125)


@pytest.mark.parametrize(
    ("old", "new", "options", "words"),
    [
        ("", "", ["--base", "mian"], 'git knows no commit "mian"'),
        ("", "", ["--base", "main", "localhost:1"], "takes no URL"),
        ("", "", ["-d", "a=1"], "--data is for one page"),
        ("start = [", "begin = [", [], 'unknown setting "service.begin"'),
        ("start = [", "# [", [], "give [service] either start"),
        ("samples", 'build = "npm run build"\nsamples', [], "list of words"),
        ('"/b"', '"/a"', [], '"GET /a" is taken twice'),
        ('"/b"', '"http://localhost/b"', [], "the part after the host"),
        (
            '"/b"',
            '"/b", headers = { Key = "${UNSET_KEY}" }',
            [],
            "/b: the environment has no variable UNSET_KEY",
        ),
        ('"/b"', '"/b", concurency = 8', [], 'Did you mean "concurrency"'),
        (
            "samples",
            'accept = [{ route = "/a", reason = "x", up_to = { size = 1 } }]\nsamples',
            [],
            "one of: GET /a",
        ),
        (
            "samples",
            'accept = [{ route = "GET /a", reason = "", up_to = { size = 1 } }]\nsamples',
            [],
            "reason",
        ),
        (
            "samples",
            'accept = [{ route = "GET /a", reason = "x", up_to = { size = "any" } }]\nsamples',
            [],
            '"2x"',
        ),
    ],
)
def test_bad_input_starts_and_writes_nothing(toy, project, store, old, new, options, words):
    settings = project / "spanbench.toml"
    settings.write_text(settings.read_text().replace(old, new))
    assert words in spanbench("check", *options, code=2).stderr
    assert not toy.pids.exists() and not store.root.exists()


def test_the_change_that_adds_the_gate_lends_its_new_seed_script_to_the_base(toy, project):
    settings = project / "spanbench.toml"
    text = settings.read_text()
    settings.unlink()
    toy.merge()
    (project / "seed.sh").write_text("true")
    settings.write_text(text.replace("[service]", '[service]\nsetup = ["sh", "-c", "sh ./seed.sh"]'))
    assert toy.check()["verdict"] == "PASS"
