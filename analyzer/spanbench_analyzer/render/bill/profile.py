"""The profile: what it cost, what most of that was, and what to try."""

import re
from collections.abc import Iterable, Sequence

from spanbench_analyzer.findings.bill.profile import CarriedResult, Finding, FindingCase, Profile, Share, Turn
from spanbench_analyzer.render.figures import counted, dollars, duration, number, percent, shortened
from spanbench_analyzer.render.formats.document import Block, Heading, Paragraph, Table
from spanbench_analyzer.render.lists import bullets, only_columns
from spanbench_analyzer.render.wording import worded
from spanbench_core.errors import printable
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
_TITLES = {
    "read_again": "Files read again, unchanged",
    "large_result": "Large results, carried for many turns",
    "repeated_failure": "Failing calls, repeated",
    "cache_miss": "The cache was missed",
    "heavy_start": "A heavy start",
    "unused_tools": "Tools that were never called",
}
_MISSES = {
    "expired": "after a pause of {}",
    "model_changed": "after a change of model",
    "broke": "although they had been cached",
    "unused": "and no call used the cache",
}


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
    results = detail_blocks(profile, 3)[:2] if profile.results else []
    details = detail_blocks(profile, 10**6) if in_full else results
    blocks = [Paragraph(headline_text(profile, subject)), *cause_blocks(profile), *details]
    return blocks + note_blocks(profile.caveats, profile.total)


def cause_blocks(profile: Profile) -> list[Block]:
    if not profile.sources:
        return []
    return [sources_table(profile), Paragraph(RESENT), Heading("What to try", 3), *finding_blocks(profile)]


def finding_blocks(profile: Profile) -> list[Block]:
    lines = [
        f"{finding_title(f)}. {evidence_text(f, profile.run_count > 1)} Try: {worded(f.remedy)}"
        for f in profile.findings
    ]
    nothing = Paragraph("Nothing stands out: no large or repeated result, cache miss or heavy start.")
    return bullets(lines) or [nothing]


def finding_title(finding: Finding) -> str:
    cost = finding.cost_usd
    amount = f"{number(finding.carried_tokens)} tokens" if cost is None else dollars(cost)
    return f"{_TITLES[finding.kind]}: {amount}{' extra' if finding.kind == 'cache_miss' and cost else ''}"


def evidence_text(finding: Finding, name_run: bool) -> str:
    worst = finding.evidence[0]
    text = _evidence(finding.kind, worst) + (f", in run {worst.run_id[:8]}" if name_run else "")
    if finding.count > 1:
        return f"The worst of {finding.count:,} cases: {text}."
    return f"{text[0].upper()}{text[1:]}."


def _evidence(kind: str, row: FindingCase) -> str:
    tokens, turns = counted(row.tokens, "token"), counted(row.turns, "call")
    if row.cause:
        why = _MISSES[row.cause].format(duration(1000 * (row.idle_s or 0)))
        return f"call {row.call_seq} paid in full for {tokens} {why}"
    if kind == "heavy_start":
        return f"before any work there were {tokens}, resent in {turns}"
    if kind == "unused_tools":
        return f"about {tokens} of schemas, such as {shortened(row.target)}, were resent in {turns}"
    call = f"{row.tool_name} {shortened(row.target, 48)}".strip()
    return f"the result of {call} had {tokens}, resent in {turns}"


def detail_blocks(profile: Profile, limit: int) -> list[Block]:
    blocks: list[Block] = []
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
