"""The sampler and the views, on figures that the test chooses."""

import itertools
import json
import statistics
from collections import defaultdict

import pytest

from benchmarks.bench_gate_trials import shares
from spanbench_analyzer.engine.selection import Selection
from spanbench_analyzer.findings.gate.pages import http_summary
from spanbench_analyzer.render.formats.markdown import to_markdown
from spanbench_analyzer.render.gate.pages import http_blocks
from spanbench_collector.drivers.probe.sampler import SamplingConditions, take_samples
from spanbench_core.settings.http import Rules
from spanbench_core.statistics import by_chance, interval_rank
from spanbench_core.store import Store
from spanbench_core.vocabulary import http as h
from support.gate import HttpLog, report_text

# The metric, the baseline, the rules, then the last figure that passes and the first that does not.
EDGES = [
    ("ttfb", 100, {}, 150, 150.001, "REGRESSION"),
    ("ttfb", 10.1, {}, 15.15, 15.151, "REGRESSION"),  # In binary, 10.1 * 1.5 is less than 15.15.
    ("ttfb", 100, {"ttfb_ratio": 1.15}, 115, 115.001, "REGRESSION"),  # And 100 * 1.15 less than 115.
    ("ttfb", 450, {}, 500, 500.001, "REGRESSION"),
    ("ttfb", 2.4, {}, 4.4, 4.401, "REGRESSION"),  # The noise floor; and 4.4 - 2.4 is more than 2.
    ("ttfb", 0.7, {"noise_floor_ms": 0}, 1.05, 1.051, "REGRESSION"),
    ("ttfb", 15.15, {}, 10.1, 10.099, "IMPROVEMENT"),
    ("ttfb", 4.4, {}, 2.4, 2.399, "IMPROVEMENT"),
    ("total", 100, {}, 150, 150.001, "REGRESSION"),
    ("total", 1900, {}, 2000, 2000.001, "REGRESSION"),
    ("total", 3, {}, 5, 5.001, "REGRESSION"),
    ("total", 150, {}, 100, 99.999, "IMPROVEMENT"),
    ("size", 1000, {}, 1250, 1251, "REGRESSION"),
    ("size", 1250, {}, 1000, 999, "IMPROVEMENT"),
    ("bundle", 1000, {}, 1250, 1251, "REGRESSION"),
    ("bundle", 1250, {}, 1000, 999, "IMPROVEMENT"),
]


STEADY = {"total_ms": [20] * 100, "error_pct": [0] * 100}


def judge(log, was, now, **rules):
    return log.check(log.measurement("baseline", **was), log.measurement("check", **now, **rules))


@pytest.fixture(scope="module")
def edge_verdicts(tmp_path_factory):
    log, ids = HttpLog(Store(tmp_path_factory.mktemp("store"))), []
    for metric, baseline, rules, at, over, _ in EDGES:
        others = {"ttfb": 1, "total": 1000}
        ids.append(
            [
                judge(log, {**others, metric: baseline}, {**others, metric: figure}, **rules)
                for figure in (round(2 * at - over, 3), at, over)
            ]
        )
    found = {row["check_id"]: row for row in log.replay().sql("FROM verdicts")}
    return [[found[check_id] for check_id in three] for three in ids]


@pytest.mark.parametrize("index", range(len(EDGES)), ids=[str(edge[:3]) for edge in EDGES])
def test_just_under_at_and_just_over_each_threshold(edge_verdicts, index):
    under, at, over = edge_verdicts[index]
    assert (under["verdict"], at["verdict"], over["verdict"]) == ("PASS", "PASS", EDGES[index][-1])
    assert over["regressed"] + over["improved"] == [EDGES[index][0]]


def test_mixed_results(store):
    log = HttpLog(store)
    judge(log, {"ttfb": 100, "size": 1000}, {"ttfb": 20, "size": 2000})
    judge(log, {"size": 0}, {"size": 5000})
    judge(log, {"ttfb": 1500}, {"ttfb": 600})
    judge(log, {"ttfb": [20, 20, 20]}, {"ttfb": [20, 21, 5000]})
    judge(log, {}, {"bundle": 10})
    judge(log, {"bundle": 10}, {})
    both, empty, ceiling, spike, unmatched, unchecked = log.replay().sql("FROM verdicts ORDER BY start_ns")
    assert (both["verdict"], both["regressed"], both["improved"]) == ("REGRESSION", ["size"], [])
    assert (empty["verdict"], empty["size_delta_pct"]) == ("PASS", None)
    assert (ceiling["verdict"], ceiling["ttfb_delta_pct"]) == ("REGRESSION", -60.0)
    assert (spike["verdict"], spike["current_ttfb_ms"]) == ("PASS", 21)
    assert (unmatched["verdict"], "--bundle" in unmatched["problem"]) == ("ERROR", True)
    assert (unchecked["verdict"], unchecked["problem"]) == ("ERROR", "only the baseline has a bundle")


def test_median_interval_and_p95_of_a_worked_case(store):
    log = HttpLog(store)
    log.measurement("baseline", list(range(20, 0, -1)))
    log.measurement("baseline", [100 + n / 10 for n in range(19)])
    wide, narrow = log.replay().sql("FROM measurements ORDER BY start_ns")
    assert [wide[f"ttfb{end}_ms"] for end in ("", "_low", "_high", "_p95")] == [10.5, 6, 15, 19]
    assert wide["caveats"] == ["After 20 samples the median's 95% interval was still wider than ±10%."]
    assert (narrow["ttfb_ms"], narrow["ttfb_p95_ms"], narrow["caveats"]) == (100.9, None, [])


def test_interval_ranks_are_those_of_the_sign_test():
    assert [interval_rank(count) for count in (0, 5, 6, 9, 10, 20, 50, 100)] == [
        None,
        None,
        1,
        2,
        2,
        6,
        18,
        40,
    ]


def test_a_log_that_lost_spans_gives_an_error_not_another_median(store):
    log = HttpLog(store)
    judge(log, {}, {"ttfb": [90, 90, 20]})
    del log.spans[2]
    log.check("0" * 16, log.measurement("check"))
    verdicts = log.replay().sql("SELECT verdict, problem FROM verdicts")
    assert [(row["verdict"], "lost" in row["problem"]) for row in verdicts] == [("ERROR", True)] * 2


def test_spans_logged_twice_count_once(store):
    log = HttpLog(store)
    judge(log, {"ttfb": [1, 2, 3]}, {"ttfb": [1, 2, 3]})
    log.spans *= 2
    history = log.replay()
    keys = {"http_samples": "sample_id", "measurements": "measurement_id", "verdicts": "check_id"}
    counts = [
        history.sql(f"SELECT count(*) a, count(DISTINCT {keys[view]}) b FROM {view}")[0] for view in keys
    ]
    assert counts == [{"a": 6, "b": 6}, {"a": 2, "b": 2}, {"a": 1, "b": 1}]


def test_the_check_file_of_a_worked_case(store):
    log = HttpLog(store)
    check_id = judge(log, {"ttfb": [25] * 6, "size": 0}, {"ttfb": [45.8] * 6, "total": 30})
    history = log.replay()
    head, body = report_text(history, check_id).split("---\n")[1:]
    assert head.startswith(
        "type: check\nurl: http://site/\ntimestamp: 2026-01-31T09:00:13Z\nbaseline_file: null\n"
        "baseline_ttfb_s: 0.025000\nbaseline_total_s: 0.025000\nbaseline_size_bytes: 0\n"
        "current_ttfb_s: 0.045800\ncurrent_total_s: 0.030000\ncurrent_size_bytes: 1000\nverdict: REGRESSION\n"
    )
    assert (
        "| Metric | Baseline | Current | Delta |\n|---|--:|--:|--:|\n| TTFB | 25 ms | 45.80 ms | +83.2% |\n"
        "| Total | 25 ms | 30 ms | +20.0% |\n| Size | 0 bytes | 1,000 bytes | n/a |\n\nVerdict: REGRESSION\n"
    ) in body


def test_the_summary_has_each_pages_newest_figures_and_its_verdicts(store):
    log = HttpLog(store)
    baseline = log.measurement("baseline")
    for ms in (21, 90):
        log.check(baseline, log.measurement("check", ms))
    log.measurement("baseline", url="http://site/other")
    history = log.replay()
    checked, other = http_summary(history, Selection())
    assert (checked.verdict, checked.ttfb_ms, checked.baseline_count) == ("REGRESSION", 90, 1)
    assert checked.verdict_counts == {"PASS": 1, "IMPROVEMENT": 0, "REGRESSION": 1, "ERROR": 0}
    assert (other.url, other.verdict) == ("http://site/other", None)
    (early,) = http_summary(history, Selection("2026-01-31T09:00:02Z", "2026-01-31T09:00:05Z"))
    assert (early.verdict, early.baseline_count) == ("PASS", 0)
    assert "ms → 90 ms | 90 | 1,000 | 2 | 1 | 0 |" in to_markdown(http_blocks([checked]))


class Replies:
    """None ends the sampling, and 0 is a reply that fails. `asked` has whether each request was a warm-up."""

    def __init__(self, times):
        self.times, self.asked, self.samples = iter(times), [], defaultdict(list)

    def sample(self, is_warmup):
        self.asked.append(is_warmup)
        if (ms := next(self.times)) is not None and not is_warmup:
            self.samples["error_pct"].append(not ms)
            self.samples["total_ms"] += [ms] * bool(ms)
        return ms is not None


@pytest.mark.parametrize(
    ("times", "rules", "warmups", "samples"),
    [
        (itertools.repeat(20), {}, 2, 20),
        (itertools.cycle([10, 40]), {}, 2, 100),
        (itertools.cycle([10, 40]), {"budget_s": 7}, 2, 7),
        (itertools.repeat(20), {"samples": 45, "budget_s": 7}, 2, 45),
        (itertools.repeat(20), {"samples": 1}, 0, 1),
        ([20, 20, 20, None], {}, 2, 2),
        ([None], {}, 1, 0),
    ],
)
def test_when_sampling_ends(times, rules, warmups, samples):
    source = Replies(times)
    take_samples(
        [source], SamplingConditions(Rules(**{"budget_s": 1000, **rules})), itertools.count().__next__
    )
    assert source.asked == [True] * warmups + [False] * samples


def test_drift_falls_on_both_sides_alike():
    drifting = itertools.count(10)
    take_samples(sides := [Replies(drifting), Replies(drifting)], SamplingConditions(Rules()))
    assert len({statistics.median(side.samples["total_ms"]) for side in sides}) == 1


ROUTE = {"is_route": True, "stored": {"total_ms": [20] * 200, "error_pct": [0] * 200}, "chance": 0.0005}


@pytest.mark.parametrize(
    ("times", "conditions", "samples"),
    [
        ([20], {"is_baseline": True}, 100),
        ([20], {"stored": STEADY}, 60),
        ([20] * 9 + [600], {"stored": STEADY}, 100),
        ([20], {"is_route": True, "is_baseline": True}, 200),
        ([20], ROUTE, 60),
        ([90], ROUTE, 60),
        ([0], ROUTE, 60),
        ([20], ROUTE | {"screened": 25}, 35),
        ([20], ROUTE | {"screened": 99}, 20),
        ([20] * 9 + [600], ROUTE | {"screened": 99}, 120),
        ([20] * 9 + [600], ROUTE, 120),
        ([20] * 9 + [0] + [20] * 9999, ROUTE, 480),
    ],
)
def test_sampling_goes_on_while_the_judge_is_in_doubt(times, conditions, samples):
    take_samples(
        [source := Replies(itertools.cycle(times))], SamplingConditions(Rules(), **conditions), lambda: 0
    )
    assert source.asked.count(False) == samples


def test_chance_is_fishers():
    # All 3 of 3 hits on one side of 4 and 4: 4 ways of 56.
    assert by_chance(3, 4, 0, 4) == pytest.approx(4 / 56)
    assert [by_chance(0, 5, 0, 5), by_chance(5, 5, 5, 5)] == pytest.approx([1, 1])


def route(**facts):
    return {
        "facts": {
            h.SERVICE: "shop",
            h.CHANCE: 0.0005,
            **{getattr(h, key.upper()): v for key, v in facts.items()},
        }
    }


def loaded(replies, failures=0, cpu_s=0.1, users=8):
    burst = {"replies": replies, "failures": failures, "seconds": 1, "cpu_s": cpu_s, "problem": "status 503"}
    return route(concurrency=users, bursts=json.dumps([burst] * 3))


def working(count, kind="db", **facts):
    work = json.dumps([{"kind": kind, "operation": "SELECT ?", "count": count, "self_ms": 1}])
    return {**route(**facts), "reply": {h.SERVER_WORK: work}}


def accepting(**bound):
    return json.dumps([{"metric": "db_queries", **bound, "reason": "meant"}])


def slow(count, of, ms=600, **others):
    return {"ttfb": [ms] * count + [20] * (of - count), "ttfb_ms": 9000, "total_ms": 9000, **others}


def assets(size, **rules):
    return {"ttfb": [], **route(asset_sizes=json.dumps({"/a.js": size})), **rules}


BEFORE_THESE_RULES = {"facts": {h.THRESHOLD + "tail_ratio": None, h.CHANCE: None}}
SLOW = {"ttfb": [107] * 15 + [3002] * 10}
# The baseline, the check, the verdict and its metrics, and words of its problem or a caveat.
CASES = {
    "11 slow of 120": (slow(0, 120, **route()), slow(11, 120, **route()), "REGRESSION tail", ""),
    "10 slow of 120": (slow(0, 120, **route()), slow(10, 120, **route()), "PASS", "too few slow replies"),
    "a page's 6 far slower": (slow(0, 100), slow(6, 100), "REGRESSION tail", ""),
    "a page's 6 a little slower": (slow(0, 100), slow(6, 100, 50), "PASS", "p95 rose from 20 to 50 ms"),
    "a tail at its limit": (slow(0, 100), slow(30, 100, 30), "PASS", ""),
    "a tail under the floor": ({"ttfb": [1] * 100}, {"ttfb": [1] * 70 + [3] * 30}, "PASS", ""),
    "a tail that moved with the median": (slow(0, 60), slow(60, 60, 40), "REGRESSION ttfb total", ""),
    "a tail beyond the median": (
        slow(0, 60),
        {"ttfb": [40] * 45 + [400] * 15},
        "REGRESSION ttfb total tail",
        "",
    ),
    "a wide interval": ({"ttfb": 100}, SLOW, "ERROR", "from 107 to 3,002 ms, against a limit of 150 ms"),
    "as wide as ever": (SLOW, SLOW, "PASS", "wider than"),
    "a check of version 0.1.0": ({"ttfb": [100] * 99}, SLOW | BEFORE_THESE_RULES, "PASS", "wider than"),
    "errors": (slow(0, 120, **route()), slow(11, 120, None, **route()), "REGRESSION errors", ""),
    "a few errors": (
        slow(0, 120, **route()),
        slow(2, 120, None, **route()),
        "PASS",
        "2 of 120 replies failed (status 500)",
    ),
    "errors as before": (
        slow(20, 120, None, **route()),
        slow(24, 120, None, **route()),
        "PASS",
        "and 20 of 120",
    ),
    "many errors in few samples": (
        slow(0, 5, **route()),
        slow(2, 5, None, **route()),
        "ERROR",
        "2 of 5 replies failed",
    ),
    "only errors": (slow(0, 3, **route()), slow(3, 3, None, **route()), "REGRESSION errors", ""),
    "only errors on both sides": (
        slow(3, 3, None, **route()),
        slow(3, 3, None, **route()),
        "ERROR",
        "fails too",
    ),
    "a mended route": (slow(3, 3, None, **route()), slow(0, 3, **route()), "PASS", "nothing to compare"),
    "errors under load": (loaded(150), loaded(150, 10), "REGRESSION errors", ""),
    "throughput at its limit": (loaded(150), loaded(100), "PASS", ""),
    "throughput under it": (loaded(151), loaded(100), "REGRESSION throughput", ""),
    "throughput of failures": (loaded(150), loaded(900, 890), "REGRESSION errors throughput", ""),
    "throughput up": (loaded(100), loaded(151), "IMPROVEMENT throughput", ""),
    "other users": (loaded(300), loaded(100, users=2), "PASS", "concurrency differs"),
    "our client's limit": (
        loaded(5000),
        loaded(5000, cpu_s=0.9),
        "PASS",
        "Our own client was the bottleneck",
    ),
    "2 more queries": (working(1), working(3), "PASS", ""),
    "3 more queries": (working(1), working(4), "REGRESSION db_queries", ""),
    "half more queries": (working(10), working(15), "PASS", ""),
    "over half more": (working(10), working(16), "REGRESSION db_queries", ""),
    "the first calls": (working(0, "call"), working(3, "call"), "REGRESSION outgoing_calls", ""),
    "fewer queries": (working(26), working(1), "IMPROVEMENT db_queries", ""),
    "no more queries": (working(26), working(0, suspicion=0.05), "ERROR", "as when tracing is off"),
    "no more spans": (working(1), route(suspicion=0.05), "ERROR", "as when tracing is off"),
    "no more spans, as allowed": (
        working(1),
        route(suspicion=0.05, allowed='{"db_queries is no longer measured": "meant"}'),
        "PASS",
        "",
    ),
    "no more spans, before that rule": (working(1), route(), "PASS", "Only one side sent spans"),
    "5 of 400 fail": (
        slow(0, 400, **route()),
        slow(5, 400, None, **route(suspicion=0.05)),
        "ERROR",
        "5 of 400",
    ),
    "4 of 400 fail": (
        slow(0, 400, **route()),
        slow(4, 400, None, **route(suspicion=0.05)),
        "PASS",
        "4 of 400",
    ),
    "accepted": (working(1), working(26, accepted=accepting(figure=26)), "PASS", ""),
    "accepted by ratio": (working(2), working(26, accepted=accepting(ratio=13)), "PASS", ""),
    "more than accepted": (
        working(1),
        working(27, accepted=accepting(figure=26)),
        "REGRESSION db_queries",
        "",
    ),
    "accepted earlier": (
        working(1, accepted=accepting(figure=26)),
        working(26, accepted=accepting(figure=26)),
        "REGRESSION db_queries",
        "",
    ),
    "another metric": (
        working(1),
        working(26, accepted=accepting(figure=26)) | {"size": 2000},
        "REGRESSION size",
        "",
    ),
    "assets at their limit": (assets(1000), assets(1250), "PASS", ""),
    "assets over it": (assets(1000), assets(1251), "REGRESSION assets", ""),
    "assets over a budget": (assets(1000), assets(1001, assets_bytes=1000), "REGRESSION assets", ""),
    "a vanished body": (route(), route() | {"size": 2}, "ERROR", "all but vanished"),
    "one that is as expected": (route(), route(has_expect=True) | {"size": 2}, "PASS", "all but vanished"),
    "one now compressed": ({}, {"size": 40, "reply": {h.CONTENT_ENCODING: "gzip"}}, "IMPROVEMENT size", ""),
    "an older bundle": (
        {"bundle": 900},
        {"bundle": 900, "facts": {h.SKIPPED_SCRIPTS: 1}},
        "ERROR",
        "nomodule",
    ),
    "another machine": (
        route(machine="a"),
        route(machine="b"),
        "PASS",
        "another machine (a), so the times may not compare. --base",
    ),
    "a busy machine": (route(machine_speed=900), route(machine_speed=600), "PASS", "running slower"),
    "a like machine": (
        route(machine="a", machine_speed=900),
        route(machine="a", machine_speed=800),
        "PASS",
        "",
    ),
}


@pytest.fixture(scope="module")
def case_verdicts(tmp_path_factory):
    log = HttpLog(Store(tmp_path_factory.mktemp("store")))
    ids = {
        name: judge(log, *({"ttfb": [20] * 9} | side for side in case[:2])) for name, case in CASES.items()
    }
    found = {row["check_id"]: row for row in log.replay().sql("FROM verdicts")}
    return {name: found[check_id] for name, check_id in ids.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_worked_case(case_verdicts, name):
    row, (_, _, outcome, words) = case_verdicts[name], CASES[name]
    assert " ".join([row["verdict"], *row["regressed"], *row["improved"]]) == outcome
    said = " ".join([row["problem"] or "", *row["caveats"]])
    assert words in said and (words or "machine" not in said)


@pytest.mark.thorough
def test_on_a_noisy_server_the_gates_seldom_cry_wolf_and_catch_slowdowns():
    false_alarms, doubled, _ = shares("page", 200)
    assert false_alarms <= 0.01 and doubled >= 0.98
    false_alarms, doubled, tail, _ = shares("service", 100)
    assert false_alarms <= 0.01 and doubled == 1 and tail >= 0.95
