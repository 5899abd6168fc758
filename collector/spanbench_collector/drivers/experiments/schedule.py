"""The jobs of an experiment: every mode of every scenario, in rounds, in a seeded order."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from spanbench_collector.log.spans import random_id
from spanbench_collector.runs.recording import new_run
from spanbench_core.errors import InputError
from spanbench_core.fields import mode_name
from spanbench_scenarios.scenario import Mode, Scenario, find_scenarios
from .job import Job


@dataclass(frozen=True)
class Experiment:
    scenarios: Sequence[str]  # Files, folders or bare ids.
    modes: Sequence[str] = ()
    command: Sequence[str] = ()  # Takes the place of each mode's own.
    repeat: int = 1
    seed: int = 0
    timeout_s: float | None = None
    label: str | None = None
    internal: str | None = None
    notes: str | None = None
    keep_content: bool = False


def plan_jobs(experiment: Experiment) -> list[Job]:
    """A round runs everything once, each scenario's modes next to each other, so drift hits all alike."""
    if not experiment.scenarios and not experiment.command:
        raise InputError("nothing to run. Give a scenario file or folder, or a command after `--`.")
    found = find_scenarios(experiment.scenarios or ["adhoc"])
    groups = [_jobs_of(scenario, path, experiment) for scenario, path in found]
    planned = {job.run.mode for group in groups for job in group}
    if missing := [mode for mode in map(mode_name, experiment.modes) if mode not in planned]:
        known = ", ".join(sorted({mode for scenario, _ in found for mode in scenario.modes}))
        raise InputError(f'no scenario has a mode "{missing[0]}". They have: {known}.')
    shuffler, jobs = random.Random(experiment.seed), []
    for _ in range(experiment.repeat):
        for group in shuffler.sample(groups, len(groups)):
            jobs += [_with_new_id(job) for job in shuffler.sample(group, len(group))]
    return jobs


def _jobs_of(scenario: Scenario, path: Path | None, experiment: Experiment) -> list[Job]:
    where = path or f'scenario "{scenario.scenario_id}"'
    asked = list(dict.fromkeys(map(mode_name, experiment.modes)))
    if experiment.command:
        names = asked or ["manual"]
    elif not scenario.modes:
        raise InputError(
            f"{where}: has no [modes.NAME] with a command. Add one, or give a command after `--`."
        )
    else:
        names = [name for name in scenario.modes if name in asked or not asked]
    if not scenario.repo().is_dir():
        raise InputError(
            f"{where}: repo_path {scenario.repo()} is not a folder. It is relative to where you run."
        )
    jobs = []
    for name in names:
        mode = scenario.modes.get(name, Mode())
        if not (command := experiment.command or mode.command):
            raise InputError(
                f'{where}: mode "{name}" has no command. Add one, such as command = ["python", "agent.py"].'
            )
        run = new_run(scenario, name, experiment.label, experiment.internal, experiment.keep_content)
        folder = path.absolute().parent if path else Path.cwd()
        jobs.append(Job(run, command, mode.setup, folder, experiment.timeout_s, experiment.notes))
    return jobs


def _with_new_id(job: Job) -> Job:
    return replace(job, run=msgspec.structs.replace(job.run, run_id=random_id()))
