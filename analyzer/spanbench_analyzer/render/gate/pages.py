"""What a page's baseline and check say, and tables of many pages."""

from collections.abc import Sequence

from spanbench_analyzer.findings.gate.measurements import Measurement
from spanbench_analyzer.findings.gate.pages import HttpEntry, NewestCheck
from spanbench_analyzer.findings.gate.result import Change, RouteCase
from spanbench_analyzer.findings.trends import PageHistory
from spanbench_analyzer.forge.history import PastCheck
from spanbench_analyzer.render.figures import UNKNOWN, counted, number, percent, short_revision
from spanbench_analyzer.render.formats.document import Block, Heading, Paragraph, Table
from spanbench_analyzer.render.formats.junit import JunitCase
from spanbench_analyzer.render.lists import bullets, only_columns
from spanbench_analyzer.render.wording import few, worded
from spanbench_core.metrics import BY_KEY, HTTP_METRICS
from spanbench_core.settings.service import ASSETS, SERVER, UNNAMED
from .reasons import amount, delta, doubts_of, label, over_ceiling, reasons_of

_MAX_ASSETS_SHOWN = 20


def page_baseline_blocks(baseline: Measurement) -> list[Block]:
    rows = [
        [label(m.key), amount(baseline.figures[n], m.unit)]
        for n, m in HTTP_METRICS.items()
        if n in baseline.figures
    ]
    return [
        Heading(f"Baseline: {_title(baseline)}", 1),
        Table(["Metric", "Baseline"], rows),
        *_spread({"Baseline": baseline}),
        *bullets(baseline.caveats),
    ]


def ceiling_warnings(baseline: Measurement) -> list[str]:
    return [
        f"{over_ceiling(metric.key, baseline.figures[metric.name], baseline.thresholds[metric.name])}, "
        f"so checks will fail. The setting {metric.name} raises it."
        for metric in map(BY_KEY.__getitem__, baseline.over_ceiling)
    ]


def page_blocks(check: RouteCase) -> list[Block]:
    rows = [
        [label(c.metric), amount(c.baseline, c.unit), amount(c.current, c.unit), delta(c.delta_pct)]
        for c in check.metrics
    ]
    return [
        Heading(f"Check: {_title(check.current)}", 1),
        Paragraph(" ".join(reasons_of(check)) or "Nothing got worse."),
        Table(["Metric", "Baseline", "Current", "Delta"], rows),
        Paragraph(f"Verdict: {check.verdict}"),
        *bullets(doubts_of(check)),
        *assets_table(check),
        *_spread({"Baseline": check.baseline, "Current": check.current}),
        *([Paragraph(_provenance(check, check.baseline))] if check.baseline else []),
    ]


def junit_case(check: RouteCase) -> JunitCase:
    message = " ".join(reasons_of(check) + doubts_of(check)) or "Within every threshold."
    return JunitCase(check.current.task, check.name or check.url, check.verdict, message)


def history_line(check: PastCheck) -> str:
    named = [
        f"{m.page} ({', '.join(m.metrics)})" if m.metrics else m.page
        for m in check.moved
        if m.verdict == check.verdict
    ]
    pages = ", ".join(named[:3]) + (f" and {len(named) - 3} more" if named[3:] else "")
    at = f" at {short_revision(check.revision)}" if check.revision else ""
    return f"{check.file} — {check.verdict}  {pages or check.name or check.url}{at}"


def page_title(page: HttpEntry | PageHistory | Measurement | RouteCase) -> str:
    if page.service not in (None, UNNAMED):
        return f"{page.service}: {page.name}"
    return page.name or (page.url if page.method in (None, "GET") else f"{page.method} {page.url}")


def check_alarms(checks: Sequence[NewestCheck], pages: Sequence[HttpEntry | PageHistory]) -> list[str]:
    """About each service's newest check, and each page's newest measurement."""
    down = [page for page in pages if isinstance(page, HttpEntry) and page.problem]
    verdicts = [(page_title(page), page.verdict) for page in pages if page not in down]
    for case in (case for check in checks for case in check.scenarios):
        metrics = few([label(metric).lower() for metric in case.regressed])
        verdicts.append((f"{case.name} ({metrics})" if metrics else f"{case.name}", case.verdict))
    worse, unjudged = (
        [name for name, own in verdicts if own == verdict] for verdict in ("REGRESSION", "ERROR")
    )
    return [
        *[f"{few(worse)} got worse in the newest check: REGRESSION."] * bool(worse),
        *(
            f"The newest check of {check.service} could not be judged, which is an ERROR: {worded(check.problem)}."
            for check in checks
            if check.problem
        ),
        *[f"{few(unjudged)} could not be judged in the newest check: ERROR."] * bool(unjudged),
        *(
            f"{few([*map(page_title, down)])} failed or could not be judged in the newest check: "
            f"{worded(page.problem)}."
            for page in down[:1]
        ),
    ]


def http_blocks(entries: Sequence[HttpEntry]) -> list[Block]:
    if not entries:
        return []
    columns = ["Page", "Newest", "What got worse", "Total ms", "p95 ms", "Queries", "Failed replies", "Bytes"]
    table = Table(
        [*columns, "Checks", "Regressions", "Not judged"], [*map(_entry_row, entries)], "lll" + "r" * 8
    )
    kept = [any(row[place] for row in table.rows) for place in range(len(table.columns))]
    notes = [
        f"{page_title(entry)}: {worded(note)}"
        for entry in entries
        for note in (entry.problem and f"{worded(entry.problem)}.", *entry.caveats)
        if note
    ]
    return [Heading("HTTP"), only_columns(table, kept), *bullets(notes)]


def _entry_row(entry: HttpEntry) -> list[str]:
    worse = "; ".join(map(worse_text, entry.reasons))
    figures = (
        entry.total_ms,
        entry.total_p95_ms,
        entry.db_queries,
        entry.error_pct,
        entry.assets_bytes or entry.size_bytes,
    )
    cells = ["" if figure is None else number(figure) for figure in figures]
    cells[3] = "" if entry.error_pct is None else percent(entry.error_pct)
    counts = (
        sum(entry.verdict_counts.values()),
        *(entry.verdict_counts[own] for own in ("REGRESSION", "ERROR")),
    )
    verdict = entry.verdict or (UNKNOWN if entry.problem else "baseline")
    return [page_title(entry), verdict, worse, *cells, *map(number, counts)]


def worse_text(change: Change) -> str:
    if change.baseline is None and change.current is None:
        return change.loss or label(change.metric)
    sides = (amount(value, change.unit) for value in (change.baseline, change.current) if value is not None)
    return f"{label(change.metric)} {' → '.join(sides)}"


def pages_text(entries: Sequence[HttpEntry]) -> str:
    """Such as "3 routes and 1 page". The assets and the server are neither."""
    routes = sum(entry.service is not None and entry.name not in (ASSETS, SERVER) for entry in entries)
    counts = {"route": routes, "page": sum(entry.service is None for entry in entries)}
    return " and ".join(counted(count, kind) for kind, count in counts.items() if count) or "the assets"


def _title(measurement: Measurement) -> str:
    return f"{measurement.name} ({measurement.url})" if measurement.name else page_title(measurement)


def assets_table(check: RouteCase) -> list[Block]:
    grown = check.grown_assets
    rows = []
    for asset in grown[:_MAX_ASSETS_SHOWN]:
        before = "new" if asset.baseline_bytes is None else amount(asset.baseline_bytes, "bytes")
        rows.append([asset.asset, before, amount(asset.current_bytes, "bytes")])
    if len(grown) > len(rows):
        rows.append([f"and {len(grown) - len(rows)} more", "", ""])
    return [Table(["Asset that grew", "Baseline", "Current"], rows)] if rows else []


def _spread(sides: dict[str, Measurement | None]) -> list[Block]:
    rows = []
    for side, measurement in sides.items():
        for metric in ("ttfb", "total"):
            low, high, p95 = (
                getattr(measurement, f"{metric}_{end}_ms", None) for end in ("low", "high", "p95")
            )
            if measurement and low is not None:
                figures = (
                    number(measurement.sample_count),
                    f"{number(low)} to {number(high)} ms",
                    amount(p95, "ms"),
                )
                rows.append([f"{side} {label(metric)}", *figures])
    return [Table(["Spread", "Samples", "95% interval of the median", "p95"], rows)] if rows else []


def _provenance(check: RouteCase, baseline: Measurement) -> str:
    if baseline.purpose == "against":
        return f"Compared with {baseline.url}, sampled in turn."
    revision = f", at {short_revision(baseline.revision)}" if baseline.revision else ""
    file = f" ({check.baseline_file})" if check.baseline_file else ""
    return f"Compared with the baseline of {baseline.timestamp}{revision}{file}."
