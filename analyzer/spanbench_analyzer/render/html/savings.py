"""A comparison's headline, and its savings in each scenario."""

from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings.savings import Comparison, Figures, Saving, ScenarioResult
from spanbench_analyzer.render.figures import interval, moved
from spanbench_core.metrics import RUN_METRICS, SAVING_METRICS
from .charts import Chart, Range, Scale, Symbol, compact
from .limits import PageLimits

_SCENARIOS = 100
_EDGE = 100  # No saving is larger. A larger loss is cut off, and marked.
_FAR_EDGE = 9  # The same for an interval, as a multiple of the baseline.


class Figure(NamedTuple):
    metric: str
    figures: Figures
    tone: str  # "win", "loss", "even", "unsure" or "unknown".
    words: str
    chart: Markup | None


class Savings(NamedTuple):
    comparison: Comparison
    totals: list[Figure]
    tally: dict[str, int]  # Scenarios by the tone of their headline.
    rows: list[tuple[ScenarioResult, list[Figure]]]


def savings_of(comparison: Comparison, limits: PageLimits) -> Savings:
    scale = Scale([-_EDGE, _EDGE])
    headline = comparison.headline
    tones = [_tone(getattr(result, headline)) for result in comparison.scenarios]
    ranked = sorted(comparison.scenarios, key=lambda result: _worst_first(getattr(result, headline)))
    half = limits.scaled(_SCENARIOS // 2)
    shown = ranked if len(ranked) <= 2 * half else ranked[:half] + ranked[-half:]
    limits.note(
        len(shown), len(ranked), f"Savings by scenario in {comparison.mode}", "the worst and the best"
    )
    metrics = sorted(SAVING_METRICS, key=lambda name: name != headline)
    known = [metric for metric in metrics if getattr(comparison, metric).scenario_count]
    return Savings(
        comparison,
        [_total(name, getattr(comparison, name)) for name in metrics if name in (*known, "token_proxy")],
        {tone: tones.count(tone) for tone in ("win", "loss", "even", "unknown")},
        [(s, [_bar(name, getattr(s, name), scale) for name in known]) for s in shown],
    )


def _worst_first(figures: Figures) -> tuple[bool, float]:
    """A loss from a baseline of 0 has no percentage, and comes before all others."""
    return _tone(figures) != "loss" or figures.savings_pct is not None, figures.savings_pct or 0


def _tone(figures: Figures, metric: str = "token_proxy") -> str:
    before, after = figures.baseline, figures.candidate
    if before is None or after is None:
        return "unknown"
    is_win = (after < before) == (RUN_METRICS[metric].worse == "higher")
    return "even" if after == before else "win" if is_win else "loss"


def _words(metric: str, figures: Figures) -> str:
    return moved(figures.baseline, figures.candidate, RUN_METRICS[metric].unit)


def _bar(metric: str, figures: Figures, scale: Scale) -> Figure:
    tone, chart = _tone(figures, metric), Chart.lane(scale, 16)
    if tone in ("win", "loss"):
        saved = figures.savings_pct
        chart.bar(-_EDGE if saved is None else max(saved, -_EDGE), tone)
        if saved is None or saved < -_EDGE:
            chart.symbols([Symbol(-_EDGE, 0, "beyond", "The bar is cut off")])
    return Figure(metric, figures, tone, _words(metric, figures), chart.svg())


def _total(metric: str, saving: Saving) -> Figure:
    """A saving whose interval takes in zero is not dressed as a win or a loss."""
    saved, tone = saving.savings_pct, _tone(saving, metric)
    if saved is None:
        return Figure(metric, saving, tone, _words(metric, saving), None)
    low, high = saving.ci95 or (saved, saved)
    # As multiples of the baseline, which grow to the left as the bars' losses do.
    at, worst, best = (pct / 100 - 1 for pct in (saved, low, min(high, _EDGE)))
    left = max(min(worst, at, -2), min(-_FAR_EDGE, 2 * at))
    chart = Chart.lane(Scale([left], lambda value: f"{compact(-value)}×"), 22, labelled=True, origin=-1)
    if saving.ci95:
        tone = "unsure" if saving.could_be_chance else tone
        tip = interval(saving.ci95, RUN_METRICS[metric].unit)
        chart.ranges([Range(max(worst, left), best, tone, tip)], 10)
    if worst < left:
        chart.symbols([Symbol(left, 0, "beyond", "The interval goes on")])
    chart.symbols([Symbol(at, 0, "estimate", _words(metric, saving))])
    return Figure(metric, saving, tone, _words(metric, saving), chart.svg())
