"""The patch gate: an experiment on two revisions in turn."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.findings.revisions import PatchOptions, PatchResult, Side, judge_patch
from spanbench_analyzer.metrics import RUN_METRICS
from spanbench_collector.children.signals import ending_politely
from spanbench_collector.drivers import checkouts
from spanbench_collector.drivers.experiments.experiment import run_in_turn
from spanbench_collector.drivers.experiments.schedule import Experiment, plan_jobs
from spanbench_core.errors import InputError, remark
from spanbench_core.settings import load_settings
from spanbench_core.store import Store

_MAX_BATCHES = 3


def run_against(
    ref: str,
    experiment: Experiment,
    store: Store,
    open_replay: Callable[[], Replay],
    copy: list[Path],
    require_improvement: bool,
) -> PatchResult:
    """A verdict that rests on times alone gets more rounds, since a busy machine can fake one in five."""
    plan_jobs(replace(experiment, repeat=1))  # A mistake in a scenario should not wait for the worktrees.
    settings, commit = load_settings(), checkouts.base_commit(ref)
    own = checkouts.working_tree(Path.cwd(), store.root, experiment.label)
    base, head = Side(ref, commit), Side(experiment.label or own.name, None)
    options = PatchOptions(base, head, settings.compare, require_improvement)
    copied = [Path(os.path.abspath(name)) for name in copy]
    if missing := [path for path in copied if not path.exists()]:
        raise InputError(f"--copy names {missing[0]}, which does not exist. Make it first.")
    with ending_politely(), checkouts.side_by_side(ref, own, store.root, copied) as sides:
        if checkouts.is_behind(commit):
            remark(
                f"{ref} has commits that this checkout lacks, and what they changed counts too. Merge it first."
            )
        jobs = plan_jobs(experiment, sides)
        for batch in range(1, _MAX_BATCHES + 1):
            for outcome in run_in_turn(jobs, store):
                (base if outcome.run.is_base else head).runs.append(outcome.run.run_id)
            result = judge_patch(open_replay(), options)
            if batch == _MAX_BATCHES or not (unsure := _by_time_alone(result)):
                break
            remark("Only times moved, so those scenarios run again.")
            jobs = plan_jobs(replace(experiment, seed=experiment.seed + batch), sides)
            jobs = [job for job in jobs if (job.run.scenario.scenario_id, job.run.mode) in unsure]
    return result


def _by_time_alone(result: PatchResult) -> set[tuple[str, str]]:
    moved = [change for change in result.changes if change.verdict == result.verdict != "PASS"]
    are_times = all(
        c.metric in RUN_METRICS and RUN_METRICS[c.metric].unit == "ms" and c.delta_pct for c in moved
    )
    return {(change.scenario_id, change.mode) for change in moved} if are_times else set()
