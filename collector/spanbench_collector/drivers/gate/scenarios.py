"""The scenarios of a check: each plan that either side has, followed by both."""

import contextlib
import json
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.experiments.experiment import run_in_turn
from spanbench_collector.drivers.experiments.job import Job, Outcome, ServerSeen
from spanbench_collector.drivers.experiments.schedule import (
    Experiment,
    scenario_jobs,
    server_jobs,
    with_new_id,
)
from spanbench_collector.drivers.rounds import in_turn
from spanbench_collector.log.spans import Span, random_id
from spanbench_core import losses
from spanbench_core import vocabulary as v
from spanbench_core.store import Store
from spanbench_core.vocabulary import http as h
from .rules import acceptance_attributes, stricter
from .service import CheckRecord
from .terms import Terms

_PLAN = (
    "calls",
    "calls_from",
    "replies",
    "tools",
    "max_turns",
    "token_budget",
)  # The other keys of a mode say how a side starts.
_LOOKS = 3
_COMPARED_RUNS = 3
_MOST_DIFFERENCES = 200


@dataclass(eq=False)
class Series:
    """One side's runs of one plan."""

    job: Job
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def run_ids(self) -> list[str]:
        return [outcome.run.run_id for outcome in self.outcomes]

    @property
    def lacking(self) -> set[str]:
        return {tool for outcome in self.outcomes for tool in outcome.lacking_tools}

    @property
    def seen(self) -> list[ServerSeen]:
        return [outcome.server for outcome in self.outcomes if outcome.server]


@dataclass
class HeldScenario:
    name: str
    base: Series
    head: Series
    rules: dict[str, Any]
    accepted: list[dict[str, Any]]
    only_base_has: bool = False
    is_new: bool = False
    usual_base: Series | None = None  # The base on its own plan, in case it cannot follow a new one.
    has_new_prices: bool = False
    differences: list[dict[str, str]] = field(default_factory=list)  # In its server's contract and results.
    id: str = field(default_factory=random_id)

    def row(self) -> dict[str, Any]:
        """As the view `_run_checks` will give it."""
        run, gone = self.head.job.run, self.head.lacking - self.base.lacking
        return {
            "report_id": self.id,
            "name": self.name,
            "scenario_id": run.scenario.scenario_id,
            "mode": run.mode,
            "base_runs": self.base.run_ids,
            "head_runs": self.head.run_ids,
            "usual_base_runs": self.usual_base.run_ids if self.usual_base else [],
            "gone_tools": sorted(gone) if self.only_base_has else [],
            "is_new": self.is_new,
            "has_new_prices": self.has_new_prices,
            "differences": self.differences,
            "rules": self.rules,
            "acceptances": [],
            "allowed": {},
        }

    def span(self, record: CheckRecord) -> Span:
        row = self.row()
        own = (h.NAME, h.BASE_RUNS, h.HEAD_RUNS, h.USUAL_BASE_RUNS, h.GONE_TOOLS, h.IS_NEW, h.HAS_NEW_PRICES)
        attributes = {
            v.KIND: "run_check",
            v.SCENARIO_ID: row["scenario_id"],
            v.MODE: row["mode"],
            h.SERVICE_REPORT: record.id,
            h.REPLY_DIFFERENCES: json.dumps(self.differences) if self.differences else None,
            **{name: row[name.rpartition(".")[2]] or None for name in own},
            **{h.THRESHOLD + name: value for name, value in self.rules.items()},
            **acceptance_attributes(self.accepted),
        }
        return Span("check", record.trace_id, self.id, record.start_ns, time.time_ns(), attributes)


def base_jobs(experiment: Experiment, theirs: Terms, base: Checkout, is_whole: bool) -> list[Job]:
    """Those of the base's own files: the ones that the experiment names, and in a whole check all that it lists."""
    listed = [str(theirs.folder / name) for name in theirs.settings.check.scenarios * is_whole]
    paths = dict.fromkeys(base.place(Path(name).resolve()) for name in (*listed, *experiment.scenarios))
    own = [str(path) for path in paths if path.is_relative_to(base.root) and path.exists()]
    with contextlib.chdir(theirs.folder if is_whole else Path.cwd()):
        groups = scenario_jobs(replace(experiment, scenarios=own), theirs.settings, base) if own else []
        return [
            *(job for group in groups for job in group),
            *(server_jobs(experiment, theirs.settings) if is_whole else ()),
        ]


def held_scenarios(
    jobs: Sequence[Sequence[Job]], ours: Terms, theirs: Terms, sides: Sequence[Checkout]
) -> list[HeldScenario]:
    """`jobs` and `sides` are the base's, then the change's."""
    base, head = sides
    before, own = ({_case_of(job): job for job in side} for side in jobs)
    keys = {path for side in jobs for job in side[:1] for path in job.hidden}
    hidden = [*keys, *(side.place(path) for side in sides for path in keys)]
    # Or a change could call a costly tool setup, which a warm mode leaves out.
    setup_tools = [name for name in ours.settings.setup_tools if name in theirs.settings.setup_tools]
    rules = structs.asdict(stricter(theirs.settings.compare, ours.settings.compare))

    def series(plan: Job, start: Job, side: Checkout, is_other_plan: bool = False) -> Series:
        job = _on_side(plan, start, side, side is base, is_other_plan)
        run = structs.replace(job.run, rules=structs.replace(job.run.rules, setup_tools=setup_tools))
        # Both sides are measured alike.
        mode = structs.replace(
            job.mode, gateway=any(jobs.get(_case_of(plan), plan).mode.gateway for jobs in (own, before))
        )
        return Series(replace(job, run=run, mode=mode, hidden=hidden))

    def cases(key: tuple[str, str]) -> Iterator[HeldScenario]:
        old, new, name = before.get(key), own.get(key), " in ".join(key)
        accepted = [
            term for term in ours.accepted(scenario=key[0]) if term not in theirs.accepted(scenario=key[0])
        ]
        usual = series(old, old, base) if old else None
        is_same = bool(old and new and _plan_of(old) == _plan_of(new))
        if old and usual:
            title = name if is_same or not new else f"{name}, as {base.name} plans it"
            yield HeldScenario(
                title, usual, series(old, new or old, head, not is_same), rules, accepted, not is_same
            )
        if new and not is_same:
            sides = series(new, old or new, base, bool(old)), series(new, new, head)
            yield HeldScenario(name, *sides, rules, accepted, is_new=True, usual_base=usual)

    has_new_prices = ours.settings.prices != theirs.settings.prices
    return [replace(case, has_new_prices=has_new_prices) for key in own | before for case in cases(key)]


def run_scenarios(
    cases: Sequence[HeldScenario], experiment: Experiment, store: Store, in_doubt: Callable[[], set[str]]
) -> None:
    """`in_doubt` names the cases that more runs could change the verdict of."""
    order = random.Random(experiment.seed).sample(cases, len(cases))
    made: dict[str, Series] = {}

    def turns(names: set[str]) -> list[Series]:
        wanted = (
            own for case in order if case.name in names for own in (case.usual_base, case.base, case.head)
        )
        return list(dict.fromkeys(filter(None, wanted)))

    def jobs() -> Iterator[Job]:
        looks = [experiment.repeat * look for look in range(1, _LOOKS + 1)]
        for series in in_turn(first, looks, lambda _: turns(in_doubt())):
            # So that a doubt about a server's start or memory does not rest on one process.
            is_new_look = bool(series.outcomes) and len(series.outcomes) % experiment.repeat == 0
            job = replace(with_new_id(series.job), starts_afresh=is_new_look)
            job = replace(job, is_compared=len(series.outcomes) < _COMPARED_RUNS)
            made[job.run.run_id] = series
            yield job

    first = turns({case.name for case in cases})
    for outcome in run_in_turn(jobs(), len(first) * experiment.repeat, store):
        made[outcome.run.run_id].outcomes.append(outcome)
    _note_differences([case for case in cases if case.base.seen and case.head.seen])


def _note_differences(cases: Sequence[HeldScenario]) -> None:
    """Many scenarios share one server, so each difference goes to one of them: one that accepts it, or the first."""
    if not cases:
        return
    from .contracts import broken_promises  # It loads a validator of JSON Schema.
    from .tool_results import changed_results

    found: dict[tuple[str, ...], list[HeldScenario]] = {}
    for case in cases:
        base, head, mode = case.base.seen, case.head.seen, case.head.job.run.mode
        results = changed_results(base, head) if case.head.job.mode.calls else ()
        for difference in [*broken_promises(base, head), *results]:
            found.setdefault((mode, *difference), []).append(case)
    named = {
        (case.head.job.run.mode, "tool_gone", tool, "") for case in cases for tool in case.row()["gone_tools"]
    }
    for key in sorted((key for key in found if key not in named), key=lambda key: key[1] == "differs"):
        _, kind, tool, place = key
        keys = losses.of_tool(kind, tool, place), losses.OTHER_CONTRACT, losses.OTHER_REPLY
        case = max(found[key], key=lambda own: any(term.get("loss", "") in keys for term in own.accepted))
        if len(case.differences) < _MOST_DIFFERENCES:
            case.differences.append({"kind": kind, "tool": tool, "place": case.head.job.masked(place)})


def _case_of(job: Job) -> tuple[str, str]:
    return job.run.scenario.scenario_id, job.run.mode


def _plan_of(job: Job) -> object:
    scenario = job.run.scenario
    return (
        job.mode.kinds,
        [getattr(job.mode, key) for key in _PLAN],
        scenario.expect,
        scenario.question,
        scenario.repo_path,
    )


def _on_side(plan: Job, start: Job, side: Checkout, is_base: bool, is_other_plan: bool) -> Job:
    """The steps of one job, with the setup, server or command of another."""

    def own(folder: Path) -> Path:
        return placed if (placed := side.place(folder.resolve())).exists() else folder

    start = start if start.mode.kinds == plan.mode.kinds else plan
    mode = structs.replace(start.mode, **{key: getattr(plan.mode, key) for key in _PLAN})
    commit = side.revision if is_base else plan.run.commit
    # A run of the other side's plan is no run of its revision, so it stays out of that revision's figures.
    label = (
        f"{side.revision}+other-plan" if is_other_plan else None if side.revision == commit else side.revision
    )
    repo = str(own(Path(plan.run.repo or ".")))
    run = structs.replace(plan.run, label=label, commit=commit, is_base=is_base or is_other_plan, repo=repo)
    return replace(
        plan,
        run=run,
        mode=mode,
        checkout=side,
        home=start.home,
        may_fail=is_other_plan,
        scenario_dir=own(start.scenario_dir),
    )
