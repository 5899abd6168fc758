"""The runs and HTTP measurements of one revision against those of another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field, structs

from spanbench_analyzer.engine.cache.manifest import SkippedLine
from spanbench_analyzer.engine.database import literal, text_rows
from spanbench_analyzer.engine.evidence import Evidence, evidence_of
from spanbench_analyzer.engine.replay import NO_RUNS, Replay, Row
from spanbench_analyzer.engine.selection import revision_condition
from spanbench_core.errors import InputError
from spanbench_core.metrics import BY_KEY, RUN_METRICS
from spanbench_core.notes import Note
from spanbench_core.settings import ToolKinds
from spanbench_core.settings.check import CompareSettings
from .causes import explain_routes
from .checks import load_checks
from .measurements import Sampled, load_measurements
from .result import Case, GateResult, RouteCase, ScenarioCase, verdict_of, worst_first
from .routes import judge_route
from .runs import Runs
from .scenarios import RunChange, judge_runs, run_changes

Pairs = list[tuple[Sampled, Sampled]]  # Each page's measurement before a change, and after it.


class Revision(Struct):
    name: str  # As the user gave it.
    commit: str | None  # The commit that the name stood for then, if it is a git ref.
    runs: list[str] = []  # Just these, where one experiment made both sides.

    @property
    def spellings(self) -> list[str]:
        return [self.name, *filter(None, [self.commit])]


class PatchOptions(Struct):
    base: Revision
    head: Revision
    thresholds: CompareSettings
    require_improvement: bool = False
    modes: list[str] = []  # Only these; by default all.
    metrics: list[str] = field(default_factory=lambda: list(RUN_METRICS))
    edition: int = 3  # Of the rules, for whoever keeps reports. Nothing is judged by it.
    check_id: str | None = None  # Just this check.


class ToolChange(Struct):
    """A tool's mean per run: its results' tokens, its milliseconds, or for context_proxy its schema's tokens."""

    scenario_id: str
    mode: str
    metric: str
    tool_name: str
    base: float
    head: float


class PatchResult(GateResult, kw_only=True):
    schema_version: int = 1
    type: str = "compare"
    reason: Note
    exit_code: int
    base_runs: int
    head_runs: int
    skipped_lines: int
    skipped: list[SkippedLine]  # As in the summary.
    changes: list[RunChange]
    tools: list[ToolChange]
    http: list[RouteCase]
    tool_kinds: ToolKinds
    options: PatchOptions
    evidence: Evidence

    @property
    def cases(self) -> list[Case]:
        return worst_first([*self.http, *self.scenarios])


class _Measured(NamedTuple):
    """What the log holds of one revision."""

    name: str
    runs: list[str]
    pages: list[Sampled]


def judge_patch(replay: Replay, options: PatchOptions) -> PatchResult:
    """What a check has judged between the two keeps its rules and its verdict. The rest is paired here."""
    base, head = (_measured(replay, side, options) for side in (options.base, options.head))
    logged = _logged_check(replay, options, head)
    checks = load_checks(replay, f"report_id = {literal(logged['report_id'])}") if logged else []
    scenarios = [case for check in checks for case in check.scenarios]
    routes = [c for check in checks for c in check.cases if isinstance(c, RouteCase) and not options.modes]
    judged = {case.current.measurement_id for case in routes}
    paired = {side.page_key for side in head.pages if side.measurement_id in judged}
    pairs = pairs_of(replay, *([p for p in own.pages if p.page_key not in paired] for own in (base, head)))
    paired |= {side.page_key for side, _ in pairs}
    if not checks:
        _refuse_unless_comparable(replay, base, head, pairs)
    explain_routes(replay, routes)
    routes += judge_pairs(replay, pairs)
    if used := base.runs + head.runs:
        covered, rules = {(c.scenario_id, c.mode) for c in scenarios}, structs.asdict(options.thresholds)
        others = judge_runs(Runs(replay, used), base.runs, head.runs, rules, options.metrics)
        scenarios += [case for case in others if (case.scenario_id, case.mode) not in covered]
    used += [run for case in scenarios for run in case.base_runs + case.head_runs]
    scenarios = [case for case in scenarios if case.mode in options.modes or not options.modes]
    if absent := sorted(set(options.modes) - {case.mode for case in scenarios if case.base_runs}):
        raise InputError(f'"{base.name}" has no runs in mode "{absent[0]}". `analyze runs` lists them.')
    if logged:  # Also the runs that its judge set aside.
        query = f"FROM _run_checks WHERE check_id = {literal(logged['report_id'])}"
        used += [run for row in replay.sql(query) for run in row["base_runs"] + row["usual_base_runs"]]
    problem = checks[0].problem if checks and not options.modes else None
    verdict, changes = verdict_of([*routes, *scenarios], problem), list(run_changes(scenarios))
    count = Counter([change.verdict for change in changes] + [case.verdict for case in routes])
    tally = Note("tally", regressed=count["REGRESSION"], improved=count["IMPROVEMENT"], figures=count.total())
    lacks_gain = options.require_improvement and verdict == "PASS"
    traces = {side.trace_id for side in base.pages + head.pages} | ({logged["trace_id"]} if logged else set())
    caveats = [caveat for check in checks for caveat in check.caveats]
    caveats += [*_caveats(replay, base, paired), *_caveats(replay, head, paired)]
    caveats += [Note("about", name=case.name, note=note) for case in scenarios for note in case.caveats]
    return PatchResult(
        verdict=verdict,
        problem=problem,
        output=checks[0].output if problem else None,
        caveats=caveats,
        scenarios=worst_first(scenarios),
        reason=Note("not_improved", tally=tally) if lacks_gain else tally,
        exit_code={"REGRESSION": 1, "ERROR": 2}.get(verdict, int(lacks_gain)),
        base_runs=len({run for case in scenarios for run in case.base_runs}),
        head_runs=len({run for case in scenarios for run in case.head_runs}),
        skipped_lines=replay.skipped_lines,
        skipped=replay.first_skipped,
        changes=changes,
        tools=[row for case in scenarios for row in _tool_changes(case)],
        http=worst_first(routes),
        tool_kinds=replay.tool_kinds,
        options=options,
        evidence=evidence_of(replay.of_runs(used), sorted(traces)),
    )


def pairs_of(replay: Replay, before: Sequence[Sampled], after: Sequence[Sampled]) -> Pairs:
    """Each page's newest measurement, and its own baseline if that is among `before`; else the newest that worked."""
    if not (before and after):
        return []
    own = {row["measurement_id"]: row["baseline_id"] for row in replay.narrowed(NO_RUNS).sql("FROM _pairs")}
    by_id = {side.measurement_id: side for side in before}
    newest = {side.page_key: side for side in sorted(before, key=lambda side: side.error_type is None)}
    return [
        (by_id.get(own.get(side.measurement_id) or "", newest[key]), side)
        for key, side in {side.page_key: side for side in after}.items()
        if key and key in newest
    ]


def judge_pairs(replay: Replay, pairs: Pairs) -> list[RouteCase]:
    cases = worst_first(judge_route(now.measurement_id, now, old, old.measurement_id) for old, now in pairs)
    explain_routes(replay, cases)
    return cases


def _logged_check(replay: Replay, options: PatchOptions, head: _Measured) -> Row | None:
    """The newest check of the two revisions, unless the later one was measured again after it."""
    if not replay.has_http or (options.head.runs and not options.check_id):
        return None
    starts = replay.values(f"SELECT epoch_ns(started_at) FROM runs WHERE run_id IN {text_rows(head.runs)}")
    newest = max([0, *filter(None, starts), *(page.start_ns for page in head.pages)])
    of_both = f"""base_revision IN {text_rows(options.base.spellings)}
        AND revision IN {text_rows(options.head.spellings)}
        AND revision <> base_revision AND end_ns >= {newest}"""
    wanted = f"report_id = {literal(options.check_id)}" if options.check_id else of_both
    found = replay.narrowed(NO_RUNS).sql(f"FROM _checks WHERE {wanted} ORDER BY start_ns DESC")
    return found[0] if found else None


def _refuse_unless_comparable(replay: Replay, base: _Measured, head: _Measured, pairs: Pairs) -> None:
    # Pages may stand in for runs, but never for runs that the other side has.
    if not base.runs and (head.runs or not base.pages):
        raise _no_runs(replay, base)
    if not head.runs and (base.runs or not pairs):
        raise _no_runs(replay, head)
    if set(base.runs) & set(head.runs) or any(old == new for old, new in pairs):
        raise InputError(
            f'"{base.name}" and "{head.name}" name the same runs. '
            "Commit the change before running, or name each side with --label."
        )


def _tool_changes(case: ScenarioCase) -> Iterator[ToolChange]:
    # Of metrics that a tool has the same part in, the last stands for all.
    for change in {BY_KEY[change.metric].cause: change for change in case.metrics if change.causes}.values():
        about = case.scenario_id, case.mode, change.metric
        yield from (ToolChange(*about, part.key, part.before or 0, part.after) for part in change.causes)


def _caveats(replay: Replay, side: _Measured, paired: set[str | None]) -> Iterator[Note]:
    (row,) = replay.sql(f"""
        SELECT count(DISTINCT "commit") AS commits, count(*) FILTER (origin = 'declared') AS declared
        FROM runs WHERE run_id IN {text_rows(side.runs)}
    """)
    if row["commits"] > 1:
        yield Note("pooled", side=side.name, commits=row["commits"])
    if row["declared"]:
        yield Note("typed_times", side=side.name, runs=row["declared"])
    if lone := [page.name or page.url for page in side.pages if page.page_key not in paired]:
        yield Note("lone_pages", names=lone, side=side.name)


def _measured(replay: Replay, side: Revision, options: PatchOptions) -> _Measured:
    """Of pages, a label comes first, then the commit."""
    if options.check_id or side.runs:
        return _Measured(side.name, [] if options.check_id else side.runs, [])
    names = [] if options.modes else side.spellings
    pages = (load_measurements(replay, f"revision = {literal(name)}") for name in names)
    return _Measured(side.name, _runs_at(replay, side), next(filter(None, pages), []))


def _runs_at(replay: Replay, side: Revision) -> list[str]:
    """A label comes first; then a commit's unlabelled runs; then its labelled ones, if they agree."""
    conditions = [revision_condition(side.name)]
    if side.commit:
        conditions += [f"revision = {literal(side.commit)}", f'"commit" = {literal(side.commit)}']
    for condition in conditions:
        rows = replay.sql(f"SELECT run_id, revision FROM runs WHERE {condition} ORDER BY run_id")
        if len(labels := sorted({row["revision"] for row in rows})) > 1:
            raise InputError(f'"{side.name}" has runs under several labels ({", ".join(labels)}). Name one.')
        if rows:
            return [row["run_id"] for row in rows]
    return []


def _no_runs(replay: Replay, side: _Measured) -> InputError:
    newest = replay.values(
        """SELECT if(regexp_full_match(revision, '[0-9a-f]{40,}'), left(revision, 10), revision) AS name
        FROM (SELECT revision, started_at FROM runs UNION ALL SELECT revision, timestamp FROM measurements)
        WHERE revision IS NOT NULL GROUP BY 1 ORDER BY max(started_at) DESC, 1 LIMIT 8"""
    )
    known = ", ".join(newest) or "none"
    return InputError(
        f'{replay.store.root} has no runs at "{side.name}" (newest revisions: {known}). '
        f"Record some at that commit, or with --label {side.name}."
    )
