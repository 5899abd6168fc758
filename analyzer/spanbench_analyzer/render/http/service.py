"""What a service's baseline and check say. The answer comes first, and the worst route before the others."""

import json

from spanbench_analyzer.findings.http.checks import Check, Measurement
from spanbench_analyzer.findings.http.service import ServiceBaseline, ServiceCheck
from spanbench_analyzer.render.figures import counted, short_revision
from spanbench_analyzer.render.formats.document import Block, Code, Heading, Paragraph, Table
from spanbench_analyzer.render.formats.junit import Case
from .checks import assets_table, bullets
from .reasons import route_reasons, step

_COLUMNS = {
    "total_ms": "Median ms",
    "total_p95_ms": "p95 ms",
    "size_bytes": "Bytes",
    "bundle_bytes": "Bundle",
    "error_pct": "Errors %",
    "db_queries": "Queries",
    "outgoing_calls": "Calls",
    "throughput_rps": "Requests/s",
}
_MAX_OPERATIONS = 6
_MAX_DETAILED = 10
_MAX_LISTED = 12


def service_baseline_blocks(baseline: ServiceBaseline) -> list[Block]:
    at = f" at {short_revision(baseline.revision)}" if baseline.revision else ""
    return [
        Heading(f"Baseline: {baseline.service}{at}", 1),
        _table([([part.name or ""], None, part) for part in baseline.parts], ["Route"]),
        *bullets(_notes({part.name or "": part.caveats for part in baseline.parts})),
    ]


def service_blocks(check: ServiceCheck, in_full: bool = True) -> list[Block]:
    """Unless `in_full`, the routes that passed are only counted where there are many, and the details are left out."""
    parts = check.parts
    blocks: list[Block] = [Heading(f"Check: {check.service}", 1), Paragraph(answer(check))]
    blocks += [Code(check.output)] if check.output else []
    blocks += bullets([f"{part.name}: {reason}" for part in parts for reason in route_reasons(part)])
    shown = [part for part in parts if in_full or len(parts) <= _MAX_LISTED or part.verdict != "PASS"]
    if shown:
        blocks.append(
            _table([([p.name or "", p.verdict], p.baseline, p.current) for p in shown], ["Route", "Verdict"])
        )
    if not in_full and (len(shown) < len(parts) or any(part.reasons for part in parts)):
        blocks.append(
            Paragraph("--verbose lists every route, and what the server does for those that got worse.")
        )
    for part in [part for part in parts if part.reasons and in_full][:_MAX_DETAILED]:
        if details := [*_work_table(part), *assets_table(part)]:
            blocks += [Heading(f"Behind {part.name}"), *details]
    notes = check.caveats + _notes({part.name or "": part.caveats for part in parts})
    if notes := notes + list(filter(None, [blind_spot_text(check)])):
        blocks += [Heading("Notes"), *bullets(notes)]
    if entries := [entry for part in parts[:_MAX_DETAILED] if (entry := _acceptance(part))]:
        blocks += [
            Paragraph("If this is meant, accept it in the settings. Times have some room for noise:"),
            Code("\n\n".join(entries)),
        ]
    return [*blocks, *_provenance(check), Paragraph(f"Verdict: {check.verdict}")]


def answer(check: ServiceCheck) -> str:
    if check.problem:
        return f"Could not judge: {check.problem}."
    told = {"REGRESSION": "got worse", "ERROR": "could not be judged", "IMPROVEMENT": "got better"}
    sentences = []
    for verdict, words in told.items():
        routes = sum(route.verdict == verdict for route in check.routes)
        subjects = [f"{routes} of {counted(len(check.routes), 'route')}"] if routes else []
        subjects += ["the assets"] if check.assets and check.assets.verdict == verdict else []
        if subject := " and ".join(subjects):
            sentences.append(f"{subject[0].upper()}{subject[1:]} {words}.")
    but = ", beyond what the settings accept" if any(part.accepted for part in check.parts) else ""
    return " ".join(sentences) or f"Nothing got worse{but}."


def blind_spot_text(check: ServiceCheck) -> str | None:
    """Why an N+1 query would not have been counted. Without this, missing instrumentation looks like health."""
    counts = [(part.baseline.db_queries, part.current.db_queries) for part in check.routes if part.baseline]
    if not counts or check.verdict == "ERROR":
        return None
    base_sent, own_sent = (any(count is not None for count in side) for side in zip(*counts, strict=True))
    if not own_sent:
        return "Queries were not counted, as the server sent no OpenTelemetry spans."
    if not base_sent:
        return "Queries are judged once the base sends spans too. Merge the change that switches them on."
    if not any(map(any, counts)):
        return (
            "The server's spans hold no query. If it has a database, check that its driver is instrumented."
        )
    return None


def service_cases(check: ServiceCheck) -> list[Case]:
    whole = (
        [Case(check.service, "service", "ERROR", answer(check), check.output or "")] if check.problem else []
    )
    return whole + [
        Case(
            check.service,
            part.name or "",
            part.verdict,
            " ".join(route_reasons(part) + part.caveats) or "Within every threshold.",
        )
        for part in check.parts
    ]


def _table(rows: list[tuple[list[str], Measurement | None, Measurement]], first: list[str]) -> Table:
    def figure(side: Measurement | None, name: str) -> float | None:
        weight: float | None = getattr(side, "assets_bytes", None) if name == "size_bytes" else None
        return weight or getattr(side, name, None)

    used = [name for name in _COLUMNS if any(figure(side, name) for row in rows for side in row[1:])]
    cells = [
        [
            *start,
            *(
                "" if figure(now, name) is None else step(figure(base, name), figure(now, name))
                for name in used
            ),
        ]
        for start, base, now in rows
    ]
    return Table([*first, *map(_COLUMNS.__getitem__, used)], cells, "l" * len(first) + "r" * len(used))


def _work_table(check: Check) -> list[Block]:
    if not any(
        reason.metric in ("ttfb", "total", "db_queries", "outgoing_calls") for reason in check.reasons
    ):
        return []
    # What is done more often comes before what only takes longer.
    work = sorted(
        check.server_work, key=lambda w: w.baseline_count is None or w.current_count <= w.baseline_count
    )
    rows = [
        [step(w.baseline_count, w.current_count), step(w.baseline_ms, w.current_ms), w.operation]
        for w in work[:_MAX_OPERATIONS]
    ]
    return [Table(["Count", "Own ms", "What the server does for one request"], rows, "rrl")] if rows else []


def _notes(by_route: dict[str, list[str]]) -> list[str]:
    """Each once, after the routes that it touches."""
    routes: dict[str, list[str]] = {}
    for name, caveats in by_route.items():
        for caveat in caveats:
            routes.setdefault(caveat, []).append(name)
    return [
        f"{counted(len(names), 'route') if len(names) > 3 else ', '.join(names)}: {caveat}"
        for caveat, names in routes.items()
    ]


def _acceptance(check: Check) -> str | None:
    changes = [
        c for c in check.reasons + check.accepted if c.bound and c.metric not in check.current.over_ceiling
    ]
    if check.problem or not check.reasons or not changes or check.current.problem:
        return None
    bounds = ", ".join(f"{change.metric} = {change.bound}" for change in changes)
    route = json.dumps(check.name, ensure_ascii=False)
    return f'[[service.accept]]\nroute = {route}\nup_to = {{ {bounds} }}\nreason = ""  # Say why.'


def _provenance(check: ServiceCheck) -> list[Block]:
    own = short_revision(check.revision) if check.revision else "The working tree"
    if check.base_name and check.parts:
        return [
            Paragraph(
                f"{own} against {check.base_name} ({short_revision(check.base_revision)}), sampled in turn."
            )
        ]
    for part in check.parts:
        if base := part.baseline:
            at = f", at {short_revision(base.revision)}" if base.revision else ""
            return [Paragraph(f"{own} against the baseline of {base.timestamp}{at}.")]
    return []
