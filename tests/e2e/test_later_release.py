"""A copy of the source, changed as a later release would change it."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from support.product import ROOT, spanbench

# One process runs all of a test's commands, as starting the copy takes longer than they do.
RUNNER = """
import json, sys
from support.product import spanbench
print(json.dumps([vars(spanbench("analyze", *words.split(), code=None)) for words in sys.argv[1:]]))
"""


@pytest.fixture
def later(tmp_path):
    for folder in ("analyzer", "sql"):
        shutil.copytree(ROOT / folder, tmp_path / "later" / folder)
    return tmp_path / "later"


def edit(source, name, old, new):
    (path,) = source.glob(f"*/*/{name}")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def analyze(source, *commands):
    path = os.pathsep.join(map(str, [source / "analyzer", source / "sql", ROOT / "tests"]))
    command = [sys.executable, "-c", RUNNER, *commands]
    return json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}))


def add_runs(log):
    for label, tokens in (("base", 100), ("head", 300)):
        for mode, share in (("manual", 1), ("x", 0.5)):
            log.add_run(mode=mode, tokens=tokens * share, label=label)


def test_the_manuals_new_metric_shows_everywhere_and_older_reports_still_verify(later, log, store):
    add_runs(log)
    spanbench("analyze", "summarize", "--out", "old")
    spanbench("analyze", "compare", "base", "head", code=1)
    shutil.copytree(ROOT / "tests" / "data" / "store-v1", "v1")
    manual = (ROOT / "docs" / "architecture.md").read_text().partition("### A run metric")[2]
    column, row = re.findall(r"```\w+\n(.*?)```", manual, re.S)[:2]
    edit(later, "views/runs/runs.sql", "    tool_errors,  ", f"{column}    tool_errors,  ")
    edit(later, "metrics.py", "RUN_METRICS = _table(\n", f"RUN_METRICS = _table(\n{row}")
    edit(later, "render/comparisons.py", '"sum of medians"', '"total"')
    edit(later, "render/wording.py", "fewer than {least} claim-worthy", "not yet {least} good")

    old = [*store.brain.rglob("*-compare.*"), "old/summary.md", "old/summary.json"]
    first = [
        f"verify {path} --store v1" for path in log.store.root.parent.glob("project/v1/brain/**/*-summary.*")
    ]
    summary, compare, trends, *verified = analyze(
        later,
        "summarize --html --verbose",
        "compare base head",
        "trends",
        *first,
        *(f"verify {path}" for path in old),
    )
    assert "result size 1,200 600 50.0% less" in " ".join(summary["stdout"].split())
    assert "REGRESSION triage x result size 200 600" in " ".join(compare["stdout"].split())
    assert "triage in x: result size 3.0× more" in trends["stdout"]
    assert "<h3>result size</h3>" in (store.reports / "summary.html").read_text()
    assert [done["returncode"] for done in verified] == [0] * 6, verified


def test_a_corrected_figure_is_not_called_tampering(later, log, project):
    add_runs(log)
    spanbench("analyze", "summarize", "--out", "old")
    (project / "edited.json").write_text(
        (project / "old" / "summary.json").read_text().replace("150,", "140,")
    )
    edit(later, "views/runs/runs.sql", "(chars_surfaced + 3) // 4", "(chars_surfaced + 2) // 3")
    *untouched, edited = analyze(
        later, "verify old/summary.json", "verify old/summary.md", "verify edited.json"
    )
    for done in untouched:
        assert done["returncode"] == 1 and "a later release corrected" in done["stdout"]
        assert "300" in done["stdout"] and "400" in done["stdout"] and "NOT match" not in done["stdout"]
    assert "does NOT match" in edited["stdout"] and "corrected" not in edited["stdout"]
