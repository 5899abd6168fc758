"""The verdict on a page or route: each metric's, from the judge, by the thresholds that were then in force."""

from collections.abc import Iterator

from spanbench_core import losses
from spanbench_core.judge import Limit, change_pct, judge
from spanbench_core.metrics import HTTP_METRICS, START_NUMBER, Metric
from spanbench_core.notes import Note
from spanbench_core.settings.service import ASSETS
from .accept import accept
from .measurements import Sampled
from .obstacles import Sides
from .reading import reading_more
from .replies import reply_changes
from .result import Change, Part, RouteCase
from .twins import repeated, slower

_MAX_STATEMENTS = 3
_EXPLAINS = 0.4  # Of a rise in time.


def judge_route(report_id: str, now: Sampled, base: Sampled | None, baseline_id: str | None) -> RouteCase:
    """`base` is None with a `baseline_id` where the log has lost it."""
    # An entry that the base has too was for an earlier change.
    allowed = dict(sorted(now.allowed.items() - (base.allowed.items() if base else set())))
    sides = Sides(now, base, baseline_id, allowed)
    case = RouteCase(
        report_id=report_id,
        name=now.name,
        url=now.url,
        method=now.method,
        service=now.service,
        timestamp=now.timestamp,
        check_id=now.service_report_id,
        baseline_id=baseline_id,
        baseline=base and base.plain(),
        current=now.plain(),
        allowed=allowed,
        reply_differences=sides.differences,
        is_compared=not sides.stands_alone,
    )
    if sides.loss in allowed and (now.is_gone or sides.loss != losses.OTHER_REPLY):
        return case
    case.problem = sides.obstacle()
    case.losses = [sides.loss] if case.problem and sides.loss and not sides.always_fails else []
    case.verdict = "ERROR" if case.problem else "PASS"
    case.metrics = list(changes_between(sides, is_judged=not case.problem))
    case.metrics += [*reading_more(sides), *reply_changes(sides)] if not case.problem else ()
    accept(case, [bound for bound in now.acceptances if not base or bound not in base.acceptances])
    case.conclude()
    if case.verdict == "ERROR":
        case.problem = case.problem or [c.notes[0] for c in case.metrics if c.verdict == "ERROR"][-1]
    elif not sides.always_fails:
        case.problem = now.problem
    case.caveats = list(sides.caveats(case))
    case.slower_statement = _slower_statement(case, base, now) if base else None
    return case


def _slower_statement(case: RouteCase, base: Sampled, now: Sampled) -> Part | None:
    moved = {change.metric: change for change in case.reasons + case.accepted}
    change = moved.get("cpu") or moved.get("total")
    if not (change and base.statements) or moved.keys() & {"db_queries", "db_work"}:  # These name their own.
        return None
    parts, rise_ms = slower(base.statements, now.statements), (change.current or 0) - (change.baseline or 0)
    return parts[0] if parts and sum(part.rise for part in parts) >= _EXPLAINS * rise_ms else None


def changes_between(sides: Sides, is_judged: bool = True) -> Iterator[Change]:
    now, base = sides.now, sides.base
    always: tuple[str, ...] = ("assets",) if now.service and now.name == ASSETS else ("ttfb", "total", "size")
    always, total = () if now.is_server else always, None
    for name, metric in HTTP_METRICS.items():
        if metric.needs_both and (sides.stands_alone or not sides.ran_together):
            continue
        change = Change(
            metric.key, metric.unit, base.figures.get(name) if base else None, now.figures.get(name)
        )
        if (limit := Limit.of(metric, now.rules)) and is_judged:
            _judge(change, metric, sides, limit)
            # A tail that only moved along with a slower median is no finding of its own.
            if (
                metric.test == "tail"
                and total
                and total.verdict == "REGRESSION"
                and _follows(change, total, limit)
            ):
                change.verdict = "PASS"
        total = change if metric.key == "total" else total
        is_shown = change.current is not None and limit and (is_judged or metric.key == "bundle")
        if is_shown or metric.key in always or change.loss:
            yield change


def _judge(change: Change, metric: Metric, sides: Sides, limit: Limit) -> None:
    now, base = sides.now, sides.base
    is_comparable = base and not sides.stands_alone
    if base and metric.key == "throughput" and now.concurrency not in (None, base.concurrency):
        is_comparable = False
    before = base.samples_of(metric) if base and is_comparable else []
    found = judge(metric, before, now.samples_of(metric), limit, now.samples.get(START_NUMBER, ()))
    for name in ("verdict", "notes", "limit", "hits", "interval_pct", "least_seen_pct"):
        setattr(change, name, getattr(found, name))
    change.delta_pct = change_pct(found.before, found.after, 1)
    has_vanished = found.after is None or (metric.test == "count" and found.after == 0)
    if limit.suspicion and found.before and has_vanished and not (now.error_type or metric.samples_of):
        change.verdict, change.notes = "ERROR", [Note("lost_figure", metric=metric.name)]
        change.loss = losses.figure(metric.key)
    elif metric.name == "leak_bytes" and found.verdict == "REGRESSION":
        change.loss, change.hits = losses.LEAK, now.leak_passes
    elif metric.key == "total" and now.error_type == "timeout":
        change.verdict = "REGRESSION"
    elif metric.test == "share" and found.verdict == "ERROR":
        change.notes = [Note("replies_failed", side=now)]
    elif metric.test == "share" and sides.always_fails:
        change.loss = None if sides.loss in sides.allowed else sides.loss  # Else its own settings fail it.
    elif found.verdict == "IMPROVEMENT" and (sides.other_reply or sides.differences):
        change.verdict = "PASS"
    # A baseline that is only a file has a total and no statements, so each would look new.
    has_twins = base and metric.key == "db_queries" and (base.statements or not found.before)
    if base and has_twins and limit.suspicion and None not in (found.before, found.after):
        change.causes = repeated(base.statements, now.statements)[:_MAX_STATEMENTS]
        if change.causes and change.causes[0].rise > limit.floor:
            change.verdict, change.notes = "REGRESSION", []
        elif change.verdict != "REGRESSION":
            change.causes = []


def _follows(tail: Change, total: Change, limit: Limit) -> bool:
    is_slower = total.delta_pct is not None and limit.separates(total.baseline or 0, total.current or 0)
    return is_slower and (tail.current or 0) <= (tail.baseline or 0) * limit.ratio * (total.times or 1)
