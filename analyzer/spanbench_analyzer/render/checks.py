"""What a baseline and a check say, on the terminal and in their brain files."""

from collections.abc import Sequence
from decimal import Decimal

from spanbench_analyzer.findings.http.checks import Check, Measurement
from spanbench_analyzer.findings.http.pages import HttpEntry
from spanbench_analyzer.findings.trends import PageHistory
from spanbench_analyzer.metrics import HTTP_METRICS
from .figures import UNKNOWN, number, percent, short_revision
from .formats.document import Block, Bullets, Heading, Paragraph, Table
from .formats.junit import Case
from .formats.markdown import to_markdown

_LABELS = {metric.key: metric.label[0].upper() + metric.label[1:] for metric in HTTP_METRICS.values()}
_MAX_ASSETS_SHOWN = 20


def report_markdown(result: Check | Measurement, evidence: str) -> str:
    """A baseline's or a check's brain file."""
    if isinstance(result, Measurement):
        return to_markdown(baseline_blocks(result), {**_baseline_fields(result), "evidence": evidence})
    return to_markdown(check_blocks(result), {**_check_fields(result), "evidence": evidence})


def baseline_blocks(baseline: Measurement) -> list[Block]:
    figures = [(metric, getattr(baseline, name)) for name, metric in HTTP_METRICS.items()]
    rows = [
        [_LABELS[metric.key], _amount(value, metric.unit)] for metric, value in figures if value is not None
    ]
    return [
        Heading(f"Baseline: {_title(baseline)}", 1),
        Table(["Metric", "Baseline"], rows),
        *_spread({"Baseline": baseline}),
        *_bullets(baseline.caveats),
    ]


def ceiling_warnings(baseline: Measurement) -> list[str]:
    return [
        f"{_over_ceiling(baseline, metric)}, so checks will fail. The setting {metric}_ms raises it."
        for metric in baseline.over_ceiling
    ]


def check_blocks(check: Check) -> list[Block]:
    rows = [
        [_LABELS[c.metric], _amount(c.baseline, c.unit), _amount(c.current, c.unit), _delta(c.delta_pct)]
        for c in check.metrics
    ]
    return [
        Heading(f"Check: {_title(check.current)}", 1),
        Table(["Metric", "Baseline", "Current", "Delta"], rows),
        Paragraph(f"Verdict: {check.verdict}"),
        *_bullets(findings(check) + check.caveats),
        *_assets(check),
        *_spread({"Baseline": check.baseline, "Current": check.current}),
        *([Paragraph(_provenance(check, check.baseline))] if check.baseline else []),
    ]


def findings(check: Check) -> list[str]:
    """Why the verdict is not PASS."""
    if check.problem:
        return [f"{'Could not judge' if check.verdict == 'ERROR' else 'A request failed'}: {check.problem}."]
    found = []
    for change in check.metrics:
        label, ratio = _LABELS[change.metric], check.current.thresholds[f"{change.metric}_ratio"]
        if change.metric in check.current.over_ceiling:
            found.append(f"{_over_ceiling(check.current, change.metric)}.")
        elif change.metric in check.regressed:
            found.append(f"{label} is over {ratio:g} × the baseline ({_delta(change.delta_pct)}).")
        elif change.metric in check.improved:
            found.append(f"{label} improved by more than {ratio:g} × ({_delta(change.delta_pct)}).")
    return found


def junit_case(check: Check) -> Case:
    message = " ".join(findings(check) + check.caveats) or "Within every threshold."
    return Case(check.current.task, check.current.name or check.url, check.verdict, message)


def page_title(page: HttpEntry | PageHistory | Measurement) -> str:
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
                number, (entry.ttfb_ms, entry.total_ms, entry.size_bytes, sum(entry.verdict_counts.values()))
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


def _baseline_fields(baseline: Measurement) -> dict[str, object]:
    return {
        "type": "baseline",
        "url": baseline.url,
        "timestamp": baseline.timestamp,
        **_figures("", baseline),
        **_context(baseline),
        "report_id": baseline.measurement_id,
    }


def _check_fields(check: Check) -> dict[str, object]:
    other = check.baseline
    return {
        "type": "check",
        "url": check.url,
        "timestamp": check.timestamp,
        "baseline_file": check.baseline_file,
        **_figures("baseline_", other),
        **_figures("current_", check.current),
        "verdict": check.verdict,
        **({"against": other.url} if other and other.purpose == "against" else {}),
        **_context(check.current),
        "report_id": check.report_id,
    }


def _figures(prefix: str, measurement: Measurement | None) -> dict[str, object]:
    return {
        f"{prefix}ttfb_s": _seconds(measurement.ttfb_ms) if measurement else None,
        f"{prefix}total_s": _seconds(measurement.total_ms) if measurement else None,
        f"{prefix}size_bytes": measurement.size_bytes if measurement else None,
    }


def _context(measurement: Measurement) -> dict[str, object]:
    """Enough for the file to serve as a baseline on a machine that lacks the log."""
    names = "bundle_bytes status sample_count method compressed name revision url_key url_fingerprint"
    return {name: value for name in names.split() if (value := getattr(measurement, name)) is not None}


def _seconds(milliseconds: float | None) -> Decimal | None:
    """Six decimals as curl prints them, or seven where a median falls between two microseconds."""
    if milliseconds is None:
        return None
    exact = Decimal(str(milliseconds)).scaleb(-3)
    return round(exact, 6 if round(exact, 6) == exact else 7)


def _title(measurement: Measurement) -> str:
    return f"{measurement.name} ({measurement.url})" if measurement.name else page_title(measurement)


def _amount(value: float | None, unit: str) -> str:
    return UNKNOWN if value is None else f"{number(value)} {unit}"


def _delta(delta_pct: float | None) -> str:
    return percent(delta_pct, signed=True).replace(",", "")


def _over_ceiling(measurement: Measurement, metric: str) -> str:
    value, ceiling = getattr(measurement, f"{metric}_ms"), measurement.thresholds[f"{metric}_ms"]
    return f"{_LABELS[metric]} of {_amount(value, 'ms')} is over its ceiling of {_amount(ceiling, 'ms')}"


def _bullets(items: list[str]) -> list[Block]:
    return [Bullets(items)] if items else []


def _assets(check: Check) -> list[Block]:
    grown = check.grown_assets
    rows = []
    for asset in grown[:_MAX_ASSETS_SHOWN]:
        before = "new" if asset.baseline_bytes is None else _amount(asset.baseline_bytes, "bytes")
        rows.append([asset.asset, before, _amount(asset.current_bytes, "bytes")])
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
                    _amount(p95, "ms"),
                )
                rows.append([f"{side} {_LABELS[metric]}", *figures])
    return [Table(["Spread", "Samples", "95% interval of the median", "p95"], rows)] if rows else []


def _provenance(check: Check, baseline: Measurement) -> str:
    if baseline.purpose == "against":
        return f"Compared with {baseline.url}, sampled in turn."
    revision = f", at {short_revision(baseline.revision)}" if baseline.revision else ""
    file = f" ({check.baseline_file})" if check.baseline_file else ""
    return f"Compared with the baseline of {baseline.timestamp}{revision}{file}."
