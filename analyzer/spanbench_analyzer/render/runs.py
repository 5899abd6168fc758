"""Blocks for the list of runs, and for one run."""

from datetime import datetime

from spanbench_analyzer.findings import Row
from spanbench_analyzer.findings.runs.context import Context
from spanbench_core.metrics import RUN_METRICS
from .bill.usage import TOKEN_COLUMNS
from .context import context_blocks
from .figures import UNKNOWN, at_least, dollars, duration, number, short_revision, shortened
from .formats.document import Block, Bullets, Code, Heading, Paragraph, Table
from .lists import known_columns, titled
from .wording import few

_LISTED = {
    "tool calls": "tool_calls",
    "token proxy": "token_proxy",
    "good answer": "time_to_first_good_answer_ms",
    "full proof": "time_to_full_proof_ms",
}
_SHOWN = (
    "wall_ms setup_ms time_to_first_good_answer_ms time_to_full_proof_ms tool_calls tool_errors search_iterations "
    "files_opened repeat_reads files_surfaced repeat_surfaces chars_surfaced token_proxy llm_calls input_tokens "
    "cached_tokens output_tokens tool_schema_chars instruction_chars"
)
_CALL_TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")


def runs_table(runs: list[Row]) -> Table:
    has_costs = any(run["known_cost_usd"] is not None for run in runs)
    rows = []
    for run in runs:
        about = _time(run["started_at"]), run["scenario_id"], run["mode"], short_revision(run["revision"])
        figures = *(_figure(run, field) for field in _LISTED.values()), run["answer_quality"] or UNKNOWN
        costs = [_cost(run), shortened(run["project"], 32)] if has_costs else []
        rows.append([run["run_id"], *about, run["status"], *figures, *costs])
    columns = ["run", "started (UTC)", "scenario", "mode", "revision", "status", *_LISTED, "quality"]
    return known_columns(Table(columns + ["cost", "project"] * has_costs, rows, "llllllrrrrlrl"))


def run_blocks(run: Row, events: list[Row], calls: list[Row], context: Context) -> list[Block]:
    facts = [
        f"{run['status']}, {run['origin']}; started {_time(run['started_at'])} UTC",
        f"revision {short_revision(run['revision'])}; answer quality {run['answer_quality'] or UNKNOWN}",
        "; ".join([run["claim"], *run["claim_reasons"]]),
        *(["the plan changed"] if run["plan_changed"] else []),
        *([f"notes: {run['notes']}"] if run["notes"] else []),
        *(f"missed evidence: {piece}" for piece in run["missed_evidence"]),
        *([f"cost at list prices: {_cost(run)}"] if run["known_cost_usd"] is not None else []),
        *(f"caveat: {caveat}" for caveat in run["caveats"]),
    ]
    blocks: list[Block] = [Heading(f"Run {run['run_id']}: {run['scenario_id']} in {run['mode']}", 1)]
    if run["scenario_name"]:
        blocks.append(Paragraph(run["scenario_name"]))
    figures = [
        [name, _figure(run, name)]
        for name in dict.fromkeys([*_SHOWN.split(), *RUN_METRICS])
        if name != "cost_usd"
    ]
    blocks += [Bullets(facts), Table(["figure", "value"], figures)]
    if events:
        columns = ["#", "tool", "kind", "target", "time", "chars", "files"]
        blocks += [Heading("Tool calls"), Table(columns, [_event_row(event) for event in events], "rlllrrl")]
        blocks += [Heading("Where the context went"), *context_blocks(context)]
    if calls:
        columns = ["#", "time (UTC)", "model", "thread", *TOKEN_COLUMNS, "cost"]
        blocks += [Heading("Model calls"), Table(columns, [*map(_call_row, calls)], "rlllrrrrr")]
    return blocks


def content_blocks(contents: list[Row]) -> list[Block]:
    blocks: list[Block] = []
    for row in contents:
        blocks.append(Heading(f"#{row['seq']} {row['tool_name']}", 3))
        blocks += [Code(row[name]) for name in ("arguments", "result") if row[name]]
    return titled("Content", blocks or [Paragraph("This run kept none. Record it with --keep-content.")])


def _call_row(call: Row) -> list[str]:
    about = _time(call["timestamp"]), call["model"] or UNKNOWN, shortened(call["thread"], 20)
    return [
        str(call["seq"]),
        *about,
        *(number(call[name]) for name in _CALL_TOKENS),
        dollars(call["cost_usd"]),
    ]


def _cost(run: Row) -> str:
    return dollars(run["known_cost_usd"], run["cost_usd"] is not None)


def _figure(run: Row, name: str) -> str:
    return duration(run[name]) if name.endswith("_ms") else at_least(run[name], run.get(f"known_{name}"))


def _event_row(event: Row) -> list[str]:
    flags = [word for word, flag in (("setup", "is_setup"), ("failed", "is_error")) if event[flag]]
    opened = [] if event["is_error"] else event["opened_files"]
    touched = {"read": opened, "named": event["surfaced_files"]}
    files = [f"{verb} {few(names)}" for verb, names in touched.items() if names]
    about = event["tool_name"], ", ".join([event["kind"], *flags]), shortened(event["target"])
    figures = duration(event["elapsed_ms"]), number(event["payload_chars"])
    listed = UNKNOWN if event["opened_files"] is None else "; ".join(files)
    return [str(event["seq"]), *about, *figures, listed]


def _time(moment: datetime | None) -> str:
    return UNKNOWN if moment is None else f"{moment:%Y-%m-%d %H:%M:%S}"
