"""The one report of a gate. The answer comes first, and the worst case before the others."""

import json
from collections.abc import Mapping, Sequence
from textwrap import indent
from typing import NamedTuple

from spanbench_analyzer.findings.gate.accept import bound_for
from spanbench_analyzer.findings.gate.result import Baseline, Case, Check, GateResult, RouteCase, ScenarioCase
from spanbench_analyzer.findings.gate.revisions import PatchResult
from spanbench_analyzer.render.figures import counted, short_revision
from spanbench_analyzer.render.formats.document import Block, Code, Heading, Paragraph, Table
from spanbench_analyzer.render.formats.junit import JunitCase
from spanbench_analyzer.render.lists import bullets
from spanbench_analyzer.render.wording import few, worded
from spanbench_core.metrics import BY_KEY, METRICS, RUN_NAMES
from spanbench_core.notes import Note
from spanbench_core.settings.service import ASSETS, SERVER, UNNAMED
from .pages import assets_table, page_title
from .reasons import amount, doubts_of, label, reasons_of, span_of, step
from .tools import tool_blocks

Figures = Mapping[str, float | None]  # By a metric's name.

_QUERIES = "db_queries"
_MAX_OPERATIONS = 6
_MAX_DETAILED = 10
_MAX_LISTED = 12
_WHOLES = {ASSETS: "the assets", SERVER: SERVER}
_TOLD = {"REGRESSION": "got worse", "ERROR": "could not be judged", "IMPROVEMENT": "got better"}


class _Row(NamedTuple):
    start: list[str]
    base: Figures
    now: Figures
    intervals: Mapping[str, str]


def baseline_blocks(baseline: Baseline) -> list[Block]:
    at = f" at {short_revision(baseline.revision)}" if baseline.revision else ""
    return [
        Heading(f"Baseline: {baseline.service}{at}", 1),
        _table([_Row([part.name or ""], {}, part.figures, {}) for part in baseline.parts], ["Route"]),
        *bullets(_notes({part.name or "": part.caveats for part in baseline.parts})),
    ]


def gate_blocks(result: GateResult, in_full: bool = True) -> list[Block]:
    """Unless `in_full`, the cases that passed are only counted where there are many, and the details are left out."""
    cases = result.cases
    blocks: list[Block] = [Heading(_title(result), 1), Paragraph(answer(result))]
    blocks += [Code(result.output)] if result.output else []
    blocks += case_blocks(cases, None if in_full else _MAX_LISTED)
    blocks += tool_blocks(result.scenarios)
    details = [
        (case, tables)
        for case in cases
        if isinstance(case, RouteCase)
        and case.reasons
        and (tables := [*_plans(case), *work_table(case), *assets_table(case)])
    ]
    for case, tables in details[:_MAX_DETAILED] if in_full else ():
        blocks += [Heading(f"Behind {name_of(case)}"), *tables]
    if not in_full and (details or len(cases) > _MAX_LISTED):
        blocks.append(
            Paragraph(
                "--verbose lists all that was gated, and what the server does for the routes that got worse."
            )
        )
    if notes := notes_of(result):
        blocks += [Heading("Notes"), *bullets(notes)]
    return [
        *blocks,
        *accept_blocks(result),
        *map(Paragraph, provenance(result)),
        Paragraph(f"Verdict: {result.verdict}"),
    ]


def notes_of(result: GateResult) -> list[str]:
    cases = result.cases
    notes = [worded(note) for note in result.caveats if not (isinstance(note, Note) and note.code == "about")]
    notes += _notes({name_of(case): doubts_of(case) for case in cases})
    shown = {change.loss for case in cases for change in case.accepted}
    notes += dict.fromkeys(
        f"Accepted, that {key}: {why}" for c in cases for key, why in c.allowed.items() if key not in shown
    )
    return notes + _footnotes(result) + _unread(result)


def accept_blocks(result: GateResult) -> list[Block]:
    entries = [entry for case in result.cases if case.check_id and (entry := _acceptance(case))]
    advice = Paragraph("If this is meant, accept it in the settings. Ratios have some room for noise:")
    return [advice, Code("\n\n".join(dict.fromkeys(entries)))] if entries else []


def case_blocks(cases: Sequence[Case], most_listed: int | None = None) -> list[Block]:
    """Why each moved, and then the figures."""
    blocks = bullets([f"{name_of(case)}: {reason}" for case in cases for reason in reasons_of(case)])
    shown = [case for case in cases if len(cases) <= (most_listed or len(cases)) or case.verdict != "PASS"]
    return blocks + figure_tables(shown)


def figure_tables(cases: Sequence[Case]) -> list[Block]:
    tables: dict[str, list[_Row]] = {"Route": [], "Server": [], "Scenario": []}
    for case in cases:
        heading = "Scenario" if isinstance(case, ScenarioCase) else "Server" if _is_server(case) else "Route"
        intervals = {BY_KEY[c.metric].name: span_of(c.interval_pct) for c in case.metrics if c.interval_pct}
        tables[heading].append(_Row([name_of(case), case.verdict], *_figures(case), intervals))
    return [_table(rows, [heading, "Verdict"]) for heading, rows in tables.items() if rows]


def name_of(case: Case) -> str:
    return page_title(case) if isinstance(case, RouteCase) and not case.service else case.name or ""


def _is_server(case: Case) -> bool:
    return isinstance(case, RouteCase) and bool(case.service) and case.name == SERVER


def answer(result: GateResult) -> str:
    kinds: dict[str, list[Case]] = {"route": [], "page": [], ASSETS: [], SERVER: [], "scenario": []}
    for case in result.cases:
        is_page = isinstance(case, RouteCase) and not case.service
        kind = "scenario" if isinstance(case, ScenarioCase) else "page" if is_page else "route"
        kinds[case.name if kind == "route" and case.name in _WHOLES else kind].append(case)
    sentences = []
    for verdict, words in _TOLD.items():
        subjects = [
            _WHOLES.get(kind) or f"{count} of {counted(len(own), kind)}"
            for kind, own in kinds.items()
            if (count := sum(case.verdict == verdict for case in own))
        ]
        if subject := " and ".join(subjects):
            sentences.append(f"{subject[0].upper()}{subject[1:]} {words}.")
    if result.problem:
        sentences.insert(int(result.verdict == "REGRESSION"), f"Could not judge: {worded(result.problem)}.")
    but = (
        ", beyond what the settings accept"
        if any(case.accepted or case.allowed for case in result.cases)
        else ""
    )
    return " ".join(sentences) or f"Nothing got worse{but}."


def junit_cases(result: GateResult) -> list[JunitCase]:
    group = result.service if isinstance(result, Check) else "compare"
    cases = (
        [JunitCase(group, "service", "ERROR", answer(result), result.output or "")] if result.problem else []
    )
    for case in result.cases:
        message = " ".join(reasons_of(case) + doubts_of(case)) or "Within every threshold."
        cases.append(JunitCase(group, name_of(case), case.verdict, message))
    if isinstance(result, PatchResult) and result.verdict == "PASS" and result.exit_code:
        cases.append(JunitCase(group, "require_improvement", "REGRESSION", worded(result.reason)))
    return cases


def _title(result: GateResult) -> str:
    if isinstance(result, PatchResult):
        return f"{result.options.head.name} against {result.options.base.name}"
    has_name = isinstance(result, Check) and (
        result.routes or result.service != UNNAMED or not result.scenarios
    )
    return f"Check: {result.service if isinstance(result, Check) and has_name else 'scenarios'}"


def _figures(case: Case) -> tuple[Figures, Figures]:
    if isinstance(case, RouteCase):
        # An empty cell would look like no queries at all.
        expected = {_QUERIES: None} if case.service and case.current.total_ms is not None else {}
        return case.baseline.figures if case.baseline else {}, {**expected, **case.current.figures}
    known = {RUN_NAMES[change.metric]: change for change in case.metrics if change.metric in RUN_NAMES}
    return {name: c.baseline for name, c in known.items()}, {name: c.current for name, c in known.items()}


def _table(rows: Sequence[_Row], first: list[str]) -> Table:
    """Metrics of one heading share a column."""
    columns: dict[str, list[str]] = {}
    for name, metric in METRICS.items():
        is_expected = name == _QUERIES and any(name in row.now for row in rows)
        if is_expected or (metric.heading != "" and any(side.get(name) for row in rows for side in row[1:3])):
            columns.setdefault(
                metric.heading or label(metric.key) + metric.title[len(metric.label) :], []
            ).append(name)

    def cell(row: _Row, names: list[str]) -> str:
        if (name := next((name for name in names if row.now.get(name) is not None), None)) is None:
            return "not measured" if _QUERIES in names and _QUERIES in row.now else ""
        if METRICS[name].unit == "USD":
            sides = (amount(side[name], "USD") for side in (row.base, row.now) if side.get(name) is not None)
            return " → ".join(dict.fromkeys(sides))
        return step(row.base.get(name), row.now[name]) + (
            f" ({row.intervals[name]})" if name in row.intervals else ""
        )

    cells = [[*row.start, *(cell(row, names) for names in columns.values())] for row in rows]
    return Table([*first, *columns], cells, "l" * len(first) + "r" * len(columns))


def _plans(case: RouteCase) -> list[Block]:
    parts = [part for change in case.reasons for part in change.causes if part.plans and all(part.plans)]
    texts = [
        "\n".join(
            [
                part.key,
                *(
                    f"{side}:\n{indent(plan or '', '  ')}"
                    for side, plan in zip(("Before", "After"), part.plans or (), strict=True)
                ),
            ]
        )
        for part in parts
    ]
    return [*map(Code, dict.fromkeys(texts))]


def work_table(case: RouteCase) -> list[Block]:
    if not any(BY_KEY[name].cause in ("time", "db", "call") for name in case.regressed if name in BY_KEY):
        return []
    # What is done more often comes before what only takes longer.
    work = sorted(
        case.server_work, key=lambda w: w.baseline_count is None or w.current_count <= w.baseline_count
    )
    rows = [
        [step(w.baseline_count, w.current_count), step(w.baseline_ms, w.current_ms), w.operation]
        for w in work[:_MAX_OPERATIONS]
    ]
    return (
        [Table(["Count", "Own ms, while traced", "What the server does for one request"], rows, "rrl")]
        if rows
        else []
    )


def _notes(by_case: Mapping[str, Sequence[str]]) -> list[str]:
    """Each once, after the cases that it touches."""
    cases: dict[str, list[str]] = {}
    for name, caveats in by_case.items():
        for caveat in caveats:
            cases.setdefault(caveat, []).append(name)
    return [
        f"{f'{len(names)} of them' if len(names) > 3 else ', '.join(names)}: {text}"
        for text, names in cases.items()
    ]


def _footnotes(result: GateResult) -> list[str]:
    """Why an N+1 query would not have been counted. Without this, missing instrumentation looks like health."""
    if isinstance(result, PatchResult) and result.skipped_lines:
        return [f"{counted(result.skipped_lines, 'log line')} could not be read."]
    routes = result.routes if isinstance(result, Check) and result.verdict != "ERROR" else []
    if not (pairs := [(case.baseline, case.current) for case in routes if case.baseline]):
        return []
    sides = list(zip(*pairs, strict=True))
    base_counts, own_counts = (any(m.db_queries is not None for m in side) for side in sides)
    if not own_counts and all(m.outgoing_calls is None for m in sides[1]):
        return [
            "Queries were not counted, as the server sent no OpenTelemetry spans. "
            'With database = "postgres", they are counted in any language.'
        ]
    if own_counts and not base_counts:
        return ["Queries are judged once the base sends spans too. Merge the change that switches them on."]
    is_blind = not any(m.db_queries for side in sides for m in side)
    return [
        "The server's spans hold no query. If it has a database, its driver is not instrumented."
    ] * is_blind


def _unread(result: GateResult) -> list[str]:
    if not (isinstance(result, Check) and result.server):
        return []
    if "memory_mb" not in result.server.current.figures:
        return ["CPU time and memory were not measured: no process that `start` began answers on the port."]
    compared = [case for case in result.routes if case.is_compared and not case.problem]
    names = [name_of(case) for case in compared if not any(change.interval_pct for change in case.metrics)]
    return [f"CPU time was not judged for {few(names)}: it takes 20 good replies from each side."] * bool(
        names
    )


def least_seen(result: GateResult) -> str:
    seen = sorted(
        (c.least_seen_pct, name_of(case)) for case in result.cases for c in case.metrics if c.least_seen_pct
    )
    if not seen:
        return ""
    (least, _), (most, name) = seen[0], seen[-1]
    others = f" on the clearest route, and {most:,.0f}% on {name}" if round(most) > round(least) else ""
    return f" The smallest rise in CPU time that it could have seen is {least:,.0f}%{others}."


def _acceptance(case: Case) -> str | None:
    if not (case.reasons or case.losses) or (
        isinstance(case, RouteCase) and case.current.error_type == "timeout"
    ):
        return None
    bounds = [f"{c.metric} = {bound}" for c in case.reasons + case.accepted if (bound := bound_for(c))]
    key, name = ("scenario", case.scenario_id) if isinstance(case, ScenarioCase) else ("route", case.name)
    name = case.current.route if isinstance(case, RouteCase) else name
    lines = ["[[check.accept]]", f"{key} = {json.dumps(name, ensure_ascii=False)}"]
    lines += [f"up_to = {{ {', '.join(bounds)} }}"] if bounds else []
    lines += [f"allow = {json.dumps(case.losses, ensure_ascii=False)}"] if case.losses else []
    lines += [
        f"# Raise the setting {BY_KEY[c.metric].name} too."
        for c in case.reasons
        if c.has_note("over_ceiling")
    ]
    return "\n".join([*lines, 'reason = ""  # Say why.'])


def provenance(result: GateResult) -> list[str]:
    if isinstance(result, PatchResult):
        runs = f"Medians of {counted(result.head_runs, 'run')} against {result.base_runs}. " * bool(
            result.base_runs
        )
        return [f"{runs}{worded(result.reason)}."]
    if not isinstance(result, Check) or not result.cases:
        return []
    own = short_revision(result.revision) if result.revision else "The working tree"
    if result.base_name:
        return [
            f"{own} against {result.base_name} ({short_revision(result.base_revision)}), sampled in turn."
            + least_seen(result)
        ]
    bases = [case.baseline for case in result.cases if isinstance(case, RouteCase) and case.baseline]
    at = f", at {short_revision(bases[0].revision)}" if bases and bases[0].revision else ""
    return [f"{own} against the baseline of {base.timestamp}{at}." for base in bases[:1]]
