"""Runs jobs, and says on stderr what each one captured."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping

from spanbench_collector.children.signals import ending_politely
from spanbench_collector.runs.identity import Run
from spanbench_core.errors import printable, remark
from spanbench_core.store import Store
from .job import Job, Outcome, run_job

_NOUNS = {"tool": "tool call", "llm": "model call"}


def run_in_foreground(job: Job, store: Store) -> Outcome:
    if sys.stderr.isatty():  # So that another terminal can mark it.
        remark(f"spanbench: recording run {job.run.run_id}")
    outcome = run_job(job, store, foreground=True)
    for text in [*outcome.remarks, _report(outcome)]:
        remark(f"spanbench: {text}")
    return outcome


def run_in_turn(jobs: Iterable[Job], count: int, store: Store) -> Iterator[Outcome]:
    """A failed run is recorded and named, and the rest go on. `count` is how many are planned."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    place = TextColumn("{task.description}", markup=False)
    console, is_hidden = Console(stderr=True), not sys.stderr.isatty()
    # Drawn only between runs, so that drawing takes no time from them.
    progress = Progress(
        *columns, place, console=console, transient=True, auto_refresh=False, disable=is_hidden
    )
    said: set[str] = set()
    with ending_politely(), progress, contextlib.ExitStack() as stack:
        driver, bar = None, progress.add_task("", total=count)
        for job in jobs:
            description = printable(f"{job.run.scenario.scenario_id} in {job.run.mode}")
            progress.update(bar, description=description, refresh=True)
            if job.mode.command:
                outcome = run_job(job, store, foreground=False)
            else:
                from .driven import Driver  # The MCP SDK takes a while to load.

                driver = driver or stack.enter_context(Driver(store))
                outcome = driver.run(job)
            if not job.may_fail:
                _tell(outcome, said)
            progress.advance(bar)
            yield outcome


def _tell(outcome: Outcome, said: set[str]) -> None:
    """Each thing once, since every repeat would say it again."""
    place = _place(outcome.run)
    for text in (f"{place}: {text}" for text in outcome.remarks):
        if text not in said:
            said.add(text)
            remark(text)
    if outcome.problem or outcome.lost or not outcome.saw_tools:
        failure = f"{place}: {outcome.problem} {outcome.last_stderr}"
        is_known = outcome.problem and failure in said
        remark(f"{place}: failed again, in the same way." if is_known else _report(outcome))
        said.add(failure)


def _place(run: Run) -> str:
    return f"{run.scenario.scenario_id} in {run.mode}{', at the base' * run.is_base}"


def _calls(counts: Mapping[str, int]) -> str:
    named = [(counts[kind], noun) for kind, noun in _NOUNS.items() if counts[kind]]
    return " and ".join(f"{count} {noun}{'s' * (count != 1)}" for count, noun in named)


def _report(outcome: Outcome) -> str:
    run = outcome.run
    line = f"run {run.run_id} ({_place(run)})"
    if outcome.captured is None or (outcome.problem and outcome.is_scripts_problem):
        return f"{line} failed: {outcome.problem}{'.' * (not str(outcome.problem).endswith(('.', '?')))}"
    if outcome.problem:
        said = f' (its last words: "{outcome.last_stderr}")' if outcome.last_stderr else ""
        line += f" failed: {outcome.problem.rstrip('.')}{said}. It"
    seen = "; ".join(f"{_calls(counts)} by {recorder}" for recorder, counts in outcome.captured.items())
    if outcome.lost and not outcome.problem:
        lost = f"{outcome.lost:,} record(s) were lost"
        return f"WARNING: {line} is INCOMPLETE: {lost}. `analyze show` says why."
    if outcome.saw_tools:
        return f"{line} captured {seen}{', each counted once' if len(outcome.captured) > 1 else ''}."
    if outcome.problem and not seen:
        return f"{line} captured no tool calls."
    only = f" (only {seen})" if seen else ""
    return f"WARNING: {line} captured NO TOOL CALLS{only}, so its counts are null. {outcome.likely_cause}"
