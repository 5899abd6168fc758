"""The judge by itself, and that compare, periods and trends all give its answer."""

import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec import structs

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.engine.selection import DAY_NS, Selection
from spanbench_analyzer.findings.gate.revisions import PatchOptions, Revision, judge_patch
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.findings.trends import build_trends
from spanbench_analyzer.render.wording import worded
from spanbench_core.judge import Limit, judge
from spanbench_core.metrics import RUN_METRICS
from spanbench_core.settings.check import CompareSettings
from spanbench_core.store import Store
from support.product import T0, LogBuilder

TOKENS, PROOF = RUN_METRICS["token_proxy"], RUN_METRICS["time_to_full_proof_ms"]
SCATTERED = [200, 300, 1000, 2000, 3000]


def judged(metric, before, after):
    return judge(metric, before, after, Limit.of(metric, structs.asdict(CompareSettings())))


@pytest.mark.parametrize(
    ("metric", "before", "after", "verdict", "words"),
    [
        (TOKENS, [100] * 5, [125] * 5, "PASS", ""),
        (TOKENS, [100] * 5, [126] * 5, "REGRESSION", ""),
        (TOKENS, [100] * 5, [80] * 5, "PASS", ""),
        (TOKENS, [100] * 5, [79] * 5, "IMPROVEMENT", ""),
        (TOKENS, [0] * 5, [1] * 5, "REGRESSION", ""),
        (TOKENS, [100] * 5, SCATTERED, "REGRESSION", ""),
        (TOKENS, [60, 80, 100, 140, 190], [70, 100, 135, 170, 200], "PASS", "within the runs' noise"),
        (TOKENS, [100, 100], [300, 900], "REGRESSION", "too few runs"),
        (TOKENS, [100] * 3, [100, None, None], "ERROR", "known only in 1 of 3 runs, so it cannot be judged"),
        (TOKENS, [100] * 3, [200, 200, None], "REGRESSION", "known only in 2 of 3 runs; too few runs"),
        (TOKENS._replace(worse="lower"), [100] * 5, [50] * 5, "REGRESSION", ""),
        (PROOF, [100] * 5, [150] * 5, "PASS", ""),
        (PROOF, [100] * 5, [150.01] * 5, "REGRESSION", ""),
        (PROOF, [1] * 5, [11] * 5, "PASS", "within the noise floor"),
        (PROOF, [100] * 3, [1, 1, None], "REGRESSION", "no longer always reached: only in 2 of 3 runs"),
        (PROOF, [None], [100], "IMPROVEMENT", "not known before"),
    ],
)
def test_each_rule(metric, before, after, verdict, words):
    result = judged(metric, before, after)
    said = "; ".join(map(worded, result.notes))
    assert result.verdict == verdict and (words in said if words else not said)


def test_unchanged_noisy_runs_seldom_raise_an_alarm():
    rng = random.Random(7)
    samples = ([[1000 * rng.lognormvariate(0, 0.15) for _ in range(5)] for _ in "ab"] for _ in range(2000))
    assert sum(judged(TOKENS, *pair).verdict == "REGRESSION" for pair in samples) <= 20


figures = st.sampled_from([1, 20, 60, 100, 124, 126, 151, 300, 3000])
samples = st.tuples(
    st.lists(figures, min_size=1, max_size=8), st.lists(figures | figures | st.none(), min_size=1, max_size=8)
)


@settings(max_examples=4)
@given(st.lists(samples, min_size=12, max_size=12))
@example([([100] * 5, SCATTERED), ([100] * 8, [100] * 5 + [900] * 3), ([100] * 3, [None] * 3)])
@pytest.mark.thorough
def test_compare_periods_and_trends_give_the_judges_verdict(pairs):
    with tempfile.TemporaryDirectory() as folder:
        log = LogBuilder(Store(Path(folder)))
        for number, pair in enumerate(pairs):
            for day, label in enumerate(("base", "head")):
                for value in pair[day]:
                    at = T0 + day * DAY_NS + log.count * 10**9
                    log.add_run(str(number), tokens=value, proof_ms=value, answer_ms=1, label=label, at=at)
        history, limits = replay(log.store), CompareSettings()
        compared = judge_patch(
            history, PatchOptions(Revision("base", None), Revision("head", None), limits)
        ).changes
        periods = build_summary(
            history, SummaryOptions(Selection("2026-02-01T00:00:00Z"))
        ).previous_period.changes
        histories = build_trends(history, Selection(), limits).scenarios
    by_compare, by_periods = (
        {(c.scenario_id, c.metric): c.verdict for c in own} for own in (compared, periods)
    )
    names = {"DRIFT": "REGRESSION", "STEADY": "PASS", "IMPROVEMENT": "IMPROVEMENT", None: "ERROR"}
    by_trends = {(h.scenario_id, trend.metric): names[trend.verdict] for h in histories for trend in h.trends}
    for number, pair in enumerate(pairs):
        for metric in (TOKENS, PROOF):
            key = str(number), metric.name
            given_verdicts = {by_compare[key], by_periods.get(key, "PASS"), by_trends[key]}
            assert given_verdicts == {judged(metric, *pair).verdict}, (metric.name, pair)
