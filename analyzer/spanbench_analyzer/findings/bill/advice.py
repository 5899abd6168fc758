"""What to change, ranked by what it would have saved. Only a change that the agent has a setting for is advised."""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from msgspec import Struct, convert, structs

from spanbench_analyzer.engine.database import literal
from spanbench_analyzer.engine.replay import Replay
from spanbench_core.notes import Note
from .changes import Changes
from .conversations import BilledThread, Rereading, conversations_of, rereading_in
from .replaying import StartCut, Tariffs
from .what_if import BillSaving, Gain, gains, saving_of

MAX_FINDINGS = 5
_LEAST_SHARE = 0.01  # Of the bill.
_TRIAL_CALLS = 2000  # A change's value is chosen on about so many calls, and then replayed on all.

# The values that are tried. Below these an agent can hardly work, whatever the replay says.
_CAPS = (2500, 5000, 10_000)
_VALUES = {
    "large_result": [Changes(cap_results=tokens) for tokens in _CAPS],
    "compact_earlier": [Changes(compact_at=tokens) for tokens in (50_000, 75_000, 100_000, 200_000)],
    "old_results": [Changes(mask_after=10, mask_every=calls) for calls in (10, 20, 40)],
    "hour_cache": [Changes(cache="1h")],
    "short_cache": [Changes(cache="5m")],
}
_POPULAR = {"hour_cache": Changes(cache="1h"), "old_results": Changes(mask_after=10)}
# What each agent has a setting for. In an agent of the user's own, anything can be changed.
_SETTINGS = {
    "claude-code": ("large_result", "compact_earlier", "hour_cache", "short_cache", "heavy_start"),
    "codex": ("large_result", "compact_earlier", "heavy_start"),
    "gemini-cli": ("large_result", "compact_earlier"),
    "opencode": ("large_result", "compact_earlier"),
    "pi": ("compact_earlier", "hour_cache"),
    "copilot-cli": (),
}
_CAPPED_TOOLS = {"claude-code": "Bash|Read|mcp__.*", "gemini-cli": "run_shell_command|mcp_.*"}


class FindingCase(Struct):
    """A row of the view bill_findings."""

    run_id: str
    call_seq: int
    tool_name: str | None
    target: str | None
    cause: str | None
    idle_s: float | None
    tokens: int
    turns: int
    cost_usd: float | None


class Finding(BillSaving, kw_only=True):
    kind: str
    agent: str | None  # The one whose sessions it is about. None for the user's own.
    changes: list[str]  # As --what-if takes them, if it does.
    cause: str | None  # Of a cache miss.
    count: int  # Of the conversations or cases that it touches.
    cost_usd: float | None  # The cost that it removes at most.
    share_pct: float | None  # That, of the whole bill.
    evidence: list[FindingCase]  # The costliest few, for the kinds that the view has.
    title: Note
    remedy: Note | None


class Advice(Struct):
    findings: list[Finding]
    losses: list[Finding]  # Popular changes that would have cost more.
    cheaper_model: Finding | None  # No finding, since the answers would differ.
    rereading: Rereading


class _Trial(Struct):
    kind: str
    changes: Changes
    cuts: dict[tuple[str, str | None], StartCut] = {}  # By run and thread.
    about: dict[str, Any] = {}  # For its title.


def advise(replay: Replay, billed_usd: float | None, input_tokens: int) -> Advice:
    tools = " ".join(f"WHEN {literal(agent)} THEN {literal(own)}" for agent, own in _CAPPED_TOOLS.items())
    is_large = f"tokens > {min(_CAPS)} AND regexp_full_match(tool_name, CASE agent {tools} ELSE '.*' END)"
    everything = conversations_of(replay, is_large)
    adviser = _Adviser(replay, rereading_in(replay), billed_usd, input_tokens)
    agents: dict[str | None, list[BilledThread]] = {}
    for own in everything:
        agents.setdefault(own.agent if own.agent in _SETTINGS else None, []).append(own)
    findings = [*adviser.priced_faults()]
    for agent, conversations in agents.items():
        findings += adviser.best_changes(agent, conversations)
    findings = sorted(filter(adviser.is_worth_it, findings), key=lambda found: -adviser.amount(found))
    advised = {change for found in findings for change in found.changes}
    popular = (_Trial(kind, changes) for kind, changes in _POPULAR.items() if not advised >= {*changes.words})
    tried = (
        [adviser.finding(trial, None, everything, has_range=False) for trial in popular] if billed_usd else []
    )
    losses = [found for found in tried if -adviser.amount(found) > adviser.least_amount]
    dearest = max(agents.items(), key=lambda entry: sum(own.billed_usd for own in entry[1]))
    return Advice(findings[:MAX_FINDINGS], losses, adviser.cheaper_model(*dearest), adviser.rereading)


class _Adviser:
    """It weighs in dollars, or in input tokens if no call has a price."""

    def __init__(
        self, replay: Replay, rereading: Rereading, billed_usd: float | None, input_tokens: int
    ) -> None:
        self._replay, self.rereading, self._billed_usd = replay, rereading, billed_usd
        self._tariffs = Tariffs(replay.rates)
        # By trial and conversation, which several steps replay.
        self._gains: dict[object, dict[int, Gain]] = {}
        groups = replay.sql(f"""
            SELECT if(agent IN {tuple(_SETTINGS)}, agent, NULL) AS known_agent, kind, cause, count(*) AS count,
                arg_min(own, (-coalesce(cost_usd, 0), -carried_tokens, run_id, call_seq, tool_seq), 3) AS evidence,
                list((run_id, coalesce(cost_usd, 0), if(cause IS NULL, carried_tokens, 0))
                    ORDER BY run_id, call_seq, tool_seq
                ) FILTER (kind IN ('read_again', 'repeated_failure', 'cache_miss')) AS gains
            FROM bill_findings AS own JOIN _run_labels USING (run_id) GROUP BY ALL ORDER BY 1, 2, 3
        """)
        self._cases = {(row["known_agent"], row["kind"], row["cause"]): row for row in groups}
        self._spare_parts = replay.sql("FROM _start_parts WHERE spare_tokens > 0 ORDER BY ALL")
        self.least_amount = _LEAST_SHARE * (billed_usd or input_tokens)

    def amount(self, saving: BillSaving) -> float:
        return saving.carried_tokens if saving.saving_usd is None else saving.saving_usd

    def _likely(self, saving: BillSaving) -> float:
        least = saving.least_saving_usd
        return self.amount(saving) if least is None else (least + self.amount(saving)) / 2

    def is_worth_it(self, saving: BillSaving) -> bool:
        return self.amount(saving) > self.least_amount and self._likely(saving) > 0

    def best_changes(self, agent: str | None, conversations: list[BilledThread]) -> Iterator[Finding]:
        for kind in (kind for kind in _VALUES if agent is None or kind in _SETTINGS[agent]):
            trials = [_Trial(kind, changes) for changes in _VALUES[kind]]
            if trials[1:]:
                some = _some(_touched(conversations, trials[0]))
                trials.sort(key=lambda trial: -self._likely(self._saving(trial, _touched(some, trial))))
            yield self.finding(trials[0], agent, conversations)
        for trial in self._lighter_starts(agent, {own.run_id for own in conversations}):
            yield self.finding(trial, agent, conversations)

    def _lighter_starts(self, agent: str | None, run_ids: set[str]) -> Iterator[_Trial]:
        for kind, is_of_tools in (("heavy_start", False), ("unused_tools", True)):
            cuts, names = Counter[tuple[str, str | None]](), Counter[str]()
            for row in self._spare_parts:
                if row["run_id"] in run_ids and bool(row["unused_tools"]) == is_of_tools:
                    cuts[row["run_id"], row["thread"]] += row["spare_tokens"]
                    names.update(dict.fromkeys(row["unused_tools"] or [row["part"]], row["spare_tokens"]))
            if cuts:
                about = {
                    "names": [name for name, _ in names.most_common()],
                    "tokens": cuts.total() // len(cuts),
                }
                yield _Trial(
                    kind, Changes(), {key: StartCut(n, not is_of_tools) for key, n in cuts.items()}, about
                )

    def cheaper_model(self, agent: str | None, conversations: list[BilledThread]) -> Finding | None:
        """The last used of this agent's main models that would have taken a tenth off its bill."""
        rates, some = self._replay.rates, _some(conversations)
        lasts = [own.calls[-1] for own in conversations if own.thread == "main"]
        ranks = (call.rank for call in sorted(lasts, key=lambda call: -(call.minute or 0)))
        uses = [rates[rank].use for rank in ranks if rank is not None and rates[rank].input]
        for use in list(dict.fromkeys(uses))[:3] if len({use.model for use in uses}) > 1 else ():
            trial = _Trial("cheaper_model", Changes(model=use.model))
            if self.amount(self._saving(trial, some)) > sum(own.billed_usd for own in some) / 10:
                found = self.finding(trial, agent, conversations)
                return found if self.is_worth_it(found) else None
        return None

    def priced_faults(self) -> Iterator[Finding]:
        """Those whose cost is all saved once they are gone, if their remedy works."""
        for (agent, kind, cause), row in self._cases.items():
            # A pause is for the longer cache to mend. In a vendor's agent, nobody can mend an unknown cause.
            if row["gains"] and cause != "expired" and not (agent and cause == "broke"):
                saving = saving_of([Gain(*gain) for gain in row["gains"]], None, bool(self._billed_usd))
                trial = _Trial(kind, Changes(), about={"count": row["count"]})
                yield self._named(trial, agent, saving, row["count"], cause)

    def finding(
        self, trial: _Trial, agent: str | None, conversations: list[BilledThread], has_range: bool = True
    ) -> Finding:
        touched = _touched(conversations, trial)
        return self._named(trial, agent, self._saving(trial, touched, has_range), len(touched))

    def _saving(self, trial: _Trial, conversations: list[BilledThread], has_range: bool = True) -> BillSaving:
        changes, rates = trial.changes, self._replay.rates
        use = next((rate.use for rate in rates if rate.model == changes.model), None)
        tariffs = Tariffs(rates, [rate for rate in rates if rate.use == use]) if use else self._tariffs

        def cut_of(own: BilledThread) -> StartCut:
            return trial.cuts.get((own.run_id, own.thread), StartCut(0))

        def replay_with(again: float) -> list[Gain]:
            known = self._gains.setdefault((trial.kind, changes, again), {})
            new = [own for own in conversations if id(own) not in known]
            known.update(zip(map(id, new), gains(new, changes, tariffs, cut_of, again), strict=True))
            return [known[id(own)] for own in conversations]

        most = replay_with(0)
        least = None if trial.kind == "heavy_start" or not has_range else most
        if least and changes.drops_text and self._billed_usd:
            least = replay_with(self.rereading.share)
        return saving_of(most, least, bool(self._billed_usd))

    def _named(
        self, trial: _Trial, agent: str | None, saving: BillSaving, count: int, cause: str | None = None
    ) -> Finding:
        usd, name = saving.saving_usd, f"miss_{cause}" if cause else trial.kind
        values = structs.asdict(trial.changes) | trial.about
        own = f"_in_{agent.replace('-', '_')}" if agent and trial.kind in _SETTINGS[agent] else ""
        cases = self._cases.get((agent, trial.kind, cause), {}).get("evidence", [])
        return Finding(
            kind=trial.kind,
            agent=agent,
            changes=trial.changes.words,
            cause=cause,
            count=count,
            cost_usd=usd,
            share_pct=round(100 * usd / self._billed_usd, 6)
            if usd is not None and self._billed_usd
            else None,
            evidence=convert(cases, list[FindingCase]),
            title=Note(f"do_{name}", **values),
            remedy=Note(f"try_{name}{own}", **values) if self.amount(saving) > 0 else None,
            **structs.asdict(saving),
        )


def _touched(conversations: list[BilledThread], trial: _Trial) -> list[BilledThread]:
    """Leaves out those that a change cannot alter, which are most."""
    changes = trial.changes
    if trial.cuts:
        return [own for own in conversations if (own.run_id, own.thread) in trial.cuts]
    if changes.cap_results:
        return [own for own in conversations if any(call.large_results for call in own.calls)]
    if tokens := changes.compact_at:
        return [own for own in conversations if any(call.size > tokens for call in own.calls)]
    if changes.cache == "5m":
        return [own for own in conversations if any(call.hour_share for call in own.calls)]
    return [own for own in conversations if len(own.calls) > (changes.mask_after or 0)]


def _some(conversations: list[BilledThread]) -> list[BilledThread]:
    """They come in the order of their run ids, which is as good as random."""
    before = accumulate((len(own.calls) for own in conversations), initial=0)
    return [own for own, calls in zip(conversations, before, strict=False) if calls < _TRIAL_CALLS]
