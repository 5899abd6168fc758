"""Bad changes that also weaken their own gate, and the one way through."""

import json
import re
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest

from spanbench_analyzer.findings.gate.checks import load_report
from spanbench_analyzer.render.formats.markdown import to_comment, to_markdown
from spanbench_analyzer.render.gate.report import gate_blocks
from support.gate import HttpLog
from support.index import SCENARIO, copy_server, patch
from support.product import pick, rows, spanbench, summary
from support.toy import failures, toy

__all__ = ["toy"]

QUIET = "[compare]\nnoise_floor_ms = 60000\n"  # The machine may be busy.
SCENARIOS = '[check]\nscenarios = ["scenarios"]\n'


def checked(*options, code):
    """The JSON, and the entries that the comment offers, with a reason."""
    done = spanbench("check", "--base", "main", "--json", "--markdown", "../pr.md", *options, code=code)
    entries = re.findall(r' \[\[check.accept]].*?reason = ""', Path("../pr.md").read_text(), re.S)
    return json.loads(done.stdout), "\n".join(map(textwrap.dedent, entries)).replace('""', '"It is meant."')


def accept(entries):
    with open("spanbench.toml", "a") as settings:
        settings.write(f"\n{entries}\n")


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def test_a_slower_route_fails_whatever_ratios_and_ceilings_the_change_gives_it(toy):
    toy.tell(a={"wait_s": 0.025}, exports=False)
    toy.configure(routes='{ path = "/a", noise_floor_ms = 60, total_ms = 150 }')
    toy.merge()
    toy.tell(a={"wait_s": 0.177}, exports=False)
    toy.configure(routes='{ path = "/a", ttfb_ratio = 99, total_ratio = 99, noise_floor_ms = 999 }')
    result, entries = checked(code=1)
    assert failures(result) == {"GET /a": ["ttfb", "total"]} and "# Raise the setting total_ms" in entries
    accept(re.sub(r'"[\d.]+x"', '"50x"', entries))
    assert checked(code=0)[0]["routes"][0]["accepted"]


@pytest.mark.parametrize(
    ("told", "routes", "failed"),
    [
        ({"b": {"size": 5000}}, '{ path = "/a" }', {"GET /b": ["size"]}),
        ({"b": {"size": 5000}}, '{ path = "/a", name = "GET /b" }', {"GET /b, as main sends it": ["size"]}),
        ({"b": {"body": "y" * 1000}}, '{ path = "/b" }', {"GET /b": ["errors"]}),
        ({"b": {"status": 404}}, '{ path = "/a" }', {"GET /b": ["errors"]}),
        ({"b": {"status": 500}}, '{ path = "/b", expect = "xx", status = 500 }', {"GET /b": ["errors"]}),
    ],
    ids=["a dropped route", "another request", "a dropped expect", "a route that has gone", "a new status"],
)
@pytest.mark.thorough_cases
def test_what_the_change_drops_from_the_settings_still_holds_until_it_is_accepted(toy, told, routes, failed):
    toy.tell(exports=False)
    toy.configure(routes='{ path = "/b", expect = "xx", status = 200 }')
    toy.merge()
    toy.tell(**told, exports=False)
    toy.configure(routes=routes)
    result, entries = checked(code=1)
    assert failures(result) == failed and entries.count("[[check.accept]]") == 1
    accept(entries)
    assert checked(code=0)[0]["verdict"] == "PASS"


def test_a_status_or_expect_of_the_changes_own_vouches_for_no_other_reply(toy):
    toy.tell(a={"status": 204, "size": 0}, b={"body": "x"}, exports=True)
    toy.configure(routes='{ path = "/a", status = 204 }, { path = "/b", expect = "x" }')
    result, entries = checked(code=2)
    assert [route["losses"] for route in result["routes"]] == [["reply has changed"]] * 2
    accept(entries)
    checked(code=0)


def test_dropping_the_whole_service_or_its_settings_fails(toy):
    Path("spanbench.toml").write_text("")
    assert [route["losses"] for route in checked(code=2)[0]["routes"]] == [
        ["route GET /a is gone"],
        ["route GET /b is gone"],
    ]
    Path("spanbench.toml").unlink()
    assert checked(code=2)[0]["verdict"] == "ERROR"


@pytest.mark.parametrize(
    ("now", "kept", "code", "offered"),
    [
        ("", "dist", 1, "up_to"),
        ('assets = "decoy"', "dist", 1, "up_to"),
        ('assets = "decoy"', "moved", 2, "are gone"),
    ],
)
@pytest.mark.thorough_cases
def test_assets_are_weighed_where_the_base_has_them(toy, project, now, kept, code, offered):
    for folder in ("dist", "decoy"):
        (project / folder).mkdir()
        (project / folder / "app.js").write_text("let a")
    toy.configure('assets = "dist"', "")
    toy.merge()
    (project / "dist" / "chart.js").write_text("let chart")
    (project / "dist").rename(project / kept)
    toy.configure(now, '{ path = "/a" }')
    _, entries = checked(code=code)
    assert offered in entries
    accept(entries)
    checked(code=0)


@pytest.mark.parametrize("told", [{"a": {"queries": 26}, "exports": False}, {"a": {"queries": 0}}])
@pytest.mark.thorough_cases
def test_switching_tracing_off_is_an_error(toy, told):
    toy.tell(**told)
    result, entries = checked(code=2)
    assert result["routes"][0]["losses"] == ["db_queries is no longer measured"]
    accept(entries)
    checked(code=0)


def test_a_redirect_on_both_sides_is_an_error_unless_the_route_sets_its_status(toy):
    toy.tell(a={"status": 302}, b={"status": 302}, routes={"/login": {}}, exports=False)
    toy.configure(routes='{ path = "/a" }, { path = "/b", follow = true }, { path = "/login" }')
    toy.merge()
    problems = [route["problem"] for route in checked(code=2)[0]["routes"]]
    assert problems[:2] == [
        f"{why}, and the base fails too" for why in ("status 302", "a redirect to the login page, /login")
    ]
    toy.configure(routes='{ path = "/a", status = 302 }, { path = "/b", follow = true, expect = "x" }')
    checked(code=0)


@pytest.mark.thorough
def test_a_rare_new_failure_is_pursued_until_it_is_clear(toy):
    toy.tell(exports=False)
    toy.configure(routes='{ path = "/a" }')
    edit("spanbench.toml", "samples = 3\n", "budget_s = 250\n")  # The machine may be busy.
    toy.merge()
    toy.tell(a={"fails_every": 80}, exports=False)
    edit("spanbench.toml", "[service]\n", "[service]\nmax_samples = 10\n")
    (route,) = checked(code=1)[0]["routes"]
    assert route["regressed"] == ["errors"] and route["current"]["reply_count"] > 400


@pytest.fixture
def index(toy, project):
    """The toy's repository with an MCP server in the service's place."""
    copy_server(project, on_sdk=False)
    (project / "scenarios").mkdir()
    (project / "scenarios" / "callers.toml").write_text(SCENARIO)
    Path("spanbench.toml").write_text(SCENARIOS + QUIET)
    toy.merge()
    return project


PLAN, SOURCE_CALL = "scenarios/callers.toml", '  { tool = "source", arguments = { name = "charge" } },\n'
LARGER = (" * 30", " * 90")


@pytest.mark.parametrize(
    ("patched", "edits", "metric"),
    [
        (LARGER, [("spanbench.toml", "[compare]", "[compare]\ntoken_increase_pct = 900")], "token_proxy"),
        (LARGER, [(PLAN, SOURCE_CALL, "")], "token_proxy"),
        (LARGER, [("spanbench.toml", SCENARIOS, "")], "token_proxy"),
        (LARGER, [("spanbench.toml", "[check]", 'setup_tools = ["source"]\n[check]')], "token_proxy"),
        (("range(20)", "range(3)"), [(PLAN, ', expect = ["src/user_3.py"]', "")], "missed_expect"),
        (("def source", "def body"), [(PLAN, '"source"', '"body"')], "tools"),
    ],
    ids=["a threshold", "a call", "the scenarios", "setup tools", "an expect", "a renamed tool"],
)
@pytest.mark.thorough_cases
def test_a_server_is_held_to_the_bases_plan_and_thresholds_until_it_is_accepted(
    index, patched, edits, metric
):
    patch(index, *patched)
    for words in edits:
        edit(*words)
    result, entries = checked("--samples", 1, code=1)
    assert metric in result["scenarios"][0]["regressed"] and entries.count("[[check.accept]]") == 1
    accept(entries)
    assert checked("--samples", 1, code=0)[0]["verdict"] == "PASS"


def test_an_accepted_rename_does_not_hide_larger_results(index):
    patch(index, "def source", "def body")
    patch(index, *LARGER)
    edit(PLAN, '"source"', '"body"')
    accept('[[check.accept]]\nallow = ["tool source is gone"]\nreason = "Renamed."')
    done = spanbench("run", "scenarios", "--base", "main", "--repeat", 1, code=1)
    assert "callers in index_warm: Token proxy: 353 → 728 (2.1× more), most of all in body" in done.stdout


def test_one_check_gates_a_service_and_scenarios_and_every_command_agrees(toy, index, store):
    toy.configure(SCENARIOS + QUIET)
    toy.merge()
    patch(index, *LARGER)
    toy.tell(dies="no module")
    edit("spanbench.toml", "[compare]", "[compare]\ntoken_increase_pct = 900")
    result, _ = checked("--junit", "../gate.xml", "--label", "new", "--samples", 1, "--bisect", code=1)
    cases = ElementTree.parse("../gate.xml").findall(".//testcase")
    assert [(case.get("name"), case[0].tag) for case in cases] == [
        ("service", "error"),
        ("callers in index_warm", "failure"),
    ]
    assert "1 of 1 scenario got worse. Could not judge: the server" in Path("../pr.md").read_text()
    compared = json.loads(spanbench("analyze", "compare", "main", "new", "--json", code=1).stdout)
    assert pick(compared, "verdict", "problem") == pick(result, "verdict", "problem")
    assert "REGRESSION  callers in index_warm (token_proxy" in spanbench("history").stdout
    assert [check["verdict"] for check in summary()["checks"]] == ["REGRESSION"]
    assert "callers in index_warm (token proxy) got worse" in spanbench("analyze", "trends").stdout
    assert (
        rows("SELECT verdict FROM verdicts UNION ALL SELECT verdict FROM service_verdicts")
        == [{"verdict": "REGRESSION"}] * 2
    )
    for report in store.brain.rglob("2*"):
        assert "verified. Every figure" in spanbench("analyze", "verify", report).stdout
    patch(index, *LARGER[::-1])
    checked("--samples", 1, "--bisect", code=125)


def test_a_comment_fits_on_github_however_many_routes_fail(store):
    log = HttpLog(store)
    report_id = log.whole_check(
        [({"size": 100}, {"size": 900})] * 500, lambda number: f"GET /{number}/{'long/' * 40}"
    )
    blocks = gate_blocks(load_report(log.replay(), report_id))
    comment = to_comment(blocks)
    assert 30_000 < len(comment) < 65_536 < len(to_markdown(blocks))
    assert "500 of 500 routes got worse" in comment and "more are in the full report" in comment
    assert comment.endswith("Verdict: REGRESSION\n") and comment.count("```") == 2
