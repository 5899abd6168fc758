"""The bill: spending by day and project, and a card for each of the costliest sessions."""

from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

from markupsafe import Markup

from spanbench_analyzer.findings.bill.sessions import CostlySession
from spanbench_analyzer.findings.bill.spending import Spending
from spanbench_analyzer.findings.bill.usage import Spent
from spanbench_analyzer.render.bill.usage import amount_text, usage_table
from spanbench_analyzer.render.figures import number, shortened
from spanbench_analyzer.render.formats.document import Table
from .charts import Chart, Range, Scale, compact
from .limits import PageLimits

# From the bottom of a chart up.
SOURCES = {
    "start": "the start",
    "summary": "summaries",
    "prompt": "prompts",
    "output": "its own replies",
    "tool": "tool results",
    "unexplained": "unexplained",
}
_DAYS = 366
_PROJECTS = 8
_COLUMNS = 150


class SessionCard(NamedTuple):
    session: CostlySession
    amount: str
    growth: Markup | None
    filling: Markup


class Bill(NamedTuple):
    days: Markup | None
    day_ends: list[str]
    earlier_days: int  # With spending, and before the chart begins.
    day_table: Table
    projects: list[tuple[str, str, Markup]]
    cards: list[SessionCard]


def bill_of(spending: Spending, sessions: list[CostlySession], limits: PageLimits) -> Bill:
    """In dollars, or in input tokens where no model has a price."""
    is_priced = bool(spending.total.cost_usd)
    amount = partial(amount_text, in_dollars=is_priced)

    def size(row: Spent) -> float:
        return (row.cost_usd if is_priced else row.input_tokens) or 0

    dated = {date.fromisoformat(day): row for row in spending.days if (day := row.keys["day"])}
    length = min(_DAYS, (max(dated) - min(dated)).days + 1) if dated else 0
    span = [max(dated) - timedelta(back) for back in reversed(range(length))]
    drawn = sum(day in dated for day in span)
    limits.note(drawn, len(dated), "Days in the chart of spending", "the newest")
    values = [(size(dated[day]), f"{day}: {amount(dated[day])}") if day in dated else (0, "") for day in span]
    scale = Scale((value for value, _ in values), lambda value: "$" * is_priced + compact(value))
    projects = limits.first(spending.projects, _PROJECTS, "Projects", "the costliest")
    widest = Scale(map(size, projects))
    shown = sessions[: limits.scaled(len(sessions))]
    limits.note(len(shown), spending.session_count, "Sessions", "the costliest")
    names = (shortened(row.keys["project"], 44) or "no project" for row in projects)
    bars = (Chart.lane(widest, 14).bar(size(row), "amount").svg() for row in projects)
    return Bill(
        Chart.history(len(span), scale, 120).columns(values).svg("Spending by day") if span else None,
        list(dict.fromkeys(map(str, span[:1] + span[-1:]))),
        len(dated) - drawn,
        usage_table(spending.days[::-1][:_DAYS]),
        list(zip(names, map(amount, projects), bars, strict=True)),
        [SessionCard(own, amount(own.spent), _growth(own), _filling(own)) for own in shown],
    )


def _growth(session: CostlySession) -> Markup | None:
    if not (layers := session.layers):
        return None
    step, peak = -(-len(layers) // _COLUMNS), max(sum(layer.values()) for layer in layers)
    # In a long session each column is the fullest call of a stretch.
    stretches = (layers[start : start + step] for start in range(0, len(layers), step))
    drawn = [max(stretch, key=lambda layer: sum(layer.values())) for stretch in stretches]
    chart = Chart.history(len(drawn), Scale([peak]), 100)
    chart.stacks([[(f"from-{name}", layer.get(name, 0)) for name in SOURCES] for layer in drawn])
    return chart.svg(f"The input of {len(layers)} model calls, which reached {number(round(peak))} tokens")


def _filling(session: CostlySession) -> Markup:
    ranges, start = [], 0.0
    for name, share in session.shares.items():
        ranges.append(Range(start, start := start + share, f"from-{name}", ""))
    return Chart((0, 100), (-1, 1), 14).ranges(ranges, 14).svg()
