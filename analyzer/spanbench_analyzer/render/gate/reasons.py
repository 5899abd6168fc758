"""Why a page, route or scenario got its verdict, in words."""

import math

from spanbench_analyzer.findings.gate.result import Case, Change, Part, RouteCase
from spanbench_analyzer.findings.runs.cells import QUALITIES
from spanbench_analyzer.render.figures import UNKNOWN, moved, number, percent, times_text
from spanbench_analyzer.render.wording import worded
from spanbench_core.metrics import BY_KEY

_SUBJECTS = {
    "ttfb": "The first byte is",
    "total": "Replies are",
    "size": "The body is",
    "bundle": "The bundle is",
    "assets": "The front end is",
}
_QUIET = ("within_floor", "not_known_before")


def label(metric: str) -> str:
    text = BY_KEY[metric].label if metric in BY_KEY else metric.replace("_", " ")
    text = text.removeprefix("real ")  # A script's are not.
    return text if text[1:2].isdigit() else text[0].upper() + text[1:]


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return UNKNOWN
    if unit == "USD":
        return f"${value:,.2f}" if value >= 1 else f"${value:.{2 - math.floor(math.log10(value or 1))}f}"
    if unit in ("%", "quality"):
        return percent(value) if unit == "%" else QUALITIES[int(value)]
    return number(value) if unit in ("", "queries", "calls", "tokens") else f"{number(value)} {unit}"


def step(before: float | None, after: float | None) -> str:
    """Rounded, to be read at a glance."""
    texts = [number(v and round(v, 0 if v >= 10 else 1 if v >= 1 else 2)) for v in (before, after)]
    return texts[1] if before is None or texts[0] == texts[1] else " → ".join(texts)


def delta(delta_pct: float | None) -> str:
    return percent(delta_pct, signed=True).replace(",", "")


def over_ceiling(metric: str, value: float | None, ceiling: float | None) -> str:
    figure, most = (amount(n, BY_KEY[metric].unit) for n in (value, ceiling))
    if metric == "assets":
        return f"{figure} are over the budget of {most}"
    return f"{label(metric)} of {figure} is over its ceiling of {most}"


def problem_text(case: Case) -> str:
    start = "Could not judge" if case.verdict == "ERROR" else "A request failed"
    return f"{start}: {worded(case.problem).rstrip('.')}."


def reasons_of(case: Case) -> list[str]:
    """A sentence for each thing that moved, the surest first. Empty when nothing did."""
    if case.problem:
        return [problem_text(case)]
    shown = [
        c
        for c in case.metrics
        if (c.verdict in (case.verdict, "ERROR") and c.verdict != "PASS") or c.accepted
    ]
    if total := next((change for change in shown if change.metric == "total"), None):
        shown = [
            c for c in shown if (c.metric, c.accepted) != ("ttfb", total.accepted)
        ]  # It says the same again.
    shown.sort(
        key=lambda change: (
            change.metric in BY_KEY,
            change.unit != "USD",
            change.unit in ("ms", "bytes", "requests/s"),
        )
    )
    return [
        f"{change_text(case, c).rstrip('.')}.{f' Accepted: {c.accepted}' if c.accepted else ''}"
        for c in shown
    ]


def doubts_of(case: Case) -> list[str]:
    """Its caveats, and for a scenario why a figure that moved passed all the same."""
    passed = (
        []
        if isinstance(case, RouteCase)
        else [c for c in case.metrics if c.verdict == "PASS" and not c.accepted]
    )
    noted = [f"{change_text(case, c)}." for c in passed if c.notes and not c.has_note(*_QUIET)]
    return [*map(worded, case.caveats), *noted]


def change_text(case: Case, change: Change) -> str:
    if change.has_note("over_ceiling"):
        return over_ceiling(change.metric, change.current, change.notes[0].values["ceiling"])
    notes = "; ".join(map(worded, change.notes))
    if change.metric == "db_work" and change.causes:
        return _statement_text(change, notes)
    if change.has_note("lost_figure") or (change.baseline is None and change.current is None):
        return notes if notes.startswith(("structuredContent", "$")) else notes[:1].upper() + notes[1:]
    if isinstance(case, RouteCase) and (text := _route_text(case, change)):
        return text
    sides = [amount(value, change.unit) for value in (change.baseline, change.current)]
    sides = [f"{a} of {b:,}" for a, b in zip(sides, change.out_of, strict=True)] if change.out_of else sides
    text = f"{label(change.metric)}: {' → '.join(sides)}"
    text += f" ({moved(change.baseline, change.current, change.unit)})" if change.delta_pct else ""
    parts = ", ".join(f"{part.key} ({step(part.before or 0, part.after)})" for part in change.causes)
    schemas = "the schemas of " * (change.metric in BY_KEY and BY_KEY[change.metric].cause == "schemas")
    return text + f", most of all in {schemas}{parts}" * bool(parts) + f"; {notes}" * bool(notes)


def span_of(interval_pct: tuple[float, float]) -> str:
    return " to ".join(f"{end:+z.0f}%" for end in interval_pct)


def _statement_text(change: Change, notes: str) -> str:
    part = change.causes[0]
    said = (
        f"The table {notes}"
        if notes
        else f"A statement reads {step(change.baseline, change.current)} {change.unit}"
    )
    return f"{said}: {part.key}" + f", called at {part.caller}" * bool(part.caller)


def _function_text(part: Part, whole_ms: float) -> str:
    name = f"{part.key} ({part.caller})" if part.caller else part.key
    if part.before is not None:
        return f"{name} grew from {step(None, part.before)} to {step(None, part.after)} ms"
    return f"{name} is new, and takes {min(part.after / (whole_ms or 1), 1):.0%} of the request"


def _culprits(case: RouteCase, whole_ms: float) -> str:
    """A statement says more than the functions that only run it."""
    if not (part := case.slower_statement):
        return "; ".join(_function_text(part, whole_ms) for part in case.functions)
    time = f"{step(part.before, part.after)} ms"
    said = f"a new statement takes {time}" if part.before is None else f"a statement takes {time}"
    return f"{said}: {part.key}" + f", called at {part.caller}" * bool(part.caller)


def _route_text(case: RouteCase, change: Change) -> str | None:
    """The metrics that have words of their own."""
    now, base, is_gain = case.current, case.baseline, change.metric in case.improved
    rise = (change.current or 0) - (change.baseline or 0)
    grown = next((part for part in change.causes if part.rise > 0 < rise), None)
    cause = grown if grown and 2 * grown.rise >= rise else None

    def how(better: str, worse: str) -> str:
        times = f"{times_text(change.times)} " if change.times else ""
        return (
            f"{times}{better if is_gain else worse} ({step(change.baseline, change.current)} {change.unit})"
        )

    culprits = _culprits(case, change.current or 0)
    match change.metric:
        case "cpu" if change.interval_pct:
            more = f"{abs(change.delta_pct or 0):,.0f}% {'less' if is_gain else 'more'}"
            text = f"{more} CPU time ({step(change.baseline, change.current)} ms; {span_of(change.interval_pct)})"
            return f"{text}: {culprits}" if culprits else text
        case "memory" if change.unit == "bytes":
            passes = f", and still did after {change.hits:,} more" if change.hits else ""
            return f"Memory grows by {number(change.current)} bytes with each request{passes}. The base's does not"
        case "memory":
            where = f", mostly from {cause.key} ({step(cause.before or 0, cause.after)} MB)" if cause else ""
            return f"After the same work, its memory is {how('smaller', 'larger')}{where}"
        case "startup":
            return f"Its start is {how('faster', 'slower')}"
        case "db_queries" | "outgoing_calls":
            text = f"{step(change.baseline, change.current)} {BY_KEY[change.metric].label} a request"
            if not (
                part := None if is_gain else next((part for part in change.causes if part.rise > 0), None)
            ):
                return text
            text += f": {number(part.after)} × {part.key}"
            is_reworded = any(w.operation == part.key and w.baseline_count == 0 for w in case.server_work)
            before = f" ({number(part.before or 0)}{' like it' * (is_reworded and bool(part.before))} before)"
            text += before if part.before or rise <= 0 else ""
            return f"{text}, called at {part.caller}" if part.caller else text
        case "errors":
            before = f"{base.error_count:,} of {base.reply_count:,}" if base and base.reply_count else "none"
            return f"{change.hits:,} of {now.reply_count:,} replies failed ({now.first_error}), against {before} before"
        case "tail":
            slow = f"{change.hits} of {now.sample_count} replies took over {step(None, change.limit)} ms"
            return f"p95 is {how('faster', 'slower')}: {slow}"
        case "throughput":
            return f"Throughput with {now.concurrency} users is {how('higher', 'lower')}"
        case "ttfb" | "total":
            place = f", mostly in {cause.key} ({step(cause.before or 0, cause.after)} ms)" if cause else ""
            place = (
                "" if cause and cause.key == case.name else place
            )  # The route's own span explains nothing.
            if culprits and not any(c.metric == "cpu" for c in case.reasons + case.accepted):
                place = f": {culprits}"
            return f"{_SUBJECTS[change.metric]} {how('faster', 'slower')}{place}"
        case "size" | "bundle" | "assets":
            text = f"{_SUBJECTS[change.metric]} {how('lighter', 'heavier')}"
            news = "is new" if grown and grown.before is None else "grew most"
            return f"{text}: {grown.key} {news} ({step(grown.before, grown.after)} bytes)" if grown else text
    return None
