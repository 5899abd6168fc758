"""The profile: what it cost, what most of that was, and what to try."""

import re
from collections.abc import Iterable, Sequence

from spanbench_analyzer.findings.bill.advice import MAX_FINDINGS
from spanbench_analyzer.findings.bill.profile import CarriedResult, Profile, Share, Turn
from spanbench_analyzer.findings.bill.starts import StartSizes
from spanbench_analyzer.render.figures import counted, dollars, number, percent, shortened
from spanbench_analyzer.render.formats.document import Block, Heading, Paragraph, Table
from spanbench_analyzer.render.lists import bullets, only_columns, titled
from spanbench_analyzer.render.wording import few, worded
from spanbench_core.errors import printable
from spanbench_core.notes import Note
from .advice import LEADING, advice_blocks
from .usage import cost_text, note_blocks, tokens_text

SOURCES = {
    "start": "the start: system prompt, tool list and first message",
    "tool": "tool results",
    "output": "the model's own replies, sent back to it",
    "prompt": "later prompts and reminders",
    "summary": "summaries after compaction",
    "unexplained": "unexplained",
}
RESENT = "Each model call is sent all that came before it, so whatever enters the context is billed again and again."
_WRITING = "the model writing its replies"


def headline_text(profile: Profile, subject: str) -> str:
    total = profile.total
    used = f"{tokens_text(total, total.input_tokens)} input and {tokens_text(total, total.output_tokens)} output tokens"
    calls = counted(total.calls, "model call")
    if total.input_tokens is None:
        return f"{subject} made {calls}, and their source does not say how much input they used."
    verb = "used" if total.cost_usd is None else f"cost {cost_text(total)}:"
    text = f"{subject} {verb} {used} in {calls}."
    if parts := _parts(profile):
        name, _, _, share = parts[0]
        text += f" The largest part, {share:.0f}%, was {name}."
    return text


def _parts(profile: Profile) -> list[tuple[str, int | None, float | None, float]]:
    parts = [
        (SOURCES[s.name], s.carried_tokens or None, s.cost_usd, s.share_pct or 0)
        for s in profile.sources
        if s.carried_tokens or s.cost_usd
    ]
    if profile.output_pct is not None:
        parts.append((_WRITING, profile.total.output_tokens, profile.output_usd, profile.output_pct))
    return sorted(parts, key=lambda part: -part[3])


def sources_table(profile: Profile) -> Table:
    rows = [[name, dollars(cost), percent(share), number(n)] for name, n, cost, share in _parts(profile)]
    return _priced(profile, Table(["what was billed", "cost", "share", "billed tokens"], rows))


def profile_blocks(profile: Profile, subject: str, in_full: bool) -> list[Block]:
    """Unless `in_full`, it fits one screen."""
    blocks = [Paragraph(headline_text(profile, subject)), *cause_blocks(profile, in_full)]
    blocks += detail_blocks(profile, 10**6) if in_full else []
    more = Paragraph("--verbose has the start's parts, the cache misses by cause, and the costliest results.")
    return (
        blocks
        + note_blocks(profile.caveats, profile.total)
        + [more] * (bool(profile.sources) and not in_full)
    )


def cause_blocks(profile: Profile, in_full: bool = False) -> list[Block]:
    if not profile.sources:
        return []
    advice = advice_blocks(profile, MAX_FINDINGS if in_full else LEADING)
    return [
        Heading("What to change", 3),
        *advice,
        Heading("Where it went", 3),
        sources_table(profile),
        Paragraph(RESENT),
    ]


def _miss_blocks(profile: Profile) -> list[Block]:
    lines = []
    for own in profile.cache_misses:
        amount = f"{number(own.tokens)} tokens" if own.cost_usd is None else f"{dollars(own.cost_usd)} extra"
        cause, remedy = (worded(Note(f"{prefix}miss_{own.cause}")) for prefix in ("", "try_"))
        lines.append(f"{amount} in {counted(own.count, 'call')}, {cause}. {remedy}")
    return titled("The cache was missed", bullets(lines), 3)


def _start_blocks(start: StartSizes, limit: int) -> list[Block]:
    blocks: list[Block] = []
    lists = {"part": start.whole + start.parts, "project": start.projects, "month": start.months}
    for title, sizes in ((title, sizes) for title, sizes in lists.items() if title == "part" or sizes[1:]):
        unnamed = "the whole start" if title == "part" else f"no {title}"
        rows = [
            [
                shortened(own.name, 44) or unnamed,
                own.agent,
                number(own.sessions),
                number(own.tokens),
                few(own.unused_tools),
            ]
            for own in sizes[:limit]
        ]
        table = Table([title, "agent", "sessions", "median tokens", "never called"], rows, "llrrl")
        blocks += [only_columns(table, [*[True] * 4, any(own.unused_tools for own in sizes)])] * bool(rows)
    return titled("The start", blocks, 3)


def detail_blocks(profile: Profile, limit: int) -> list[Block]:
    blocks = _miss_blocks(profile) + _start_blocks(profile.start, limit)
    if rows := [*map(_result_row, profile.results[:limit])]:
        columns = ["tool", "target", "cost", "tokens", "turns", "billed tokens", "run and call"]
        blocks += [Heading("The costliest results", 3), _priced(profile, Table(columns, rows, "llrrrrl"))]
    groups = {"tool": profile.tools, "MCP server": profile.servers, "file read": profile.files}
    for title, shares in groups.items():
        blocks += [_shares_table(profile, title, shares[:limit])] * bool(shares)
    if profile.growth:
        blocks += [Heading("How the context grew"), _growth_table(profile.growth)]
    return blocks


def _result_row(r: CarriedResult) -> list[str]:
    figures = dollars(r.cost_usd), *map(number, (r.tokens, r.turns, r.carried_tokens))
    return [r.tool_name, shortened(r.target, 44), *figures, f"{r.run_id[:8]} #{r.tool_seq}"]


def _shares_table(profile: Profile, title: str, shares: Sequence[Share]) -> Table:
    rows = []
    for share in shares:
        counts = number(share.count), number(share.carried_tokens)
        rows.append([shortened(share.name), dollars(share.cost_usd), percent(share.share_pct), *counts])
    return _priced(profile, Table([f"by {title}", "cost", "share", "results", "billed tokens"], rows))


def _priced(profile: Profile, table: Table) -> Table:
    """Without its column of costs if some model has no price, since the shares are then of tokens."""
    return only_columns(table, [profile.is_by_cost or column != "cost" for column in table.columns])


def _growth_table(turns: Sequence[Turn]) -> Table:
    peak = max(turn.input_tokens for turn in turns) or 1
    rows = []
    for turn in turns:
        source = max(turn.added, key=turn.added.__getitem__, default="")
        what = shortened(turn.largest, 56) if source == "tool" else source
        bar = "█" * round(20 * turn.input_tokens / peak)
        added = number(sum(turn.added.values()))
        rows.append([str(turn.seq), shortened(turn.thread, 12), number(turn.input_tokens), bar, added, what])
    return Table(["call", "thread", "input", "", "added", "mostly"], rows, "rlrlrl")


def folded_text(stacks: Iterable[tuple[list[str], int]]) -> str:
    return "".join(f"{';'.join(map(_frame, stack))} {tokens}\n" for stack, tokens in stacks)


def _frame(name: str) -> str:
    """A semicolon parts frames, so none may stay in a name."""
    return re.sub(r"[;\s]+", " ", printable(name)).strip()
