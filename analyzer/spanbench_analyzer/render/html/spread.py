"""The spread of each scenario's runs: a dot for each, with the median and the outliers marked."""

from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings.runs.spread import Modes, Sample, samples_of
from spanbench_analyzer.findings.summary import Outlier
from spanbench_analyzer.render.figures import counted, number
from .charts import Chart, Scale, Symbol
from .limits import PageLimits

_SCENARIOS = 24
_MODES = 6
_DOTS = 40
_JITTER = (0, 0.4, -0.4, 0.2, -0.2)  # So that equal runs do not hide one another.


class Spread(NamedTuple):
    scenario_id: str
    lanes: dict[str, dict[str, Markup]]  # By metric, then mode.


def spreads_of(scenarios: dict[str, Modes], outliers: list[Outlier], limits: PageLimits) -> list[Spread]:
    """Only of scenarios with repeated ok runs. Those with outliers come first."""
    odd = {(outlier.run_id, outlier.metric) for outlier in outliers}
    with_outliers = {outlier.scenario_id for outlier in outliers if outlier.run_id}
    repeated = [
        name
        for name, modes in scenarios.items()
        if any([run["status"] for run in runs].count("ok") > 1 for runs in modes.values())
    ]
    repeated.sort(key=lambda name: name not in with_outliers)
    shown = limits.first(repeated, _SCENARIOS, "Scenarios in the spread of runs", "those with outliers first")
    spreads, drawn, total, most = [], 0, 0, limits.scaled(_DOTS)
    for name in shown:
        what = f"Modes in the spread of {name}"
        modes = limits.first(list(scenarios[name].items()), _MODES, what, "in order of name")
        lanes = {}
        for metric, samples in samples_of(dict(modes)).items():
            lanes[metric] = _lanes(samples, {run for run, own in odd if own == metric}, most)
            drawn += sum(min(len(sample.points), max(most, 2)) for sample in samples.values())
            total += sum(len(sample.points) for sample in samples.values())
        spreads.append(Spread(name, lanes))
    limits.note(drawn, total, "Dots in the spread of runs", "evenly by rank, with the lowest and the highest")
    return spreads


def _lanes(samples: dict[str, Sample], odd: set[str | None], most: int) -> dict[str, Markup]:
    scale = Scale(sample.points[-1][0] for sample in samples.values())
    lanes = {}
    for place, (mode, (sample, middle)) in enumerate(samples.items(), 1):
        steps = min(len(sample), max(most, 2))
        shown = [sample[step * (len(sample) - 1) // max(steps - 1, 1)] for step in range(steps)]
        dots = [
            (value, _JITTER[index % len(_JITTER)], f"{number(value)}, run {run}")
            for index, (value, run) in enumerate(shown)
            if run not in odd
        ]
        marks = [Symbol(v, 0, "outlier", f"Outlier: {number(v)}, run {r}") for v, r in shown if r in odd]
        chart = Chart.lane(scale, 24, labelled=place == len(samples))
        chart.dots(dots, "runs").symbols([Symbol(middle, 0, "median", f"Median: {number(middle)}"), *marks])
        extent = f"from {number(sample[0][0])} to {number(sample[-1][0])}"
        lanes[mode] = chart.svg(f"{counted(len(sample), 'run')} {extent}, median {number(middle)}")
    return lanes
