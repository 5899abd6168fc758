"""What a page's baseline and check say, and tables of many pages."""

from collections.abc import Sequence

from spanbench_analyzer.findings.http.changes import PageChange
from spanbench_analyzer.findings.http.checks import Check, Measurement
from spanbench_analyzer.findings.http.pages import HttpEntry
from spanbench_analyzer.findings.trends import PageHistory
from spanbench_analyzer.forge.history import PastCheck
from spanbench_analyzer.metrics import HTTP_KEYS, HTTP_METRICS
from spanbench_analyzer.render.figures import UNKNOWN, number, short_revision
from spanbench_analyzer.render.formats.document import Block, Bullets, Heading, Paragraph, Table
from spanbench_analyzer.render.formats.junit import Case
from spanbench_core.settings.service import UNNAMED
from .reasons import LABELS, amount, change_text, delta, over_ceiling, problem_text, route_reasons

_MAX_ASSETS_SHOWN = 20


def baseline_blocks(baseline: Measurement) -> list[Block]:
    figures = [(metric, getattr(baseline, name)) for name, metric in HTTP_METRICS.items()]
    rows = [
        [LABELS[metric.key], amount(value, metric.unit)] for metric, value in figures if value is not None
    ]
    return [
        Heading(f"Baseline: {_title(baseline)}", 1),
        Table(["Metric", "Baseline"], rows),
        *_spread({"Baseline": baseline}),
        *bullets(baseline.caveats),
    ]


def ceiling_warnings(baseline: Measurement) -> list[str]:
    return [
        f"{over_ceiling(baseline, metric)}, so checks will fail. The setting {HTTP_KEYS[metric].name} raises it."
        for metric in baseline.over_ceiling
    ]


def check_blocks(check: Check) -> list[Block]:
    rows = [
        [LABELS[c.metric], amount(c.baseline, c.unit), amount(c.current, c.unit), delta(c.delta_pct)]
        for c in check.metrics
    ]
    return [
        Heading(f"Check: {_title(check.current)}", 1),
        Paragraph(" ".join(route_reasons(check)) or "Nothing got worse."),
        Table(["Metric", "Baseline", "Current", "Delta"], rows),
        Paragraph(f"Verdict: {check.verdict}"),
        *bullets([text for text in findings(check) if text not in route_reasons(check)] + check.caveats),
        *assets_table(check),
        *_spread({"Baseline": check.baseline, "Current": check.current}),
        *([Paragraph(_provenance(check, check.baseline))] if check.baseline else []),
    ]


def findings(check: Check) -> list[str]:
    """Why the verdict is not PASS."""
    if check.problem:
        return [problem_text(check)]
    found = []
    for change in check.metrics:
        label, ratio = LABELS[change.metric], check.current.thresholds.get(HTTP_KEYS[change.metric].threshold)
        if change.metric in check.current.over_ceiling:
            found.append(f"{over_ceiling(check.current, change.metric)}.")
        elif change.metric == "tail" and change in check.reasons:
            found.append(f"{change_text(check, change)}.")
        elif change.metric in check.regressed:
            found.append(f"{label} is over {ratio:g} × the baseline ({delta(change.delta_pct)}).")
        elif change.metric in check.improved:
            found.append(f"{label} improved by more than {ratio:g} × ({delta(change.delta_pct)}).")
    return found


def junit_case(check: Check) -> Case:
    message = " ".join(findings(check) + check.caveats) or "Within every threshold."
    return Case(check.current.task, check.current.name or check.url, check.verdict, message)


def history_line(check: PastCheck) -> str:
    named = [
        f"{m.page} ({', '.join(m.metrics)})" if m.metrics else m.page
        for m in check.moved
        if m.verdict == check.verdict
    ]
    pages = ", ".join(named[:3]) + (f" and {len(named) - 3} more" if named[3:] else "")
    at = f" at {short_revision(check.revision)}" if check.revision else ""
    return f"{check.file} — {check.verdict}  {pages or check.name or check.url}{at}"


def page_title(page: HttpEntry | PageHistory | Measurement | PageChange) -> str:
    if page.service not in (None, UNNAMED):
        return f"{page.service}: {page.name}"
    return page.name or (page.url if page.method in (None, "GET") else f"{page.method} {page.url}")


def http_blocks(entries: Sequence[HttpEntry]) -> list[Block]:
    if not entries:
        return []
    columns = ["Page", "Newest", "TTFB ms", "Total ms", "Bytes", "Checks", "Regressions", "Errors"]
    rows = [
        [
            page_title(entry),
            entry.verdict or (UNKNOWN if entry.problem else "baseline"),
            *map(
                number,
                (
                    entry.ttfb_ms,
                    entry.total_ms,
                    entry.assets_bytes or entry.size_bytes,
                    sum(entry.verdict_counts.values()),
                ),
            ),
            *(number(entry.verdict_counts[verdict]) for verdict in ("REGRESSION", "ERROR")),
        ]
        for entry in entries
    ]
    notes = [
        f"{page_title(entry)}: {note}"
        for entry in entries
        for note in (entry.problem and f"{entry.problem}.", *entry.caveats)
        if note
    ]
    return [Heading("HTTP"), Table(columns, rows, "llrrrrrr"), *([Bullets(notes)] if notes else [])]


def page_changes_blocks(pages: Sequence[PageChange], every_row: bool) -> list[Block]:
    rows, notes = [], []
    for page in pages:
        moved = [c for c in page.metrics if c.metric in page.regressed + page.improved or c.accepted]
        shown = moved or (
            [c for c in page.metrics if c.metric in ("total", "assets")]
            if every_row or page.verdict != "PASS"
            else []
        )
        rows += [
            [
                page.verdict,
                page_title(page),
                c.metric,
                amount(c.baseline, c.unit),
                amount(c.current, c.unit),
                delta(c.delta_pct),
            ]
            for c in shown
        ]
        notes += [f"{page_title(page)}: {note}" for note in page_notes(page)]
    table = Table(["verdict", "page", "metric", "before", "after", "change"], rows, "lllrrr")
    return [*([table] if rows else []), *bullets(notes)]


def page_notes(page: PageChange) -> list[str]:
    accepted = [
        f"{change.metric} is accepted: {change.accepted}" for change in page.metrics if change.accepted
    ]
    return [*([f"{page.problem}."] if page.problem else []), *accepted, *page.caveats]


def _title(measurement: Measurement) -> str:
    return f"{measurement.name} ({measurement.url})" if measurement.name else page_title(measurement)


def bullets(items: list[str]) -> list[Block]:
    return [Bullets(items)] if items else []


def assets_table(check: Check) -> list[Block]:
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
                rows.append([f"{side} {LABELS[metric]}", *figures])
    return [Table(["Spread", "Samples", "95% interval of the median", "p95"], rows)] if rows else []


def _provenance(check: Check, baseline: Measurement) -> str:
    if baseline.purpose == "against":
        return f"Compared with {baseline.url}, sampled in turn."
    revision = f", at {short_revision(baseline.revision)}" if baseline.revision else ""
    file = f" ({check.baseline_file})" if check.baseline_file else ""
    return f"Compared with the baseline of {baseline.timestamp}{revision}{file}."
