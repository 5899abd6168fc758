"""A copy of the source, changed as a later release would change it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.product import ROOT, spanbench
from support.toy import toy

__all__ = ["toy"]

PACKAGES = ("analyzer", "collector", "core", "sql")
# One process runs all of a test's commands, as starting the copy takes longer than they do.
RUNNER = """
import json, sys
from support.product import spanbench
print(json.dumps([vars(spanbench(*words.split(), code=None)) for words in sys.argv[1:]]))
"""


@pytest.fixture
def later(tmp_path):
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, tmp_path / "later" / folder)
    return tmp_path / "later"


def edit(source, name, old, new):
    (path,) = source.glob(f"*/*/{name}")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def commands_of(source, *commands):
    path = os.pathsep.join(map(str, [*(source / name for name in PACKAGES), ROOT / "tests"]))
    command = [sys.executable, "-c", RUNNER, *commands]
    return json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}))


def add_runs(log):
    for label, tokens in (("base", 100), ("head", 300)):
        for mode, share in (("manual", 1), ("x", 0.5)):
            log.add_run(mode=mode, tokens=tokens * share, label=label)


def add_the_manuals_metrics(later):
    manual = (ROOT / "docs" / "architecture.md").read_text().partition("### A metric")[2]
    meter, route_row, column, run_row = re.findall(r"```\w+\n(.*?)```", manual, re.S)[:4]
    meters = "drivers/gate/meters/__init__.py"
    edit(
        later,
        meters,
        "ROUTE_METERS: list[RouteMeter] = [",
        f"{meter}ROUTE_METERS = [read_headers, ",
    )
    edit(later, "metrics.py", "HTTP_METRICS = _table(\n", f"HTTP_METRICS = _table(\n{route_row}")
    edit(later, "views/runs/runs.sql", "    tool_errors,  ", f"{column}    tool_errors,  ")
    edit(later, "metrics.py", "RUN_METRICS = _table(\n", f"RUN_METRICS = _table(\n{run_row}")


def test_a_meter_and_a_row_fail_the_gate_and_show_in_every_format(later, toy, project, store):
    add_the_manuals_metrics(later)
    (project / "data.txt").write_text("a" * 1000)
    (project / "s.toml").write_text(
        'scenario_id = "s"\nmodes.manual.calls = [{ tool = "read_file", arguments = { path = "data.txt" } }]'
    )
    toy.tell(exports=False)
    toy.configure(
        '[check]\nscenarios = ["s.toml"]\n[compare]\ntoken_increase_pct = 9999\nnoise_floor_ms = 9999'
    )
    toy.merge()
    toy.tell(a={"to": "/" + "x" * 900}, exports=False)
    (project / "data.txt").write_text("a" * 1900)
    check, as_json, history, compare, summary, trends, in_sql = commands_of(
        later,
        "check --base main --label new --samples 1 --markdown pr.md --junit gate.xml",
        "analyze compare main new --json",
        "history",
        "analyze compare main new",
        "analyze summarize --html --json",
        "analyze trends --verbose",
        "analyze sql metric_verdicts --format json",
    )
    assert check["returncode"] == compare["returncode"] == 1, check
    files = [project / "pr.md", project / "gate.xml", *store.brain.rglob("*-check.md")]
    for text in (check["stdout"], compare["stdout"], *(path.read_text() for path in files)):
        assert re.search(r"Header size: \d+ bytes → [\d,]+ bytes", text) and re.search(
            r"Result size: [\d,]+ chars →", text
        )
    result = json.loads(as_json["stdout"])
    assert [case["regressed"] for case in result["http"] + result["scenarios"]] == [
        ["header"],
        [],
        [],
        ["chars_per_call"],
    ]
    assert "GET /a (header)" in history["stdout"] and "s in manual (chars_per_call)" in history["stdout"]
    assert json.loads(summary["stdout"])["http"][0]["figures"]["header_bytes"] > 900
    for text in (trends["stdout"], (store.reports / "summary.html").read_text()):
        assert "header size" in text and "result size" in text
    failed = [row["metric"] for row in json.loads(in_sql["stdout"]) if row["verdict"] == "REGRESSION"]
    assert sorted(failed) == ["chars_per_call", "header"]


@pytest.mark.thorough
def test_older_reports_verify_after_new_metrics_and_other_words(later, log, store):
    add_runs(log)
    spanbench("analyze", "summarize", "--out", "old")
    spanbench("analyze", "compare", "base", "head", code=1)
    add_the_manuals_metrics(later)
    edit(later, "render/comparisons.py", '"sum of medians"', '"total"')
    edit(later, "render/wording.py", "fewer than {least} claim-worthy", "not yet {least} good")
    old = [*store.brain.rglob("*-compare.*"), "old/summary.md", "old/summary.json"]
    summary, *verified = commands_of(
        later, "analyze summarize --verbose", *(f"analyze verify {path}" for path in old)
    )
    assert "result size 1,200 600 50.0% less" in " ".join(summary["stdout"].split())
    assert [done["returncode"] for done in verified] == [0] * 4, verified
    assert "comparisons[0].claim_reasons" in verified[-1]["stdout"] and "unchecked" in verified[-1]["stdout"]


@pytest.mark.thorough
def test_a_corrected_figure_is_not_called_tampering(later, log, project):
    add_runs(log)
    spanbench("analyze", "summarize", "--out", "old")
    (project / "edited.json").write_text(
        (project / "old" / "summary.json").read_text().replace("150,", "140,")
    )
    edit(later, "views/runs/runs.sql", "(chars_surfaced + 3) // 4", "(chars_surfaced + 2) // 3")
    names = "old/summary.json", "old/summary.md", "edited.json"
    *untouched, edited = commands_of(later, *(f"analyze verify {name}" for name in names))
    for done in untouched:
        assert done["returncode"] == 1 and "a later release corrected" in done["stdout"]
        assert "300" in done["stdout"] and "400" in done["stdout"] and "NOT match" not in done["stdout"]
    assert "does NOT match" in edited["stdout"] and "corrected" not in edited["stdout"]
