"""The runs behind the summary, by scenario and mode, in the order in which the page shows them."""

from collections import defaultdict

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.findings.runs.cells import TIMES
from spanbench_analyzer.findings.summary import Summary, selected_runs

RUN_METRICS = ("token_proxy", *TIMES)

Modes = dict[str, list[Row]]


def runs_by_scenario(replay: Replay, summary: Summary) -> dict[str, Modes]:
    """Each mode's newest revision, oldest run first. The baseline mode leads, as do the worst savings."""
    scenarios: dict[str, Modes] = defaultdict(lambda: defaultdict(list))
    for row in selected_runs(replay, summary.options).sql(
        f"""SELECT run_id, scenario_id, scenario_name, mode, status, wall_ms, setup_ms, tool_calls, notes,
            {", ".join(RUN_METRICS)}
        FROM _current_runs ORDER BY scenario_id, mode <> $1, mode, started_at NULLS FIRST, run_id""",
        [summary.baseline_mode],
    ):
        scenarios[row["scenario_id"]][row["mode"]].append(row)
    worst: dict[str, float] = defaultdict(lambda: 101)
    for comparison in summary.comparisons:
        for result in comparison.scenarios:
            worst[result.scenario_id] = min(worst[result.scenario_id], result.savings_pct or 0)
    return {name: dict(scenarios[name]) for name in sorted(scenarios, key=worst.__getitem__)}
