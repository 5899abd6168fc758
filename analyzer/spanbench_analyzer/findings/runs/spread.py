"""The runs behind a summary, by scenario and mode, and how each metric spreads over them."""

from collections import defaultdict
from datetime import datetime
from statistics import median
from typing import NamedTuple

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.findings.summary import Summary, selected_runs
from spanbench_core.metrics import OUTLIER_METRICS, RUN_METRICS

Modes = dict[str, list[Row]]


class Sample(NamedTuple):
    points: list[tuple[float, str]]  # Each ok run's figure and id, lowest first.
    median: float


def samples_of(modes: Modes) -> dict[str, dict[str, Sample]]:
    """By metric, then mode. What no run knows is left out."""
    samples: dict[str, dict[str, Sample]] = defaultdict(dict)
    for name in OUTLIER_METRICS:
        for mode, runs in modes.items():
            known = (run for run in runs if run["status"] == "ok" and run[name] is not None)
            if points := sorted((run[name], run["run_id"]) for run in known):
                samples[name][mode] = Sample(points, median(value for value, _ in points))
    return samples


def runs_by_scenario(replay: Replay, summary: Summary) -> dict[str, Modes]:
    """Each mode's newest revision, oldest run first. The baseline mode leads, as do the worst savings.

    Scenarios that nothing is compared in follow by cost, and then the newest first.
    """
    scenarios: dict[str, Modes] = defaultdict(lambda: defaultdict(list))
    for row in selected_runs(replay, summary.options).sql(
        f"""SELECT run_id, scenario_id, scenario_name, mode, status, setup_ms, tool_calls, notes, started_at,
            known_cost_usd, known_input_tokens, {", ".join(RUN_METRICS)}
        FROM _current_runs ORDER BY scenario_id, mode <> $1, mode, started_at NULLS FIRST, run_id""",
        [summary.baseline_mode],
    ):
        scenarios[row["scenario_id"]][row["mode"]].append(row)
    worst: dict[str, float] = defaultdict(lambda: 101)
    for comparison in summary.comparisons:
        for result in comparison.scenarios:
            saved = getattr(result, comparison.headline).savings_pct or 0
            worst[result.scenario_id] = min(worst[result.scenario_id], saved)

    def order(name: str) -> tuple[float, ...]:
        runs = [run for own in scenarios[name].values() for run in own]
        costs = (-max(run[field] or 0 for run in runs) for field in ("known_cost_usd", "known_input_tokens"))
        newest = max(run["started_at"] or datetime.min for run in runs)
        return worst[name], *costs, (datetime.min - newest).total_seconds()

    return {name: dict(scenarios[name]) for name in sorted(scenarios, key=order)}
