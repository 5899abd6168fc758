"""What the demo's parts share."""

import json
from pathlib import Path
from typing import Any

import spanbench_scenarios
from spanbench_collector.drivers.experiments.experiment import run_in_turn
from spanbench_collector.drivers.experiments.schedule import Experiment, plan_jobs
from spanbench_core.errors import InputError
from spanbench_core.store import Store

TASK = "demo"
REFERENCE = Path(spanbench_scenarios.__file__).parent / "reference"
_SHARED = {"repo_path": "python:httpx", "internal": "the demo is scripted"}


def run_scenarios(store: Store, scenarios: list[dict[str, Any]], repeat: int = 1) -> list[str]:
    """On the installed source of httpx. Gives the runs' ids."""
    files = [Path(f"{scenario['scenario_id']}.json") for scenario in scenarios]
    for file, scenario in zip(files, scenarios, strict=True):
        file.write_text(json.dumps(_SHARED | scenario))
    jobs = plan_jobs(Experiment([*map(str, files)], repeat=repeat, timeout_s=60, label=TASK))
    outcomes = list(run_in_turn(jobs, len(jobs), store))
    if any(outcome.problem for outcome in outcomes):
        raise InputError("some of the demo's runs failed, as the lines above say.")
    return [outcome.run.run_id for outcome in outcomes]
