"""Blocks for "where the context went"."""

from collections.abc import Iterator

from spanbench_analyzer.findings.runs.context import Context, ToolShare
from .figures import at_least, counted, number, percent, shortened
from .formats.document import Block, Table
from .lists import bullets, known_columns, tables

_MAX_TOOLS = 10


def totals_table(contexts: list[Context]) -> Table:
    counts = ["runs", "calls", "failed", "re-reads"]
    tokens = ["token proxy", "real input tokens", "cached", "output"]
    return known_columns(Table(["mode", *counts, *tokens], [*map(_totals_row, contexts)]), always=6)


def _totals_row(c: Context) -> list[str]:
    counts = map(number, (c.run_count, c.tool_calls, c.failed_calls, c.repeat_reads))
    read = at_least(c.token_proxy, c.known_token_proxy), at_least(c.input_tokens, c.known_input_tokens)
    return [c.mode, *counts, *read, number(c.cached_tokens), at_least(c.output_tokens, c.known_output_tokens)]


def context_blocks(context: Context) -> list[Block]:
    share = "share" if context.chars_surfaced is not None else "share of known"
    largest = [
        [r.tool_name, shortened(r.target), number(r.chars), f"{r.run_id[:8]} #{r.seq}"]
        for r in context.largest_results
    ]
    repeated = [[f.file, number(f.repeat_reads), number(f.repeat_chars)] for f in context.repeated_files]
    return [
        *tables(["tool", "calls", "failed", "chars", share], [*map(_tool_row, context.tools[:_MAX_TOOLS])]),
        *tables(["largest results", "target", "chars", "run and call"], largest, "llrl"),
        *tables(["read again", "times", "chars"], repeated),
        *bullets(_notes(context)),
    ]


def _tool_row(tool: ToolShare) -> list[str]:
    chars = at_least(tool.chars, tool.known_chars)
    return [tool.tool_name, number(tool.calls), number(tool.errors), chars, percent(tool.known_share_pct)]


def _notes(context: Context) -> list[str]:
    notes = []
    if len(context.tools) > _MAX_TOOLS:
        notes.append(f"{counted(len(context.tools) - _MAX_TOOLS, 'smaller tool')} not shown.")
    for count, noun, chars, share in (
        (context.repeat_reads, "repeat read", context.repeat_chars, context.repeat_pct),
        (context.failed_calls, "failed call", context.failed_chars, context.failed_pct),
    ):
        if count and chars is not None:
            notes.append(f"{counted(count, noun)} cost {number(chars)} chars ({percent(share)}).")
    return notes


def totals_notes(contexts: list[Context]) -> list[Block]:
    """Why a total is missing."""
    return bullets([f"In {context.mode}, {gap}." for context in contexts for gap in _gaps(context)])


def _gaps(c: Context) -> Iterator[str]:
    """What each total with a ≥ leaves out."""
    for what, known, runs, calls, noun in (
        ("result sizes", c.known_chars_surfaced, c.runs_without_sizes, c.unsized_calls, "tool call"),
        ("real tokens", c.known_input_tokens, c.runs_without_usage, c.unmetered_calls, "model call"),
    ):
        if runs and known is not None:
            parts = [counted(n, name) for n, name in ((calls, noun), (c.lost_records, "lost record")) if n]
            detail = f" ({' and '.join(parts)})" if parts else ""
            yield f"{what} are unknown for {runs} of {c.run_count} runs{detail}, so ≥ marks the known part"
