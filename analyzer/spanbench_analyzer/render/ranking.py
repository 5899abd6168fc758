"""Blocks for the ranking of all modes, and for what each server costs."""

from spanbench_analyzer.findings.ranking import RankedMode, Ranking
from spanbench_analyzer.findings.servers import ServerCost
from spanbench_analyzer.metrics import RUN_METRICS
from .figures import UNKNOWN, counted, number, percent
from .formats.document import Block, Bullets, Heading, Table
from .wording import few, worded


def ranking_blocks(ranking: Ranking) -> list[Block]:
    label, modes = RUN_METRICS[ranking.metric].label, ranking.modes
    columns = {
        "#": [str(place) for place in range(1, len(modes) + 1)],
        "mode": [entry.mode for entry in modes],
        label: [number(entry.value) for entry in modes],
        f"against {ranking.against}": ["" if e.mode == ranking.against else _against(e) for e in modes],
        "with a cache": [number(entry.cached) for entry in modes],
        "token proxy": [number(entry.token_proxy) for entry in modes],
        "calls": [number(entry.tool_calls) for entry in modes],
    }
    shown = {name: cells for name, cells in columns.items() if name == label or {*cells} != {UNKNOWN}}
    notes = [
        f"{e.mode} ranks last, whatever it costs: {'; '.join(map(worded, e.doubts))}."
        for e in modes
        if e.doubts
    ]
    if ranking.left_out:
        notes.append(f"Left out, as not every mode has an ok run of it: {few(ranking.left_out)}.")
    return [
        Heading(f"Ranking by {label}, over {counted(ranking.scenario_count, 'scenario')}"),
        Table(list(shown), list(zip(*shown.values(), strict=True)), "rl" + "r" * len(shown)),
        *([Bullets(notes)] if notes else []),
    ]


def _against(entry: RankedMode) -> str:
    if entry.ratio is None or entry.ratio == 1:
        return UNKNOWN if entry.ratio is None else "the same"
    if entry.ratio >= 2:
        return f"{entry.ratio:,.1f}× as much"
    return f"{percent(100 * abs(entry.ratio - 1))} {'more' if entry.ratio > 1 else 'less'}"


def server_blocks(servers: list[ServerCost]) -> list[Block]:
    return [Heading("What the tool schemas cost"), Bullets([_server_text(server) for server in servers])]


def _server_text(cost: ServerCost) -> str:
    heaviest = ", ".join(f"{tool.tool_name} ({number(tool.chars)})" for tool in cost.heaviest_tools)
    text = (
        f"{cost.server or 'The tools'} in {cost.mode}: {number(cost.tokens_per_turn)} tokens on every turn, from "
        f"{number(cost.schema_chars)} characters for {counted(cost.tool_count, 'tool')}"
        + (f" ({cost.uncalled_count:,} never called)" if cost.uncalled_count else "")
        + (f" and {cost.instruction_chars:,} of instructions" if cost.instruction_chars else "")
        + f". Heaviest: {heaviest}."
    )
    if cost.break_even_calls:
        return f"{text} It breaks even after {counted(cost.break_even_calls, 'call')} in one conversation."
    return f"{text} Its results are too large for it ever to break even." if cost.never_breaks_even else text
