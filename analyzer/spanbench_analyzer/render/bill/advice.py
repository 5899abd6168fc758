"""What to change and what it saves, a replay under the user's own changes, and whether a change helped."""

from collections.abc import Callable

from spanbench_analyzer.findings.bill.advice import Finding
from spanbench_analyzer.findings.bill.before_after import BeforeAfter, FigureChange, SpendingSide
from spanbench_analyzer.findings.bill.conversations import Rereading
from spanbench_analyzer.findings.bill.profile import Profile
from spanbench_analyzer.findings.bill.what_if import BillSaving, WhatIf
from spanbench_analyzer.render.figures import UNKNOWN, counted, dollars, number, percent
from spanbench_analyzer.render.formats.document import Block, Paragraph, Table
from spanbench_analyzer.render.lists import bullets
from spanbench_analyzer.render.wording import few, worded

LEADING = 3
NOTHING = "No change that was tried would have saved 1% of this."
_AGENTS = {"claude-code": "Claude Code", "codex": "Codex", "gemini-cli": "Gemini CLI", "opencode": "OpenCode"}
_FIGURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "cost_per_call_usd": ("cost of a model call", dollars),
    "cost_per_session_usd": ("cost of a session", dollars),
    "input_tokens_per_call": ("input tokens of a model call", lambda tokens: number(round(tokens))),
    "start_tokens": ("tokens of a session's start", lambda tokens: number(round(tokens))),
    "cache_share_pct": ("share of the input read from the cache", percent),
    "result_tokens": ("tokens of a tool's result", lambda tokens: number(round(tokens))),
}


def advice_blocks(profile: Profile, limit: int = LEADING) -> list[Block]:
    shown = profile.findings[:limit]
    lines = [f"{finding_text(found)} {worded(found.remedy)}" for found in shown]
    return (bullets(lines) or [Paragraph(NOTHING)]) + [*map(Paragraph, advice_notes(profile, shown))]


def advice_notes(profile: Profile, shown: list[Finding]) -> list[str]:
    notes = [
        "These savings overlap, so do not add them up: `analyze profile --what-if` replays several together."
    ] * bool(shown[1:])
    if any(map(_is_range, shown)):
        notes = [" ".join([*notes, _rereading_text(profile.rereading)])]
    if rest := [f"{_lowered(title_text(own))}: {saving_text(own)}" for own in profile.findings[len(shown) :]]:
        notes.insert(0, f"Smaller: {'; and '.join(rest)}. `analyze profile --verbose` says how.")
    if losses := [f"{_lowered(worded(own.title))} ({_more(own)})" for own in profile.losses]:
        notes.append(f"It would have cost more to {', or to '.join(losses)}.")
    if model := profile.cheaper_model:
        saved = f"{dollars(model.saving_usd)} ({model.share_pct:.0f}%)"
        notes.append(f"{title_text(model)}, the same tokens cost {saved} less. {worded(model.remedy)}")
    return notes


def finding_text(found: Finding) -> str:
    return f"{title_text(found)}: {saving_text(found)}{share_text(found)}. {sessions_text(found)}"


def share_text(found: Finding) -> str:
    return (
        ""
        if found.share_pct is None
        else f", {'up to ' * _is_range(found)}{found.share_pct:.0f}% of the bill"
    )


def saving_text(saving: BillSaving) -> str:
    most, least = saving.saving_usd, saving.least_saving_usd
    if most is None:
        verb = "saves up to" if saving.carried_tokens >= 0 else "adds"
        return f"{verb} {number(abs(saving.carried_tokens))} input tokens"
    if least is None:
        return f"saves up to {dollars(most)}"
    if abs(most) < 5e-7 and not _is_range(saving):
        return "changes nothing"
    if most < 0:
        return f"costs {dollars(-most)}{f' to {dollars(-least)}' * _is_range(saving)} more"
    if least < 0:
        return f"saves {dollars(most)} at best and costs {dollars(-least)} more at worst"
    return f"saves {f'{dollars(least)} to ' * _is_range(saving)}{dollars(most)}"


def _is_range(saving: BillSaving) -> bool:
    return saving.least_saving_usd is not None and dollars(saving.least_saving_usd) != dollars(
        saving.saving_usd
    )


def title_text(found: Finding) -> str:
    title = worded(found.title)
    return f"In {_AGENTS.get(found.agent, found.agent)}, {_lowered(title)}" if found.agent else title


def _more(found: Finding) -> str:
    return dollars(-(found.saving_usd or 0), signed=True)


def _lowered(text: str) -> str:
    return text[:1].lower() + text[1:]


def sessions_text(saving: BillSaving) -> str:
    if not (saving.worse or saving.better):
        return "No session's cost would have changed."
    worst = "above all " * (saving.sessions_worse > len(saving.worse)) + few(
        [own.run_id[:8] for own in saving.worse]
    )
    dearer = f"{saving.sessions_worse:,} ({worst})" if saving.worse else "none"
    return f"Cheaper in {counted(saving.sessions_better, 'session')}, and dearer in {dearer}."


def _rereading_text(seen: Rereading) -> str:
    basis = (
        f"after a compaction, these sessions read {seen.again:,} of {counted(seen.files, 'file')} again"
        if seen.files
        else "these sessions show no rate of their own"
    )
    assumed = f"the agent reads {seen.share:.0%} of the cut results and dropped files again"
    return f"A range's low end assumes that {assumed}: {basis}."


def what_if_blocks(result: WhatIf, subject: str) -> list[Block]:
    changes = " and ".join(result.changes) or "no change"
    billed = (
        ""
        if result.billed_usd is None
        else f" {dollars(result.replayed_usd)} in place of {dollars(result.billed_usd)}"
    )
    text = f"With {changes}, {_lowered(subject)} would have cost{billed}." if billed else f"With {changes}:"
    lines = [f"{text} That {saving_text(result)}. {sessions_text(result)}"]
    if result.rereading and _is_range(result):
        lines.append(_rereading_text(result.rereading))
    if any(change.startswith("model=") for change in result.changes):
        lines.append(
            "It prices the same tokens, and leaves out any call that has no price now. Another model counts tokens "
            "differently, and answers differently."
        )
    rows = [
        [own.run_id[:8], dollars(own.saving_usd), number(own.carried_tokens)]
        for own in result.better + result.worse
    ]
    return [*map(Paragraph, lines), *[Table(["run", "saving", "input tokens saved"], rows)] * bool(rows[1:])]


def before_after_blocks(result: BeforeAfter) -> list[Block]:
    sides = f"Before {result.at}: {_side_text(result.before)}. Since then: {_side_text(result.after)}."
    if result.spanning_sessions:
        sides += f" Left out, for spanning that moment: {counted(result.spanning_sessions, 'session')}."
    if not (result.before.calls and result.after.calls):
        return [Paragraph(f"There is nothing to compare. {sides}")]
    known = [figure for figure in result.figures if figure.change_pct is not None]
    lead = f"{_verdict(known[0])} " if known else ""
    notes = [
        "The intervals are 95%, over sessions. The work differs too, so a clear change need not be yours."
    ]
    if result.before.main_model != result.after.main_model:
        notes.append(
            f"Most was spent on {result.before.main_model} before, and on {result.after.main_model} since."
        )
    table = Table(
        ["", "before", "since", "change", "interval", ""], [*map(_figure_row, result.figures)], "lrrrrl"
    )
    return [Paragraph(lead + sides), table, *bullets(notes)]


def _verdict(figure: FigureChange) -> str:
    name, change = _FIGURES[figure.name][0], figure.change_pct or 0
    if figure.is_clear:
        return f"The {name} {'rose' if change > 0 else 'fell'} by {percent(abs(change))}."
    why = "that could be chance" if figure.interval_pct else "there are too few sessions to tell"
    return f"No clear change: the {name} moved by {percent(change, signed=True)}, but {why}."


def _side_text(side: SpendingSide) -> str:
    cost = "" if side.cost_usd is None else f" for {dollars(side.cost_usd)}"
    return (
        f"{counted(side.calls, 'model call')} in {counted(side.sessions, 'session')}{cost}"
        if side.calls
        else "no model call"
    )


def _figure_row(figure: FigureChange) -> list[str]:
    name, shown = _FIGURES[figure.name]
    values = (UNKNOWN if value is None else shown(value) for value in (figure.before, figure.after))
    interval = " to ".join(percent(end, signed=True) for end in figure.interval_pct or ()) or UNKNOWN
    word = "not clear" if not figure.is_clear else "higher" if (figure.change_pct or 0) > 0 else "lower"
    return [name, *values, percent(figure.change_pct, signed=True), interval, word]
