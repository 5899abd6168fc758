"""Ways in which a failed check could read as a pass."""

import json

from spanbench_analyzer.findings.gate.checks import load_report
from spanbench_core.vocabulary import http as h
from support.gate import HttpLog
from support.product import spanbench


def test_a_new_plan_does_not_pass_when_the_runs_of_the_old_one_are_lost(log, store):
    base, head = log.add_run("0", label="old", status="failed"), log.add_run("0", label="new", tokens=300)
    usual, http = log.add_run("0", label="old"), HttpLog(store)
    ids = []
    for run_id in (usual, "0123456789abcdef"):
        ids.append(http.whole_check([], scenarios=[([base], [head])]))
        http.spans[-2].attributes |= {h.IS_NEW: True, h.USUAL_BASE_RUNS: [run_id]}
    replay = http.replay()
    assert [load_report(replay, own).verdict for own in ids] == ["REGRESSION", "ERROR"]


def test_a_scenario_without_runs_of_the_change_does_not_pass(log, store):
    http = HttpLog(store)
    report_id = http.whole_check([], scenarios=[([log.add_run("0", label="old")], [])])
    assert load_report(http.replay(), report_id).verdict == "ERROR"


def test_the_history_of_a_url_has_the_worst_of_the_routes_that_share_it(store):
    http = HttpLog(store)
    http.whole_check([({}, {"size": 2000}), ({}, {})])
    http.replay()
    (past,) = json.loads(spanbench("history", "http://site/", "--json").stdout)
    assert (past["verdict"], [moved["page"] for moved in past["moved"]]) == ("REGRESSION", ["GET /0"])


def test_trends_show_a_check_that_broke_off_before_it_measured(store):
    http = HttpLog(store)
    http.whole_check([])
    http.spans[-1].attributes[h.PROBLEM] = "the build failed"
    http.replay()
    assert "the build failed" in spanbench("analyze", "trends").stdout
