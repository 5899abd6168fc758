"""Blocks, markdown and test cases for the patch gate's result."""

from collections.abc import Sequence

from spanbench_analyzer.findings.revisions import PatchResult
from spanbench_analyzer.findings.runs.changes import Change
from spanbench_analyzer.metrics import RUN_METRICS
from .figures import counted, measured, number, saved
from .formats.document import Block, Bullets, Heading, Paragraph, Table
from .formats.junit import Case
from .formats.markdown import to_markdown
from .http.checks import page_changes_blocks, page_notes, page_title
from .lists import capped_table
from .wording import few, worded

_ORDER = ("ERROR", "REGRESSION", "IMPROVEMENT", "PASS")
_PER_RUN = {"context_proxy": "schemas, by the proxy"}
_ROWS = 10


def changes_table(changes: Sequence[Change]) -> Table:
    rows = [
        [c.verdict, c.scenario_id, c.mode, _label(c), *_sides(c), _moved(c), worded(c.note)]
        for c in sorted(changes, key=lambda change: _ORDER.index(change.verdict))
    ]
    return Table(
        ["verdict", "scenario", "mode", "metric", "before", "after", "change", "note"], rows, "llllrrrl"
    )


def _label(change: Change) -> str:
    return (
        RUN_METRICS[change.metric].label if change.metric in RUN_METRICS else change.metric.replace("_", " ")
    )


def _unit(change: Change) -> str:
    return RUN_METRICS[change.metric].unit if change.metric in RUN_METRICS else ""


def _moved(change: Change) -> str:
    return saved(None if change.delta_pct is None else -change.delta_pct, _unit(change))


def answer_text(result: PatchResult) -> str:
    words = {
        "REGRESSION": "is worse than",
        "IMPROVEMENT": "is better than",
        "ERROR": "cannot be judged against",
    }
    text = f"{result.options.head.name} {words.get(result.verdict, 'is no worse than')} {result.options.base.name}"
    own = [change for change in result.changes if change.verdict == result.verdict != "PASS"]
    if not own:
        pages = [page_title(page) for page in result.http if page.verdict == result.verdict != "PASS"]
        return f"{text}, in {few(pages)}." if pages else f"{text}."
    # What it does less says more than any figure.
    worst = max(own, key=lambda change: (change.metric not in RUN_METRICS, abs(change.delta_pct or 0)))
    figure = f"{_label(worst)} {' → '.join(_sides(worst))}" + f" ({_moved(worst)})" * bool(worst.delta_pct)
    return f"{text}. In {worst.scenario_id} in {worst.mode}: {figure}{f'; {worded(worst.note)}' if worst.note else ''}."


def _sides(change: Change) -> list[str]:
    texts = [
        value if isinstance(value, str) else measured(value, _unit(change))
        for value in (change.base, change.head)
    ]
    return [f"{a} of {b:,}" for a, b in zip(texts, change.out_of, strict=True)] if change.out_of else texts


def patch_blocks(result: PatchResult, every_row: bool) -> list[Block]:
    options, limits = result.options, result.options.thresholds
    shown = [c for c in result.changes if every_row or c.verdict != "PASS" or c.note]
    blocks: list[Block] = [
        Heading(f"{options.head.name} against {options.base.name}", 1),
        Paragraph(answer_text(result)),
    ]
    if result.base_runs:
        blocks.append(
            Paragraph(
                f"Medians of {counted(result.head_runs, 'run')} against {result.base_runs}. Thresholds: token counts "
                f"+{number(limits.token_increase_pct)}%, times +{number(limits.time_increase_pct)}% and "
                f"{number(limits.noise_floor_ms)} ms, beyond the runs' own noise."
            )
        )
    if shown:
        blocks += capped_table(changes_table(shown), len(shown) if every_row else _ROWS, "with --verbose")
    if result.tools:
        rows = [
            [
                t.scenario_id,
                t.mode,
                t.tool_name,
                _PER_RUN.get(
                    t.metric, "time" if RUN_METRICS[t.metric].unit == "ms" else RUN_METRICS[t.metric].label
                ),
                *(measured(value, RUN_METRICS[t.metric].unit) for value in (t.base, t.head)),
            ]
            for t in result.tools[: None if every_row else _ROWS // 2]
        ]
        columns = ["scenario", "mode", "tool", "per run", "before", "after"]
        blocks += [Heading("Tools behind the changes"), Table(columns, rows, "llllrr")]
    if result.http:
        blocks.append(
            Paragraph(
                f"The newest measurements of {counted(len(result.http), 'page')}, by the HTTP gate's rules."
            )
        )
        blocks += page_changes_blocks(result.http, every_row)
    skipped = (
        [f"{counted(result.skipped_lines, 'log line')} could not be read"] if result.skipped_lines else []
    )
    if result.caveats or skipped:
        blocks.append(Bullets([*map(worded, result.caveats), *skipped]))
    return [*blocks, Paragraph(worded(result.reason) + "."), Paragraph(f"Verdict: {result.verdict}")]


def patch_markdown(result: PatchResult) -> str:
    fields = {
        "type": "compare",
        "base": result.options.base.name,
        "head": result.options.head.name,
        "verdict": result.verdict,
        "exit_code": result.exit_code,
        "evidence": result.evidence.digest,
    }
    return to_markdown(patch_blocks(result, every_row=True), fields)


def patch_cases(result: PatchResult) -> list[Case]:
    cases = [
        Case(
            f"{c.scenario_id}.{c.mode}",
            f"{c.metric} {c.tool_name}" if c.tool_name else c.metric,
            c.verdict,
            f"{' to '.join(_sides(c))} {worded(c.note)}".strip(),
        )
        for c in result.changes
    ]
    for page in result.http:
        moved = [
            f"{c.metric} {number(c.baseline)} to {number(c.current)}."
            for c in page.metrics
            if c.metric in page.regressed
        ]
        cases.append(Case("http", page_title(page), page.verdict, " ".join(moved + page_notes(page))))
    if result.verdict == "PASS" and result.exit_code:
        cases.append(Case("patch", "require_improvement", "REGRESSION", worded(result.reason)))
    return cases
