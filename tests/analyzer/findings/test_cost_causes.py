"""What a dearer run is laid to."""

import pytest
from msgspec import structs

from spanbench_analyzer.engine.replay import open_store
from spanbench_analyzer.findings.gate.runs import Runs
from spanbench_analyzer.findings.gate.scenarios import judge_runs
from spanbench_analyzer.render.wording import worded
from spanbench_collector.log.files import write_whole
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_core.errors import InputError
from spanbench_core.fields import convert
from spanbench_core.settings.check import CompareSettings
from spanbench_scenarios.scenario import Scenario
from support.product import T0

USUAL = {
    "model": "claude-sonnet-4-5",
    "input_tokens": 10_000,
    "cached_tokens": 8000,
    "output_tokens": 10,
    "cache_write_tokens": 1000,
}
LATE, EARLY = {"broken_prefix": ("system", 9000)}, {"broken_prefix": ("system", 5)}


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (
            LATE,
            EARLY | {"cached_tokens": 0},
            "the system prompt now differs from one call to the next, at character 5, so the cache is never read",
        ),
        (
            LATE,
            LATE | {"cached_tokens": 0, "cache_write_tokens": 0},
            "nothing is written to the cache any more",
        ),
        (LATE, LATE | {"cached_tokens": 2000}, "2,000 tokens are read from the cache, where 8,000 were"),
        (
            {},
            LATE | {"input_tokens": 20_000, "prompt_chars": 40_000},
            "the user's messages grew from 0 to 10,000 tokens",
        ),
        ({}, {"hour_write_tokens": 1000}, "the cache is now written for an hour"),
        ({}, {"output_tokens": 900}, "the output grew from 10 to 900 tokens"),
        ({}, {"model": "homespun"}, "the cost is not known, as homespun has no known price"),
    ],
)
def test_the_first_cause_that_is_named(store, before, after, said):
    runs = Run(Scenario("s"), "m"), Run(Scenario("s"), "m")
    for run, own in zip(runs, (before, after), strict=True):
        spans = [run.llm_span(LlmCall(**USUAL | own), T0, T0 + 1, {}), run.end_span(T0, T0 + 2, "ok", {})]
        write_whole(store, run.run_id, spans)
    ids = [[run.run_id] for run in runs]
    (case,) = judge_runs(
        Runs(open_store(store), ids[0] + ids[1]), *ids, structs.asdict(CompareSettings()), ["cost_usd"]
    )
    (cost,) = (change for change in case.metrics if change.metric == "cost")
    assert cost.verdict in ("REGRESSION", "ERROR") and worded(cost.notes[0]).startswith(said)


def test_no_setting_switches_the_cap_off():
    with pytest.raises(InputError, match="result_cap_tokens"):
        convert({"result_cap_tokens": 0}, CompareSettings, "spanbench.toml")
