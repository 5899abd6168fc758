"""Why a page or route got its verdict, in words."""

from spanbench_analyzer.findings.http.checks import Change, Check, Measurement, cause_of
from spanbench_analyzer.metrics import HTTP_KEYS
from spanbench_analyzer.render.figures import UNKNOWN, number, percent

LABELS = {key: metric.label[0].upper() + metric.label[1:] for key, metric in HTTP_KEYS.items()} | {
    "tail": "p95"
}
_SUBJECTS = {
    "ttfb": "The first byte is",
    "total": "Replies are",
    "size": "The body is",
    "bundle": "The bundle is",
    "assets": "The front end is",
}


def amount(value: float | None, unit: str) -> str:
    if value is None:
        return UNKNOWN
    return (
        percent(value)
        if unit == "%"
        else f"{number(value)} {unit}"
        if unit in ("ms", "bytes", "requests/s")
        else number(value)
    )


def step(before: float | None, after: float | None) -> str:
    """Rounded, to be read at a glance."""
    texts = [number(v and round(v, 0 if v >= 10 else 1 if v >= 1 else 2)) for v in (before, after)]
    return texts[1] if before is None or texts[0] == texts[1] else " → ".join(texts)


def delta(delta_pct: float | None) -> str:
    return percent(delta_pct, signed=True).replace(",", "")


def over_ceiling(measurement: Measurement, key: str) -> str:
    metric = HTTP_KEYS[key]
    value, ceiling = (
        amount(n, metric.unit)
        for n in (getattr(measurement, metric.name), measurement.thresholds[metric.name])
    )
    if key == "assets":
        return f"{value} are over the budget of {ceiling}"
    return f"{LABELS[key]} of {value} is over its ceiling of {ceiling}"


def problem_text(check: Check) -> str:
    return f"{'Could not judge' if check.verdict == 'ERROR' else 'A request failed'}: {check.problem}."


def route_reasons(check: Check) -> list[str]:
    """A sentence for each thing that moved, the surest first. Empty when nothing did."""
    if check.problem:
        return [problem_text(check)]
    moved = {
        c.metric: c for c in check.metrics if c in check.reasons or c.accepted or c.metric in check.improved
    }
    if "ttfb" in moved and "total" in moved and moved["ttfb"].accepted == moved["total"].accepted:
        del moved["ttfb"]  # It says the same again.
    found = []
    for change in sorted(moved.values(), key=lambda change: change.unit in ("ms", "bytes", "requests/s")):
        is_over = change.metric in check.current.over_ceiling
        text = over_ceiling(check.current, change.metric) if is_over else change_text(check, change)
        found.append(f"{text}. Accepted: {change.accepted}" if change.accepted else f"{text}.")
    return found


def change_text(check: Check, change: Change) -> str:
    now, base, is_gain = check.current, check.baseline, change.metric in check.improved
    cause = cause_of(check, change)

    def moved(better: str, worse: str) -> str:
        times = f"{change.times:.1f}× " if change.times else ""
        return (
            f"{times}{better if is_gain else worse} ({step(change.baseline, change.current)} {change.unit})"
        )

    match change.metric:
        case "db_queries" | "outgoing_calls":
            text = f"{number(change.current)} {HTTP_KEYS[change.metric].label} a request, "
            text += f"{'down' if is_gain else 'up'} from {number(change.baseline)}"
            return f"{text}: {number(cause.current_count)} × {cause.operation}" if cause else text
        case "errors":
            before = f"{base.error_count:,} of {base.reply_count:,}" if base and base.reply_count else "none"
            return f"{change.hits:,} of {now.reply_count:,} replies failed ({now.first_error}), against {before} before"
        case "tail":
            slow = f"{change.hits} of {now.sample_count} replies took over {step(None, change.limit)} ms"
            return f"p95 is {moved('faster', 'slower')}: {slow}"
        case "throughput":
            return f"Throughput with {now.concurrency} users is {moved('higher', 'lower')}"
        case "ttfb" | "total":
            place = (
                f", mostly in {cause.operation} ({step(cause.baseline_ms, cause.current_ms)} ms)"
                if cause
                else ""
            )
            return f"{_SUBJECTS[change.metric]} {moved('faster', 'slower')}{place}"
    text = f"{_SUBJECTS[change.metric]} {moved('lighter', 'heavier')}"
    if change.metric == "size" or is_gain or not check.grown_assets:
        return text
    most = check.grown_assets[0]
    how = "is new" if most.baseline_bytes is None else "grew most"
    return f"{text}: {most.asset} {how} ({step(most.baseline_bytes, most.current_bytes)} bytes)"
