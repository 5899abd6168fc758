"""A comparison's headline, and its savings in each scenario."""

from dataclasses import dataclass

from markupsafe import Markup

from spanbench_analyzer.comparison import METRICS, Comparison, Figures, Saving, ScenarioResult
from spanbench_analyzer.html.charts import Chart, Range, Scale, Symbol
from spanbench_analyzer.html.room import Room
from spanbench_analyzer.render.document import UNKNOWN, interval, percent

_SCENARIOS = 100
_EDGE = 100  # No saving is larger. A larger loss is cut off, and marked.


@dataclass(frozen=True)
class Figure:
    metric: str
    figures: Figures
    tone: str  # "win", "loss", "even" or "unknown".
    words: str
    chart: Markup | None


@dataclass(frozen=True)
class Savings:
    comparison: Comparison
    totals: list[Figure]
    tally: dict[str, int]  # Scenarios by the tone of their token saving.
    rows: list[tuple[ScenarioResult, list[Figure]]]


def savings_of(comparison: Comparison, room: Room) -> Savings:
    scale = Scale([-_EDGE, _EDGE], lambda value: f"{value:z.0f}%")
    tones = [_tone(result.token_proxy) for result in comparison.scenarios]
    # Losses first, and one from a baseline of 0, which has no percentage, before all others.
    ranked = sorted(
        comparison.scenarios,
        key=lambda s: (_tone(s.token_proxy) != "loss" or s.savings_pct is not None, s.savings_pct or 0),
    )
    half = room.limit(_SCENARIOS // 2)
    shown = ranked if len(ranked) <= 2 * half else ranked[:half] + ranked[-half:]
    room.note(len(shown), len(ranked), f"Savings by scenario in {comparison.mode}", "the worst and the best")
    known = [metric for metric in METRICS if getattr(comparison, metric).scenario_count]
    return Savings(
        comparison,
        [_total(name, getattr(comparison, name), scale) for name in METRICS if name in (*known, METRICS[0])],
        {tone: tones.count(tone) for tone in ("win", "loss", "even", "unknown")},
        [(s, [_bar(name, getattr(s, name), scale) for name in known]) for s in shown],
    )


def _tone(figures: Figures) -> str:
    before, after = figures.baseline, figures.candidate
    if before is None or after is None:
        return "unknown"
    return "win" if after < before else "loss" if after > before else "even"


def _words(figures: Figures) -> str:
    tone = _tone(figures)
    if tone in ("even", "unknown"):
        return "no change" if tone == "even" else UNKNOWN
    if figures.savings_pct is None:
        return "up from 0"
    return f"{percent(abs(figures.savings_pct))} {'less' if tone == 'win' else 'more'}"


def _bar(metric: str, figures: Figures, scale: Scale) -> Figure:
    tone, chart = _tone(figures), Chart.lane(scale, 16)
    if tone in ("win", "loss"):
        saved = figures.savings_pct
        chart.bar(-_EDGE if saved is None else max(saved, -_EDGE), tone)
        if saved is None or saved < -_EDGE:
            chart.symbols([Symbol(-_EDGE, 0, "beyond", "The bar is cut off")])
    return Figure(metric, figures, tone, _words(figures), chart.svg())


def _total(metric: str, saving: Saving, scale: Scale) -> Figure:
    tone, drawing = _tone(saving), None
    if saving.savings_pct is not None:
        chart = Chart.lane(scale, 22, labelled=True)
        low, high = saving.ci95 or (saving.savings_pct, saving.savings_pct)
        if saving.ci95:
            style = "interval " + ("win" if low > 0 else "loss" if high < 0 else "even")
            chart.ranges([Range(max(low, -_EDGE), max(high, -_EDGE), style, interval(saving.ci95))], 10)
        if min(low, saving.savings_pct) < -_EDGE:
            chart.symbols([Symbol(-_EDGE, 0, "beyond", "It goes on past the scale")])
        if saving.savings_pct >= -_EDGE:
            chart.symbols([Symbol(saving.savings_pct, 0, "estimate", f"{percent(saving.savings_pct)} saved")])
        drawing = chart.svg()
    return Figure(metric, saving, tone, _words(saving), drawing)
