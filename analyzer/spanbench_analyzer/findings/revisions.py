"""The patch gate: the runs and HTTP measurements of one revision against those of another."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct, field

from spanbench_analyzer.engine.cache.manifest import SkippedLine
from spanbench_analyzer.engine.database import literal, text_rows
from spanbench_analyzer.engine.evidence import Evidence, evidence_of
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import revision_condition
from spanbench_analyzer.metrics import EDITION, RUN_METRICS
from spanbench_analyzer.notes import Note, joined
from spanbench_analyzer.stats.judge import Verdict
from spanbench_core.errors import InputError
from spanbench_core.settings import CompareSettings, ToolKinds
from .http.changes import PageChange, measured, page_changes, pairs_of
from .runs.cells import Cell, Cells, cells_of, run_table
from .runs.changes import Change, changes_between
from .runs.faults import faults_between, withhold_credit
from .runs.tools import ToolChange, context_causes, tools_behind, usage_of


class Side(Struct):
    name: str  # As the user gave it.
    commit: str | None  # The commit that the name stood for then, if it is a git ref.
    runs: list[str] = []  # Just these, where one experiment made both sides.


class PatchOptions(Struct):
    base: Side
    head: Side
    thresholds: CompareSettings
    require_improvement: bool = False
    modes: list[str] = []  # Only these; by default all.
    metrics: list[str] = field(default_factory=lambda: list(RUN_METRICS))
    edition: int = EDITION


class PatchResult(Struct):
    schema_version: int
    type: str
    verdict: Verdict
    reason: Note
    exit_code: int
    base_runs: int
    head_runs: int
    skipped_lines: int
    skipped: list[SkippedLine]  # As in the summary.
    changes: list[Change]
    tools: list[ToolChange]
    http: list[PageChange]
    caveats: list[Note]
    tool_kinds: ToolKinds
    options: PatchOptions
    evidence: Evidence


def judge_patch(replay: Replay, options: PatchOptions) -> PatchResult:
    sides = options.base, options.head
    base_ids, head_ids = run_ids = [_runs_at(replay, side) for side in sides]
    old_pages, new_pages = ([] if options.modes or side.runs else _pages_at(replay, side) for side in sides)
    pairs = pairs_of(old_pages, new_pages)
    # Pages may stand in for runs, but never for runs that the other side has.
    if any(run_ids) or not pairs:
        for side, ids, pages in zip(sides, run_ids, (old_pages, new_pages), strict=True):
            if not ids and (any(run_ids) or not pages or side is options.head):
                raise _no_runs(replay, side)
    if set(base_ids) & set(head_ids) or any(old == new for old, new in pairs):
        raise InputError(
            f'"{options.base.name}" and "{options.head.name}" name the same runs. '
            "Commit the change before running, or name each side with --label."
        )
    both = replay.narrowed(f"run_id IN {text_rows(base_ids + head_ids)}")
    runs = run_table(both)
    runs = runs.filter(runs["mode"].is_in(options.modes)) if options.modes else runs
    base, head = (cells_of(runs.filter(runs["run_id"].is_in(ids))) for ids in (base_ids, head_ids))
    if absent := sorted(set(options.modes) - {mode for _, mode in base}):
        raise InputError(
            f'"{options.base.name}" has no runs in mode "{absent[0]}". `analyze runs` lists them.'
        )
    changes, tools, damaged = [], [], replay.damaged_runs
    for key, before in base.items():
        if key not in head:
            note = Note("missing", side=options.head.name)
            changes.append(Change(*key, "runs", before.run_count, 0, None, "ERROR", note))
            continue
        if lost := sorted(damaged.intersection(before.ok_run_ids + head[key].ok_run_ids)):
            changes.append(Change(*key, "runs", None, None, None, "ERROR", Note("damaged_side", run=lost[0])))
        found = list(changes_between(before, head[key], options.thresholds, options.metrics))
        if options.edition > 1:
            _look_closer(both, before, head[key], found)
        changes += found
        tools += tools_behind(both, before, head[key], found)
    http = page_changes(replay, pairs)
    verdict, reason, exit_code = _overall(
        [change.verdict for change in changes] + [page.verdict for page in http], options.require_improvement
    )
    return PatchResult(
        schema_version=1,
        type="compare",
        verdict=verdict,
        reason=reason,
        exit_code=exit_code,
        base_runs=sum(cell.run_count for cell in base.values()),
        head_runs=sum(cell.run_count for cell in head.values()),
        skipped_lines=replay.skipped_lines,
        skipped=replay.first_skipped,
        changes=changes,
        tools=tools,
        http=http,
        caveats=[
            *_caveats_of_side(replay, options.base, base_ids),
            *_caveats_of_side(replay, options.head, head_ids),
            *_caveats_of_cells(base, head),
            *_caveats_of_pages(old_pages, pairs, options.base),
            *_caveats_of_pages(new_pages, pairs, options.head),
        ],
        tool_kinds=replay.tool_kinds,
        options=options,
        evidence=evidence_of(both, sorted({row["trace_id"] for row in old_pages + new_pages})),
    )


def _look_closer(replay: Replay, base: Cell, head: Cell, changes: list[Change]) -> None:
    """Add each tool's faults, say what moved the context, and take back the improvements that are none."""
    usages = usage_of(replay, base), usage_of(replay, head)
    changes += faults_between(*usages)
    withhold_credit(changes, *usages)
    for change in changes:
        if change.metric == "context_proxy" and change.verdict in ("REGRESSION", "IMPROVEMENT"):
            change.note = joined([*context_causes(replay, base, head), *filter(None, [change.note])])


def _caveats_of_side(replay: Replay, side: Side, run_ids: list[str]) -> Iterator[Note]:
    (row,) = replay.sql(f"""
        SELECT count(DISTINCT "commit") AS commits, count(*) FILTER (origin = 'declared') AS declared
        FROM runs WHERE run_id IN {text_rows(run_ids)}
    """)
    if row["commits"] > 1:
        yield Note("pooled", side=side.name, commits=row["commits"])
    if row["declared"]:
        yield Note("typed_times", side=side.name, runs=row["declared"])


def _caveats_of_cells(base: Cells, head: Cells) -> Iterator[Note]:
    for key, cell in head.items():
        if key not in base:
            yield Note("new_cell", scenario=cell.scenario_id, mode=cell.mode)
        elif cell.ok_run_ids and {*cell.readings["token_proxy"], *base[key].readings["token_proxy"]} == {
            None
        }:
            yield Note("no_sizes", scenario=cell.scenario_id, mode=cell.mode)
    both = [(base[key].labels, cell) for key, cell in head.items() if key in base]
    if names := [cell.scenario_id for old, cell in both if old["plan_digest"] != cell.labels["plan_digest"]]:
        yield Note("plan_differs", names=names)
    if names := [
        cell.scenario_id for _, cell in both if cell.is_plan and cell.ok_run_ids and not cell.qualities
    ]:
        yield Note("plan_unchecked", names=names)


def _caveats_of_pages(pages: list[Row], pairs: list[tuple[Row, Row]], side: Side) -> Iterator[Note]:
    paired = {row["page_key"] for row, _ in pairs}
    if lone := [row["name"] or row["url"] for row in pages if row["page_key"] not in paired]:
        yield Note("lone_pages", names=lone, side=side.name)


def _pages_at(replay: Replay, side: Side) -> list[Row]:
    """A label comes first, then the commit."""
    by_label = measured(replay, f"revision = {literal(side.name)}")
    return by_label or (measured(replay, f"revision = {literal(side.commit)}") if side.commit else [])


def _runs_at(replay: Replay, side: Side) -> list[str]:
    """A label comes first; then a commit's unlabelled runs; then its labelled ones, if they agree."""
    if side.runs:
        return side.runs
    conditions = [revision_condition(side.name)]
    if side.commit:
        conditions += [f"revision = {literal(side.commit)}", f'"commit" = {literal(side.commit)}']
    for condition in conditions:
        rows = replay.sql(f"SELECT run_id, revision FROM runs WHERE {condition} ORDER BY run_id")
        revisions = sorted({row["revision"] for row in rows})
        if len(revisions) > 1:
            raise InputError(
                f'"{side.name}" has runs under several labels ({", ".join(revisions)}). Name one.'
            )
        if rows:
            return [row["run_id"] for row in rows]
    return []


def _no_runs(replay: Replay, side: Side) -> InputError:
    newest = replay.sql(
        """SELECT if(regexp_full_match(revision, '[0-9a-f]{40,}'), left(revision, 10), revision) AS name
        FROM (SELECT revision, started_at FROM runs UNION ALL SELECT revision, timestamp FROM measurements)
        WHERE revision IS NOT NULL GROUP BY 1 ORDER BY max(started_at) DESC, 1 LIMIT 8"""
    )
    known = ", ".join(row["name"] for row in newest) or "none"
    return InputError(
        f'{replay.store.root} has no runs at "{side.name}" (newest revisions: {known}). '
        f"Record some at that commit, or with --label {side.name}."
    )


def _overall(verdicts: list[Verdict], require_improvement: bool) -> tuple[Verdict, Note, int]:
    count = Counter(verdicts)
    tally = Note("tally", regressed=count["REGRESSION"], improved=count["IMPROVEMENT"], figures=len(verdicts))
    if count["ERROR"]:
        return "ERROR", Note("not_judged", tally=tally, errors=count["ERROR"]), 2
    if count["REGRESSION"]:
        return "REGRESSION", tally, 1
    if count["IMPROVEMENT"]:
        return "IMPROVEMENT", tally, 0
    if require_improvement:
        return "PASS", Note("not_improved", tally=tally), 1
    return "PASS", tally, 0
