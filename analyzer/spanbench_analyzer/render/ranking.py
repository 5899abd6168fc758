"""Blocks for the ranking of all modes, and for what each server costs."""

from collections.abc import Sequence

from spanbench_analyzer.findings.ranking import Ranking
from spanbench_analyzer.findings.savings import Comparison, Saving
from spanbench_analyzer.findings.servers import ServerCost
from spanbench_core.metrics import RUN_METRICS
from .figures import UNKNOWN, counted, interval, moved, number
from .formats.document import Block, Bullets, Heading, Table
from .wording import few, worded


def ranking_table(ranking: Ranking, comparisons: Sequence[Comparison], in_full: bool) -> Table:
    """A comparison's interval and time show only where it is of the same figure and the same scenarios."""
    label, modes = RUN_METRICS[ranking.metric].label, ranking.modes
    ranked_by = ranking.metric, ranking.scenario_count
    alike = {c.mode: c for c in comparisons if (c.headline, c.scenario_count) == ranked_by}
    usual = next(entry.value for entry in modes if entry.mode == ranking.against)
    own = [alike.get(entry.mode) for entry in modes]
    times = [c and c.time_to_full_proof_ms for c in own]
    against = ["" if entry.mode == ranking.against else moved(usual, entry.value) for entry in modes]
    columns = {
        "#": [str(place) for place in range(1, len(modes) + 1)],
        "mode": [entry.mode for entry in modes],
        label: [number(entry.value) for entry in modes],
        f"against {ranking.against}": against,
        "95% interval": [interval(c.saving.ci95) if c else "" for c in own],
        "time to full proof": [_time_text(time) if time else "" for time in times],
    }
    if in_full:
        columns["token proxy"] = [number(entry.token_proxy) for entry in modes]
        columns["calls"] = [number(entry.tool_calls) for entry in modes]
    shown = {name: cells for name, cells in columns.items() if name == label or {*cells} - {UNKNOWN, ""}}
    return Table(list(shown), list(zip(*shown.values(), strict=True)), "rl" + "r" * len(shown))


def _time_text(time: Saving) -> str:
    return moved(time.baseline, time.candidate, "ms") + ", or chance" * time.could_be_chance


def ranking_notes(ranking: Ranking) -> list[str]:
    doubts = {entry.mode: "; ".join(map(worded, entry.doubts)) for entry in ranking.modes if entry.doubts}
    notes = [f"{mode} ranks last, whatever it costs: {text}." for mode, text in doubts.items()]
    if left_out := few(ranking.left_out):
        notes.append(f"Left out of the ranking, as not every mode has an ok run of it: {left_out}.")
    return notes


def server_blocks(servers: list[ServerCost]) -> list[Block]:
    return [Heading("What the tool schemas cost"), Bullets([_server_text(server) for server in servers])]


def _server_text(cost: ServerCost) -> str:
    heaviest = ", ".join(f"{tool.tool_name} ({number(tool.chars)})" for tool in cost.heaviest_tools)
    text = (
        f"{cost.server or 'The tools'} in {cost.mode}: an estimated {number(cost.tokens_per_turn)} tokens on "
        f"every turn, from {number(cost.schema_chars)} characters for {counted(cost.tool_count, 'tool')}"
        + (f" ({cost.uncalled_count:,} never called)" if cost.uncalled_count else "")
        + (f" and {cost.instruction_chars:,} of instructions" if cost.instruction_chars else "")
        + f". Heaviest, in characters: {heaviest}."
    )
    if cost.break_even_calls:
        return f"{text} It breaks even after {counted(cost.break_even_calls, 'call')} in one conversation."
    return f"{text} Its results are too large for it ever to break even." if cost.never_breaks_even else text
