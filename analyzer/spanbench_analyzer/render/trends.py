"""Blocks for `analyze trends`."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from spanbench_analyzer.findings.trends import ChangePoint, Trend, Trends
from spanbench_core.metrics import METRICS
from spanbench_core.notes import Note
from .figures import counted, moved, number, percent, period_text, short_revision
from .formats.document import Block, Bullets, Heading, Paragraph
from .gate.pages import check_alarms, page_title
from .gate.reasons import amount
from .lists import bullets, tables
from .wording import worded

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 30
_MAX_LONE = 5
_MAX_SHOWN = 3
_MIN_RANGE = 0.5  # Of the lowest value. Stretched to the full height, any noise looks like news.


def trends_blocks(trends: Trends, in_full: bool) -> list[Block]:
    histories = [(page_title(page), page.trends, page.caveats) for page in trends.http]
    histories += [(f"{s.scenario_id} in {s.mode}", s.trends, s.caveats) for s in trends.scenarios]
    scope = f"{counted(len(trends.http), 'page')} and {counted(len(trends.scenarios), 'scenario-mode pair')}"
    scope += f"{period_text(trends.since, trends.until)}."
    drifts = [f"{title}: {drift_text(t)}" for title, own, _ in histories for t in own if t.verdict == "DRIFT"]
    alarms = map(Paragraph, check_alarms(trends.checks, trends.http))
    blocks: list[Block] = [Heading("spanbench trends", 1), *alarms]
    if drifts:
        blocks += [Paragraph(f"{scope} Drift past a gate's threshold:"), Bullets(drifts)]
    elif any(trend.verdict for _, own, _ in histories for trend in own):
        blocks.append(Paragraph(f"{scope} Nothing has drifted past a gate's threshold."))
    else:
        blocks.append(Paragraph(f"{scope} No history is long enough for a drift yet."))
    # Each imported session is a scenario of its own, and their tables would bury the real histories.
    lone = [title for title, own, caveats in histories if not caveats and all(len(t.points) < 2 for t in own)]
    folded = set(lone) if len(lone) > _MAX_LONE else set()
    rest = [history for history in histories if history[0] not in folded]
    rest.sort(key=lambda history: not any(trend.verdict == "DRIFT" or trend.changes for trend in history[1]))
    for title, own, caveats in rest[: None if in_full else _MAX_SHOWN]:
        blocks += [Heading(title), *_history_blocks(own, caveats)]
    if not in_full and rest[_MAX_SHOWN:]:
        blocks.append(Paragraph(f"--verbose shows {len(rest) - _MAX_SHOWN:,} more."))
    if folded:
        blocks.append(Paragraph(f"{len(lone):,} histories of one point are not shown. --json has them."))
    return blocks


def _history_blocks(trends: list[Trend], caveats: list[Note]) -> list[Block]:
    rows = []
    for t in trends:
        ends = (
            amount(end, "USD") if METRICS[t.metric].unit == "USD" else number(end)
            for end in (t.first, t.newest)
        )
        figures = number(len(t.points)), *ends, percent(t.drift_pct, True)
        history = sparkline([point.value for point in t.points])
        rows.append([METRICS[t.metric].title, history, *figures, t.verdict or ""])
    table = tables(["metric", "history", "points", "first", "newest", "drift", "verdict"], rows, "llrrrrl")
    notes = [change_text(trend.metric, change) for trend in trends for change in trend.changes]
    notes += [f"Caveat: {worded(caveat)}" for caveat in caveats]
    return table + bullets(notes)


def drift_text(trend: Trend) -> str:
    doubt, metric = f" ({worded(trend.note)})" if trend.note else "", METRICS[trend.metric]
    return (
        f"{metric.label} {moved(trend.first, trend.newest, metric.unit)} since {trend.first_timestamp[:10]}, "
        f"from {amount(trend.first, metric.unit)} to {amount(trend.newest, metric.unit)}{doubt}"
    )


def change_text(metric: str, change: ChangePoint) -> str:
    unit = METRICS[metric].unit
    if change.revision is None:
        place = f"at {change.timestamp}"
    elif change.revision == change.previous_revision:
        place = f"within {short_revision(change.revision)}, at {change.timestamp}"
    else:
        after = f" (after {short_revision(change.previous_revision)})" if change.previous_revision else ""
        place = f"at {short_revision(change.revision)}{after} on {change.timestamp[:10]}"
    return (
        f"{METRICS[metric].label} changed {place}: {amount(change.before, unit)} to {amount(change.after, unit)} "
        f"({moved(change.before, change.after, unit)})"
    )


def sparkline(values: Sequence[float]) -> str:
    """Oldest first. In a long history each character is the median of a stretch."""
    width = min(len(values), _WIDTH)
    edges = [len(values) * step // width for step in range(width + 1)]
    shown = [median(values[start:end]) for start, end in pairwise(edges)]
    low = min(shown)
    extent = max(max(shown) - low, low * _MIN_RANGE) or 1
    return "".join(_BARS[round((value - low) / extent * (len(_BARS) - 1))] for value in shown)
