"""Blocks for "where the context went"."""

from collections.abc import Iterator

from spanbench_analyzer.findings.runs.context import Context
from .figures import at_least, counted, number, percent, shortened
from .formats.document import Block, Bullets, Table
from .lists import known_columns

_MAX_TOOLS = 10


def totals_table(contexts: list[Context]) -> Table:
    columns = [
        "mode",
        "runs",
        "calls",
        "failed",
        "re-reads",
        "token proxy",
        "real input tokens",
        "cached",
        "output",
    ]
    rows = [
        [
            c.mode,
            *map(number, (c.run_count, c.tool_calls, c.failed_calls, c.repeat_reads)),
            at_least(c.token_proxy, c.known_token_proxy),
            at_least(c.input_tokens, c.known_input_tokens),
            number(c.cached_tokens),
            at_least(c.output_tokens, c.known_output_tokens),
        ]
        for c in contexts
    ]
    return known_columns(Table(columns, rows), always=6)


def context_blocks(context: Context) -> list[Block]:
    blocks: list[Block] = []
    if context.tools:
        rows = [
            [
                tool.tool_name,
                *map(number, (tool.calls, tool.errors)),
                at_least(tool.chars, tool.known_chars),
                percent(tool.known_share_pct),
            ]
            for tool in context.tools[:_MAX_TOOLS]
        ]
        blocks.append(
            Table(
                [
                    "tool",
                    "calls",
                    "failed",
                    "chars",
                    "share" if context.chars_surfaced is not None else "share of known",
                ],
                rows,
            )
        )
    if context.largest_results:
        rows = [
            [r.tool_name, shortened(r.target), number(r.chars), f"{r.run_id[:8]} #{r.seq}"]
            for r in context.largest_results
        ]
        blocks.append(Table(["largest results", "target", "chars", "run and call"], rows, "llrl"))
    if context.repeated_files:
        rows = [[f.file, number(f.repeat_reads), number(f.repeat_chars)] for f in context.repeated_files]
        blocks.append(Table(["read again", "times", "chars"], rows))
    return [*blocks, Bullets(notes)] if (notes := _notes(context)) else blocks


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
    notes = [f"In {context.mode}, {gap}." for context in contexts for gap in _gaps(context)]
    return [Bullets(notes)] if notes else []


def _gaps(context: Context) -> Iterator[str]:
    """What each total with a ≥ leaves out."""
    for what, known, runs, calls, noun in (
        (
            "result sizes",
            context.known_chars_surfaced,
            context.runs_without_sizes,
            context.unsized_calls,
            "tool call",
        ),
        (
            "real tokens",
            context.known_input_tokens,
            context.runs_without_usage,
            context.unmetered_calls,
            "model call",
        ),
    ):
        if runs and known is not None:
            parts = [
                counted(n, name) for n, name in ((calls, noun), (context.lost_records, "lost record")) if n
            ]
            detail = f" ({' and '.join(parts)})" if parts else ""
            yield f"{what} are unknown for {runs} of {context.run_count} runs{detail}, so ≥ marks the known part"
