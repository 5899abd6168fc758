"""The verdict on each metric between two sets of runs: two revisions, or two periods."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from spanbench_analyzer.metrics import RUN_METRICS
from spanbench_analyzer.notes import Note, joined
from spanbench_analyzer.stats.judge import Limit, Verdict, change_pct, judge
from spanbench_core.settings import CompareSettings
from .cells import QUALITIES, Cell, mixes_schema_bases, tidy


class Change(Struct):
    scenario_id: str
    mode: str
    metric: str
    base: float | str | None
    head: float | str | None
    delta_pct: float | None
    verdict: Verdict
    note: Note | None = None
    out_of: tuple[int, int] | None = (
        None  # Each side's runs or calls, where `base` and `head` count some of them.
    )
    tool_name: str | None = None  # Whose calls.


def changes_between(
    base: Cell, head: Cell, limits: CompareSettings, metrics: Iterable[str]
) -> Iterator[Change]:
    """A metric that neither side knows is left out."""
    yield _failures(base, head)
    if not (base.ok_run_ids and head.ok_run_ids):
        return
    for name in metrics:
        if name == "structured_proxy" and not (base.has_structured or head.has_structured):
            continue  # It would repeat the token proxy.
        if name == "context_proxy" and mixes_schema_bases([base, head]):
            yield Change(head.scenario_id, head.mode, name, None, None, None, "ERROR", Note("schemas_unlike"))
            continue
        metric, readings = RUN_METRICS[name], (base.readings[name], head.readings[name])
        verdict, was, became, notes = judge(metric, *readings, Limit.of(metric, limits))
        if was is not None or became is not None:
            figures = tidy(was), tidy(became), change_pct(was, became)
            yield Change(head.scenario_id, head.mode, name, *figures, verdict, joined(notes))
    if base.qualities or head.qualities:
        before, after, verdict, note = _quality(base, head)
        yield Change(head.scenario_id, head.mode, "answer_quality", before, after, None, verdict, note)


def _failures(base: Cell, head: Cell) -> Change:
    """Shares are judged, since the sides may have run unequally often."""
    counts, totals = (len(base.failed_run_ids), len(head.failed_run_ids)), (base.run_count, head.run_count)
    before, after = counts[0] / totals[0], counts[1] / totals[1]
    verdict: Verdict = "REGRESSION" if after > before else "IMPROVEMENT" if after < before else "PASS"
    note = Note("more_failures") if after > before else None
    if before == after == 1:
        verdict, note = "ERROR", Note("all_failed")
    if note and head.labels["problem"]:
        note = Note("because", note=note, problem=head.labels["problem"][0])
    return Change(head.scenario_id, head.mode, "failed_runs", *counts, None, verdict, note, totals)


def _quality(base: Cell, head: Cell) -> tuple[str | None, str | None, Verdict, Note | None]:
    before, after = base.quality, head.quality
    if after is None:
        return before, after, "ERROR", Note("no_longer_known")
    if before is None:
        return before, after, "PASS", Note("not_known_before")
    step = QUALITIES.index(after) - QUALITIES.index(before)
    if step >= 0 and head.qualities[0] < base.qualities[0]:
        return QUALITIES[base.qualities[0]], QUALITIES[head.qualities[0]], "REGRESSION", Note("worse_worst")
    return before, after, "REGRESSION" if step < 0 else "IMPROVEMENT" if step > 0 else "PASS", None
