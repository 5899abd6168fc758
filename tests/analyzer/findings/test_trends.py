"""analyze trends: drift, and the revisions at which a figure changed."""

import json
import random
from itertools import combinations, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbench_analyzer.render.trends import sparkline
from spanbench_analyzer.stats.change_points import MIN_POINTS, _Fit, change_points
from spanbench_core.vocabulary import http as h
from support.gate import HttpLog, Page, gate, serve
from support.histories import alarm_share, history, placed_share
from support.product import MS, T0, pick, rows, spanbench


def trends(*options):
    return json.loads(spanbench("analyze", "trends", "--json", *options).stdout)


def figure(subject, metric):
    (trend,) = (trend for trend in subject["trends"] if trend["metric"] == metric)
    return trend


def test_a_15_percent_step_under_5_percent_noise_is_placed_within_two_points():
    assert placed_share(500) >= 0.95


def test_at_most_5_percent_of_flat_histories_show_a_change():
    assert alarm_share(500) <= 0.05


@pytest.mark.parametrize("shape", [{"length": 6}, {"length": 12}, {"spikes": 3}])
def test_short_histories_and_spikes_raise_no_more_alarms(shape):
    assert alarm_share(300, **shape) <= 0.05


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([5, 5, 9], []),
        ([0] * 9, []),
        ([7] * 5 + [70] + [7] * 5, []),
        ([7] * 9 + [70], []),
        ([7] * 9 + [70] * 2, [9]),
        ([0] * 4 + [3] * 4, [4]),
        ([10] * 20 + [13] * 4 + [10] * 20, [20, 24]),
    ],
)
def test_hand_worked_changes(values, expected):
    assert change_points(values) == expected


@given(st.lists(st.floats(0, 8), min_size=4, max_size=10))
def test_pruning_keeps_the_best_of_all_splits(values):
    fit, count = _Fit(values, set()), len(values)

    def cost(cuts):
        return sum(fit._error(*level) + 3 for level in pairwise(cuts))

    splits = [[0, *cuts, count] for size in range(5) for cuts in combinations(range(1, count), size)]
    allowed = [cuts for cuts in splits if all(b - a >= MIN_POINTS for a, b in pairwise(cuts))]
    assert cost(fit.pelt(3)) == pytest.approx(min(map(cost, allowed)))


def test_a_close_call_goes_to_the_start_of_a_revision():
    values = history(1, length=20, step=0.3, at=10)
    values[9] = 118
    assert change_points(values) == [9]
    assert change_points(values, expected=[5, 10, 15]) == [10]


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.thorough_cases
def test_ten_slowdowns_that_each_pass_the_gate_are_drift(store, noise):
    http, rng = HttpLog(store), random.Random(7)
    baseline = http.measurement("baseline", ttfb=100)
    for step in range(1, 11):
        slower = [round(100 * 1.1**step * rng.gauss(1, noise), 3) for _ in range(2)]
        http.check(baseline, http.measurement("check", ttfb=slower[0]))
        baseline = http.measurement("baseline", ttfb=slower[1])
    http.replay()

    assert rows("SELECT verdict FROM verdicts") == [{"verdict": "PASS"}] * 10
    (page,) = trends()["http"]
    ttfb = figure(page, "ttfb_ms")
    assert pick(ttfb, "verdict", "first") == ("DRIFT", 100)
    assert ttfb["drift_pct"] == pytest.approx(159.37, abs=0.01 + 600 * noise)
    assert figure(page, "size_bytes")["verdict"] == "STEADY"
    assert "http://site/: TTFB 2.6× slower since" in spanbench("analyze", "trends").stdout


@pytest.mark.thorough
def test_a_real_page_that_grows_past_the_real_gate(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with serve() as site:
        for step, size in enumerate([1000, 1200, 1440]):
            site.pages["/"] = Page(b"x" * size)
            if step:
                assert gate("check", site.url, "--label", f"v{step}")["verdict"] == "PASS"
            gate("baseline", site.url, "--label", f"v{step}")
    size = figure(trends()["http"][0], "size_bytes")
    assert pick(size, "verdict", "drift_pct") == ("DRIFT", 44)
    assert [point["revision"] for point in size["points"]] == ["v0", "v1", "v1", "v2", "v2"]


def test_drift_obeys_the_gates_strict_ratio_and_noise_floor(store):
    http = HttpLog(store)
    for url, first, newest in (("a", 100, 150), ("b", 100, 150.1), ("c", 1, 2.9), ("d", 100, 50)):
        http.check(http.measurement("baseline", first, url=url), http.measurement("check", newest, url=url))
    http.replay()
    verdicts = [figure(page, "ttfb_ms")["verdict"] for page in trends()["http"]]
    assert verdicts == ["STEADY", "DRIFT", "STEADY", "IMPROVEMENT"]


def test_a_failure_or_another_status_is_no_improvement(store):
    http = HttpLog(store)
    baseline = http.measurement("baseline", 100)
    http.check(baseline, http.measurement("check", 101))
    for fault in ({h.STATUS: 302}, {h.ERROR_TYPE: "connection", h.PROBLEM: "refused"}):
        check = http.measurement("check", 1)
        http.spans[-2].attributes.update(fault)
        http.check(baseline, check)
    http.replay()
    (page,) = trends()["http"]
    assert pick(figure(page, "ttfb_ms"), "newest", "verdict") == (101, "STEADY")
    assert page["caveats"] == [
        "left out 1 failed measurement, the newest among them",
        "left out 1 measurement of another status, method or compression",
    ]


def test_the_revision_at_which_a_scenario_changed_is_named(log):
    for index, tokens in enumerate(history(3, length=30, step=0.4, at=18)):
        log.add_run(tokens=round(tokens * 10), label=f"r{index // 3}")
    log.add_run(tokens=1, status="failed", label="r9")
    (scenario,) = trends()["scenarios"]
    tokens = figure(scenario, "token_proxy")
    (change,) = tokens["changes"]
    assert pick(change, "index", "revision", "previous_revision") == (18, "r6", "r5")
    assert change["change_pct"] == pytest.approx(40, abs=6)
    assert (tokens["verdict"], figure(scenario, "wall_ms")["changes"]) == ("DRIFT", [])
    shown = spanbench("analyze", "trends").stdout
    assert "token proxy changed at r6 (after r5) on 2026-01-31" in shown
    assert "left out 1 failed or incomplete run" in shown


def test_a_few_runs_of_one_revision_have_no_drift(log):
    for tokens in (100, 900):
        log.add_run(tokens=tokens, label="a")
    assert pick(figure(trends()["scenarios"][0], "token_proxy"), "verdict", "drift_pct") == (None, None)
    assert "No history is long enough" in spanbench("analyze", "trends").stdout


def test_an_unknown_figure_is_left_out_and_said(log):
    log.add_run(label="a")
    log.add_run(tokens=None, label="b")
    (scenario,) = trends()["scenarios"]
    assert [point["value"] for point in figure(scenario, "token_proxy")["points"]] == [100]
    assert scenario["caveats"] == ["token proxy is unknown for 1 of 2 runs, the newest among them"]


def test_period_and_words_narrow_it(log):
    for day in range(3):
        for scenario, mode in (("triage", "manual"), ("triage", "warm"), ("edit", "warm")):
            log.add_run(scenario, mode, tokens=100 + day, at=T0 + day * 86_400_000 * MS)
    (only,) = trends("TRIAGE", "warm", "--since", "2026-02-01", "--until", "2026-02-01")["scenarios"]
    assert pick(only, "scenario_id", "mode") == ("triage", "warm")
    assert [point["value"] for point in figure(only, "token_proxy")["points"]] == [101]
    assert "No history matches" in spanbench("analyze", "trends", "nothing").stderr
    assert "--since" in spanbench("analyze", "trends", "--since", "soon", code=2).stderr


def test_an_empty_store_says_how_to_start():
    done = spanbench("analyze", "trends", "--json")
    assert pick(json.loads(done.stdout), "http", "scenarios") == ([], [])
    assert "spanbench demo" in done.stderr


def test_hostile_text_stays_text(log):
    revision = "\x1b[31m</script>\n---"
    for index in range(8):
        log.add_run("<b>x</b> | y", tokens=100 if index < 4 else 200, label=revision * (index >= 4) or "a")
    shown = spanbench("analyze", "trends").stdout
    assert "<b>x</b> | y in manual" in shown
    assert r"changed at \x1b[31m</script>\n--- (after a)" in shown
    assert "\x1b" not in shown
    assert figure(trends()["scenarios"][0], "token_proxy")["changes"][0]["revision"] == revision


def test_sparklines():
    assert sparkline(range(8)) == "▁▂▃▄▅▆▇█"
    assert sparkline([100, 101, 100, 102]) == sparkline([0] * 4) == "▁▁▁▁"
    assert sparkline([1] * 300 + [2] * 300) == "▁" * 15 + "█" * 15


def test_many_histories_of_one_point_are_only_counted(log):
    for scenario in ("twice", "twice", *(f"session_{number}" for number in range(6))):
        log.add_run(scenario)
    shown = spanbench("analyze", "trends").stdout
    assert "twice in manual" in shown and "session_" not in shown
    assert "6 histories of one point are not shown" in shown
