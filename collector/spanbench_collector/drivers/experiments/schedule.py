"""The jobs of an experiment: every mode of every scenario, in rounds, in a seeded order."""

import json
import os
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from spanbench_collector.drivers.captures import refuse_bad_capture
from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.probe.urls import parse_url
from spanbench_collector.log.spans import random_id
from spanbench_collector.recorders.gateway.gateway import upstreams
from spanbench_collector.runs.identity import Run
from spanbench_collector.runs.recording import new_run
from spanbench_core.errors import InputError
from spanbench_core.fields import mode_name
from spanbench_core.settings import Settings, load_settings
from spanbench_core.settings.modes import Mode, is_warm
from spanbench_core.settings.variables import with_variables
from spanbench_scenarios.scenario import Scenario, find_scenarios
from .job import Job
from .placeholders import IN_ARGUMENTS

_UNPLANNED = "server"  # The scenario of a server that has no plan.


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
    gateway: bool = False


def scenario_jobs(
    experiment: Experiment, settings: Settings, base: Checkout | None = None
) -> list[list[Job]]:
    """For each scenario, a job in each of its modes. They run where we are, also if the files are a base's."""
    if not experiment.scenarios and not experiment.command:
        raise InputError("nothing to run. Give a scenario file or folder, or a command after `--`.")
    found, here = (
        find_scenarios(experiment.scenarios or ["adhoc"]),
        Checkout("here", None, Path.cwd(), Path.cwd()),
    )
    paths = [path and path.absolute() for _, path in found]
    if base:
        paths = [path and base.origin / path.relative_to(base.root) for path in paths]
    for scenario, path in found:
        if not any(side.place(scenario.repo()).is_dir() for side in (here, base or here)):
            raise InputError(
                f"{path}: repo_path {scenario.repo()} is not a folder. It is relative to where you run."
            )
    hidden, groups = [*filter(None, paths)], []
    for (scenario, given), path in zip(found, paths, strict=True):
        runs = _runs_of(scenario, given, settings.modes, experiment)
        folder = path.parent if path else Path.cwd()
        groups.append(
            [Job(*own, here, folder, experiment.timeout_s, experiment.notes, hidden) for own in runs]
        )
    planned = {job.run.mode for group in groups for job in group}
    if not base and (missing := [mode for mode in map(mode_name, experiment.modes) if mode not in planned]):
        known = ", ".join(sorted({mode for scenario, _ in found for mode in scenario.modes}))
        raise InputError(f'no scenario has a mode "{missing[0]}". They have: {known}.')
    return groups


def server_jobs(experiment: Experiment, settings: Settings) -> list[Job]:
    """Where the settings name nothing else to gate: a run with no calls of each server that they describe."""
    here, jobs = Checkout("here", None, Path.cwd(), Path.cwd()), []
    for name, mode in () if settings.service or settings.check.scenarios else settings.modes.items():
        if mode.server and not mode.kinds:
            try:
                mode = _checked(mode, name, scenario := Scenario(_UNPLANNED))
            except InputError as error:
                raise InputError(f'the settings\' mode "{name}" {error}') from None
            jobs.append(
                Job(new_run(scenario, name, experiment.label), mode, here, Path.cwd(), experiment.timeout_s)
            )
    return jobs


def plan_jobs(experiment: Experiment) -> list[Job]:
    """A round runs everything once, each scenario's modes next to each other, so drift hits all alike."""
    groups, shuffler = scenario_jobs(experiment, load_settings()), random.Random(experiment.seed)
    return [
        with_new_id(job)
        for _ in range(experiment.repeat)
        for group in shuffler.sample(groups, len(groups))
        for job in shuffler.sample(group, len(group))
    ]


def with_new_id(job: Job) -> Job:
    return replace(job, run=structs.replace(job.run, run_id=random_id()))


def _runs_of(
    scenario: Scenario, path: Path | None, defaults: dict[str, Mode], experiment: Experiment
) -> Iterator[tuple[Run, Mode]]:
    where = path or f'scenario "{scenario.scenario_id}"'
    asked = list(dict.fromkeys(map(mode_name, experiment.modes)))
    # A mode that the settings describe in full needs no entry in the scenario, once it is asked for.
    offered = [*scenario.modes, *(name for name in asked if name in defaults and defaults[name].kinds)]
    if experiment.command:
        names = asked or ["manual"]
    elif not offered:
        raise InputError(
            f"{where}: has no [modes.NAME] with a command, calls or a model. Add one, or give a command after `--`."
        )
    else:
        names = [name for name in dict.fromkeys(offered) if name in asked or not asked]
    for name in names:
        try:
            mode = _mode_of(scenario, name, defaults)
            if experiment.command:
                mode = Mode(
                    list(experiment.command),
                    setup=mode.setup,
                    env=mode.env,
                    gateway=mode.gateway,
                    replies=mode.replies,
                )
            mode = structs.replace(mode, gateway=True) if experiment.gateway else mode
            if not mode.kinds:
                raise InputError(
                    'has no command, calls or model. Add one, such as command = ["python", "agent.py"].'
                )
            mode = _checked(mode, name, scenario, bool(experiment.command))
        except InputError as error:
            raise InputError(f'{where}: mode "{name}" {error}') from None
        labels = experiment.label, experiment.internal, experiment.keep_content
        yield new_run(_with_key(scenario, mode), name, *labels), mode


def _mode_of(scenario: Scenario, name: str, defaults: dict[str, Mode]) -> Mode:
    mode = scenario.modes.get(name, Mode()).over(defaults.get(name))
    if not mode.calls_from:
        return mode
    other = scenario.modes.get(mode_name(mode.calls_from))
    if not other or not other.calls or other.calls_from:
        raise InputError(
            f'takes calls_from "{mode.calls_from}". Name a mode of the scenario that lists its own.'
        )
    return structs.replace(mode, calls=[*(mode.calls or ()), *other.calls])


def _checked(mode: Mode, name: str, scenario: Scenario, is_typed: bool = False) -> Mode:
    if len(mode.kinds) > 1:
        raise InputError(f"has both {mode.kinds[0]} and {mode.kinds[1]}. Keep one, or make two modes.")
    for words in (None if is_typed else mode.command, mode.setup, None if mode.url else mode.server):
        if words and len(words) == 1 and " " in words[0] and not os.path.exists(words[0]):
            raise InputError(
                f"runs through no shell, so list its words: {json.dumps(words[0].split(), ensure_ascii=False)}"
            )
    if mode.replies and not mode.command:
        raise InputError("has replies, and no command to play them to. Add the agent's, or remove them.")
    if mode.reuse and not is_warm(name):
        raise InputError(
            f'pays for its setup in every run, so it cannot reuse a server. Name it "{name}_warm".'
        )
    try:
        with_variables([mode.env, mode.headers])
        for call in mode.calls or ():
            for key, expression in (call.capture or {}).items():
                refuse_bad_capture(key, expression, IN_ARGUMENTS)
        if (mode.gateway or mode.replies) and mode.command:
            upstreams({**os.environ, **with_variables(mode.env or {})})
        if mode.url:
            parse_url(with_variables(mode.url))
        if mode.model:
            if not (url := mode.base_url or os.environ.get("OPENAI_BASE_URL")):
                raise InputError('it has no base_url. Give one, such as "http://localhost:8080/v1".')
            if not scenario.question:
                raise InputError("the scenario has no question for the model. Add one.")
            if mode.api_key_env and not os.environ.get(mode.api_key_env):
                raise InputError(
                    "the variable that api_key_env names is not set. It takes a name, not the key."
                )
            return structs.replace(mode, base_url=str(parse_url(url)))
    except InputError as error:
        raise InputError(f"cannot run: {error}") from None
    return mode


def _with_key(scenario: Scenario, mode: Mode) -> Scenario:
    """Where a scenario names no evidence, what its plan's calls expect is the evidence."""
    if scenario.expect.files or scenario.expect.facts or not mode.calls:
        return scenario
    facts = list(dict.fromkeys(text for call in mode.calls for text in call.expect))
    return structs.replace(scenario, expect=structs.replace(scenario.expect, facts=facts))
