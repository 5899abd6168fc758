"""The sampler and the views, on figures that the test chooses."""

import itertools
import statistics

import pytest

from benchmarks.bench_gate_trials import ONE_SAMPLE, table_row, trials
from spanbench_analyzer.engine.selection import Selection
from spanbench_analyzer.findings.http.pages import http_summary
from spanbench_analyzer.render.checks import http_blocks
from spanbench_analyzer.render.formats.markdown import to_markdown
from spanbench_collector.drivers.probe.sampler import interval_rank, take_samples
from spanbench_core.http_settings import Rules
from spanbench_core.store import Store
from support.gate import HttpLog, report_text
from support.product import ROOT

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
    assert (unchecked["verdict"], "--bundle" in unchecked["caveats"][-1]) == ("PASS", True)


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
    assert "| http://site/ | REGRESSION | 90 | 90 | 1,000 | 2 | 1 | 0 |" in to_markdown(
        http_blocks([checked])
    )


def replies(times):
    """A source, and the list of whether each request to it was a warm-up."""
    asked, times = [], iter(times)

    def source(is_warmup):
        asked.append(is_warmup)
        return None if (ms := next(times)) is None else (ms,)

    return source, asked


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
    source, asked = replies(times)
    take_samples([source], Rules(**{"budget_s": 1000, **rules}), itertools.count().__next__)
    assert asked == [True] * warmups + [False] * samples


def test_drift_falls_on_both_sides_alike():
    drifting, _ = replies(itertools.count(10))
    first, second = take_samples([drifting, drifting], Rules())
    assert statistics.median(ms for (ms,) in first) == statistics.median(ms for (ms,) in second)


def test_a_thousand_trials_on_a_noisy_server_give_the_documented_figures(tmp_path):
    false_alarms, caught = default = trials(Store(tmp_path / "default"))
    assert false_alarms <= 5 and caught >= 990
    manual = (ROOT / "docs" / "gate.md").read_text(encoding="utf-8")
    assert table_row("default", default) in manual
    assert table_row("one sample", trials(Store(tmp_path / "one"), **ONE_SAMPLE)) in manual
