"""A baseline's, check's or comparison's brain file: front matter for programs, then the report."""

import json
from decimal import Decimal

from spanbench_analyzer.findings.gate.measurements import Measurement
from spanbench_analyzer.findings.gate.result import Baseline, Check, Report, RouteCase
from spanbench_analyzer.findings.gate.revisions import PatchResult
from spanbench_analyzer.render.formats.document import Block
from spanbench_analyzer.render.formats.markdown import to_markdown
from .pages import page_baseline_blocks, page_blocks
from .report import baseline_blocks, gate_blocks

_CONTEXT = "bundle_bytes status sample_count method compressed name revision url_key url_fingerprint"
_FOR_A_BASELINE = (
    "total_p95_ms slowest_ms content_type content_encoding final_path machine machine_speed concurrency "
    "throughput_rps reply_count error_count db_queries outgoing_calls assets_bytes acceptances"
)


def report_blocks(report: Report) -> list[Block]:
    match report:
        case Measurement():
            return page_baseline_blocks(report)
        case RouteCase():
            return page_blocks(report)
        case Baseline():
            return baseline_blocks(report)
        case Check():
            return gate_blocks(report)


def patch_markdown(result: PatchResult) -> str:
    sides = {"base": result.options.base.name, "head": result.options.head.name}
    fields = {"verdict": result.verdict, "exit_code": result.exit_code, "evidence": result.evidence.digest}
    return to_markdown(gate_blocks(result), {"type": "compare", **sides, **fields})


def report_markdown(report: Report, evidence: str) -> str:
    return to_markdown(report_blocks(report), {**_fields(report), "evidence": evidence})


def _fields(report: Report) -> dict[str, object]:
    if isinstance(report, Measurement):
        return _baseline_fields(report)
    if isinstance(report, RouteCase):
        return _check_fields(report)
    # Programs look for a page's keys, so those hold the first route's figures: of a check, the worst one's.
    first = report.routes[0] if report.routes else None
    kind = "baseline" if isinstance(report, Baseline) else "check"
    fields = {"type": kind, "url": report.service, "timestamp": report.timestamp}
    usual = {
        key: value
        for key, value in (_fields(first) if first else {}).items()
        if key.endswith(("_s", "size_bytes", "_file"))
    }
    own = {
        "route": first and first.name,
        "service": report.service,
        "name": report.service,
        "revision": report.revision,
    }
    if isinstance(report, Check):
        more: dict[str, object] = {"base_revision": report.base_revision, "verdict": report.verdict}
    else:
        more = {f"route_{number}": _route_line(part) for number, part in enumerate(report.parts, 1)}
    return {**fields, **usual, **own, **more, "report_id": report.report_id}


def _route_line(route: Measurement) -> str:
    fields = _baseline_fields(route).items()
    return json.dumps(
        {
            key: value
            for key, value in fields
            if key not in ("type", "timestamp", "revision") and value is not None
        },
        default=float,
    )


def _baseline_fields(baseline: Measurement) -> dict[str, object]:
    return {
        "type": "baseline",
        "url": baseline.url,
        "timestamp": baseline.timestamp,
        **_figures("", baseline),
        **_known(
            baseline, f"{_CONTEXT} {_FOR_A_BASELINE}"
        ),  # So that the file serves where the log is missing.
        "report_id": baseline.measurement_id,
    }


def _check_fields(check: RouteCase) -> dict[str, object]:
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
        **_known(check.current, _CONTEXT),
        "report_id": check.report_id,
    }


def _figures(prefix: str, measurement: Measurement | None) -> dict[str, object]:
    return {
        f"{prefix}ttfb_s": _seconds(measurement.ttfb_ms) if measurement else None,
        f"{prefix}total_s": _seconds(measurement.total_ms) if measurement else None,
        f"{prefix}size_bytes": measurement.size_bytes if measurement else None,
    }


def _known(measurement: Measurement, names: str) -> dict[str, object]:
    values = {name: getattr(measurement, name) for name in names.split()}
    return {
        name: json.dumps(value) if isinstance(value, list) else value
        for name, value in values.items()
        if value not in (None, [])
    }


def _seconds(milliseconds: float | None) -> Decimal | None:
    """Six decimals as curl prints them, or seven where a median falls between two microseconds."""
    if milliseconds is None:
        return None
    exact = Decimal(str(milliseconds)).scaleb(-3)
    return round(exact, 6 if round(exact, 6) == exact else 7)
