import json
import subprocess
from xml.etree import ElementTree

import pytest

from support.product import pick, spanbench


def sides(log, before=None, after=None, runs=5):
    for label, fields in (("base", before), ("head", after)):
        for _ in range(runs):
            log.add_run(label=label, **{"answer_ms": 100, "proof_ms": 200, **(fields or {})})


def judged(*options, code):
    result = json.loads(spanbench("analyze", "compare", "base", "head", "--json", *options, code=code).stdout)
    return result["verdict"], [
        change["metric"] for change in result["changes"] if change["verdict"] != "PASS"
    ]


@pytest.mark.parametrize(
    ("after", "verdict", "metrics"),
    [
        ({"tokens": 126}, "REGRESSION", ["token_proxy"]),
        ({"tokens": 79}, "IMPROVEMENT", ["token_proxy"]),
        ({"answer_ms": 150.01}, "REGRESSION", ["time_to_first_good_answer_ms"]),
        ({"tokens": 10, "quality": "medium"}, "REGRESSION", ["token_proxy", "answer_quality"]),
        ({"proof_ms": None, "answer_ms": 140}, "REGRESSION", ["time_to_full_proof_ms"]),
        ({"status": "failed"}, "REGRESSION", ["failed_runs"]),
        ({"tokens": None}, "ERROR", ["token_proxy"]),
        ({"scenario": "another"}, "ERROR", ["runs"]),
    ],
)
def test_each_rule(log, after, verdict, metrics):
    sides(log, after=after)
    assert judged(code={"REGRESSION": 1, "ERROR": 2}.get(verdict, 0)) == (verdict, metrics)


def test_sizes_that_no_run_knows_are_said_to_be_unjudged(log):
    sides(log, {"tokens": None}, {"tokens": None}, runs=1)
    assert (
        "triage in manual: The proxies were not judged"
        in spanbench("analyze", "compare", "base", "head").stdout
    )


def test_failed_runs_are_shown_as_the_shares_that_are_judged(log):
    for label, statuses in (("base", ["failed"] * 2 + ["ok"] * 8), ("head", ["failed", "ok"])):
        for status in statuses:
            log.add_run(label=label, status=status)
    shown = " ".join(spanbench("analyze", "compare", "base", "head", code=1).stdout.split())
    assert "triage in manual: Failed runs: 2 of 10 → 1 of 2" in shown


def test_a_run_that_lost_a_line_is_not_judged(log, store):
    sides(log, runs=1)
    with open(store.log / store.log_files()[0], "a") as file:
        file.write("{\n")
    assert judged(code=2) == ("ERROR", ["runs"])
    spanbench("analyze", "verify", next(store.brain.rglob("*-compare.md")))


def test_a_reused_label_and_typed_in_times_are_caveats(log):
    log.add_run(label="base", origin="declared")
    for commit in "ab":
        log.add_run(label="head", commit=commit * 40)
    said = spanbench("analyze", "compare", "base", "head").stdout
    assert "head pools the runs of 2 commits" in said and "1 run of base were typed in" in said


def test_thresholds_come_from_the_settings(log, project):
    sides(log, after={"tokens": 115})
    assert judged("--require-improvement", code=1) == ("PASS", [])
    (project / "pyproject.toml").write_text("[tool.spanbench.compare]\ntoken_increase_pct = 10")
    assert judged(code=1) == ("REGRESSION", ["token_proxy"])


def test_reports_for_the_brain_a_pull_request_and_ci(log, store, project):
    sides(log, after={"tokens": 300, "tool": "seek"})
    spanbench(
        "analyze",
        "compare",
        "base",
        "head",
        "--markdown",
        "pr.md",
        "--junit",
        "junit.xml",
        "--task",
        "t1",
        code=1,
    )
    (kept,) = store.brain.glob("prds/t1/benchmarks/*-compare.md")
    assert "\nverdict: REGRESSION\n" in kept.read_text()
    assert (
        "Token proxy: 100 → 300 (3.0× more), most of all in seek (0 → 300)" in (project / "pr.md").read_text()
    )
    suite = ElementTree.parse(project / "junit.xml").find("testsuite")
    assert pick(suite.attrib, "tests", "failures") == ("1", "1")
    assert suite.find("testcase/failure/..").get("name") == "triage in manual"


def test_git_refs_name_the_runs_made_at_them(project):
    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words],
            check=True,
            capture_output=True,
        )

    git("init")
    for chars in (400, 800):
        git("commit", "--allow-empty", "-m", "work")
        (project / "events.json").write_text(json.dumps([{"tool_name": "read", "payload_chars": chars}]))
        spanbench("record", "s", "--mode", "manual", "--events", "events.json")
    assert (
        "Token proxy: 100 → 200 (2.0× more)"
        in spanbench("analyze", "compare", "HEAD~1", "HEAD", code=1).stdout
    )
    assert "the same runs" in spanbench("analyze", "compare", "HEAD", "HEAD", code=2).stderr
    assert 'no runs at "nope"' in spanbench("analyze", "compare", "nope", "HEAD", code=2).stderr


def test_real_input_tokens_are_judged_too(log):
    sides(log, {"input_tokens": 1000}, {"input_tokens": 1251})
    assert judged(code=1) == ("REGRESSION", ["input_tokens"])


def test_one_mode_can_be_judged_alone(log):
    sides(log)
    log.add_run(mode="other", label="base")
    assert judged(code=2) == ("ERROR", ["runs"])
    assert judged("--mode", "Manual", code=0) == ("PASS", [])
    assert (
        'no runs in mode "typo"'
        in spanbench("analyze", "compare", "base", "head", "--mode", "typo", code=2).stderr
    )
