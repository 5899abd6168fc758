"""What some changes would have saved: the bill beside its replay."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct

from spanbench_analyzer.engine.prices import ModelUse, Rate, rates_of
from spanbench_analyzer.engine.replay import Replay
from spanbench_core.errors import InputError
from .changes import Changes
from .conversations import BilledThread, Rereading, conversations_of, rereading_in
from .replaying import StartCut, Tariffs, replayed

_LEAST_USD = 5e-5  # A session whose cost moves by less is the same.
_LISTED = 3


class SessionSaving(Struct):
    run_id: str
    saving_usd: float | None
    carried_tokens: int


class BillSaving(Struct, kw_only=True):
    """Negative for a loss. Dollars are null if no call has a price."""

    saving_usd: float | None  # If nothing is read again.
    least_saving_usd: float | None  # If it is, as often as after a compaction. Null if no lower end is known.
    carried_tokens: int  # The input that is no longer billed.
    sessions_better: int
    sessions_worse: int
    better: list[SessionSaving]  # The sessions that gain most.
    worse: list[SessionSaving]  # And those that lose most.


class WhatIf(BillSaving, kw_only=True):
    changes: list[str]
    billed_usd: float | None
    replayed_usd: float | None
    rereading: Rereading | None  # What the lower end rests on.


class Gain(NamedTuple):
    run_id: str
    usd: float
    tokens: float


def replay_under(replay: Replay, changes: Changes) -> WhatIf:
    other = _rates_of(replay, changes.model) if changes.model else None
    tariffs, cut = Tariffs(replay.rates, other), StartCut(changes.start_minus or 0)
    everything = conversations_of(replay, f"tokens > {changes.cap_results or 'NULL'}")
    calls = [call for own in everything for call in own.calls if call.is_selected and call.rank is not None]
    rereading = rereading_in(replay) if changes.drops_text else None
    most = gains(everything, changes, tariffs, lambda _: cut)
    least = gains(everything, changes, tariffs, lambda _: cut, rereading.share) if rereading else most
    billed = round(sum(call.billed_usd for call in calls), 8) if calls else None
    saving = saving_of(most, least, is_priced=any(gain.usd for gain in most) or bool(billed))
    return WhatIf(
        changes=changes.words,
        billed_usd=billed,
        replayed_usd=None if billed is None else round(billed - (saving.saving_usd or 0), 8),
        rereading=rereading,
        **{name: getattr(saving, name) for name in saving.__struct_fields__},
    )


def _rates_of(replay: Replay, model: str) -> list[Rate]:
    if not (rates := rates_of(ModelUse(model), replay.prices)):
        raise InputError(
            f'--what-if model={model}: no price is known for it. Check the name, or add [prices."{model}"] '
            "to spanbench.toml."
        )
    return rates


def gains(
    conversations: Iterable[BilledThread],
    changes: Changes,
    tariffs: Tariffs,
    cut_of: Callable[[BilledThread], StartCut],
    again: float = 0,
) -> list[Gain]:
    found = []
    for own in conversations:
        usd, tokens = replayed(own, changes, tariffs, cut_of(own), again)
        found.append(Gain(own.run_id, own.billed_usd - usd, own.input_tokens - tokens))
    return found


def saving_of(most: list[Gain], least: list[Gain] | None, is_priced: bool) -> BillSaving:
    usd, tokens = defaultdict[str, float](float), defaultdict[str, float](float)
    for gain in most:
        usd[gain.run_id] += gain.usd
        tokens[gain.run_id] += gain.tokens
    amounts, slight = (usd, _LEAST_USD) if is_priced else (tokens, 0.5)
    ranked = sorted(
        (run for run in amounts if abs(amounts[run]) > slight), key=lambda run: (-amounts[run], run)
    )
    better, worse = (
        [run for run in ranked if amounts[run] > 0],
        [run for run in ranked[::-1] if amounts[run] < 0],
    )

    def dollars(amount: float) -> float | None:
        return round(amount, 8) + 0.0 if is_priced else None

    def listed(runs: list[str]) -> list[SessionSaving]:
        return [SessionSaving(run, dollars(usd[run]), round(tokens[run])) for run in runs[:_LISTED]]

    whole = sum(gain.usd for gain in most)
    return BillSaving(
        saving_usd=dollars(whole),
        least_saving_usd=None if least is None else dollars(min(whole, sum(gain.usd for gain in least))),
        carried_tokens=round(sum(tokens.values())),
        sessions_better=len(better),
        sessions_worse=len(worse),
        better=listed(better),
        worse=listed(worse),
    )
