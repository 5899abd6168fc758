"""A check that rests on a forgotten run goes with it, and no other check changes its verdict."""

import gzip
import json
import sys

import pytest

from spanbench.workflows import upkeep
from spanbench.workflows.gate import Gate
from spanbench_analyzer.forge import conductor
from support.gate import HttpLog
from support.product import rows, runs, spanbench

NAME = "moonshot"
EVAL = "2026-01-01T00:00:00Z [P4.4-EVAL-PASS]\n"


@pytest.fixture
def checked(log, store):
    """A failed check of a route and a scenario, then a passed one of another scenario. Gives the first one's runs."""
    gate, http = Gate(store, store.brain, commit=False), HttpLog(store)
    theirs = [log.add_run(NAME, label="old"), log.add_run(NAME, label="new", tokens=300)]
    others = [log.add_run("other", label=label) for label in ("old", "new")]
    for routes, (base, head), name in (([({}, {"size": 2000})], theirs, NAME), ([], others, "other")):
        first = len(http.spans)
        report_id = http.whole_check(routes, f"/{NAME}".format, [([base], [head])])
        for span in http.spans[first:]:
            if span.name == "run_check":
                span.attributes |= {"spanbench.http.name": f"{name} in manual", "spanbench.scenario.id": name}
        gate.log(http.spans[first:])
        gate.file(*gate.load(report_id))
    return theirs


def verdicts():
    return [check["verdict"] for check in json.loads(spanbench("history", "--json").stdout)]


def holders(store):
    files = {path: path.read_bytes() for path in store.root.rglob("*") if path.is_file()}
    texts = {path: gzip.decompress(data) if path.suffix == ".gz" else data for path, data in files.items()}
    return [path for path, data in texts.items() if NAME.encode() in data]


def test_a_check_goes_whole_with_its_runs_and_the_dry_run_says_so(checked, store):
    spanbench("analyze", "compact")
    said = spanbench("analyze", "forget", *checked).stdout
    assert "2 runs and 1 report in the brain" in said and "That is 1 check: " in said
    assert verdicts() == ["PASS", "REGRESSION"]
    assert {path.suffix for path in holders(store)} >= {".gz", ".md", ".log"}
    spanbench("analyze", "forget", *checked, "--yes")
    assert holders(store) == [] and verdicts() == ["PASS"]
    assert rows("SELECT name, verdict FROM verdicts") == [{"name": "other in manual", "verdict": "PASS"}]
    assert rows("FROM http_samples") == []
    (filed,) = store.brain.rglob("*-check.md")
    spanbench("analyze", "verify", filed)
    conductor.require_passed_eval(filed.parents[1] / conductor.FILE_NAME)


def test_a_check_is_gone_before_its_run_and_leaves_others_lines(checked, store, monkeypatch):
    (noted,) = store.brain.rglob(conductor.FILE_NAME)
    noted.write_bytes((noted.read_text() + EVAL).encode("utf-16"))
    monkeypatch.setattr(upkeep.upkeep, "withdraw", lambda *_: sys.exit(9))
    spanbench("analyze", "forget", checked[0], "--yes", code=9)
    assert verdicts() == ["PASS"] and len(runs()) == 4
    assert noted.read_bytes() == EVAL.encode("utf-16")
