"""spanbench run"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from spanbench.commands import _options as shared
from spanbench.commands._analysis import no_effect, open_replay
from spanbench.commands._verdict import JunitOption, MarkdownOption, RequireOption, conclude


class _WithCommand(TyperCommand):
    """Keeps what follows `--` apart from the scenarios, which the parser would run together."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])


SETTINGS = {"cls": _WithCommand}


def command(
    context: typer.Context,
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SCENARIO", help="Scenario files, folders or bare ids. A command may follow, after `--`."
        ),
    ] = None,
    mode: Annotated[
        list[str] | None, typer.Option(help="Repeatable. Default: every mode, or manual with a command.")
    ] = None,
    repeat: Annotated[
        int | None,
        typer.Option(min=1, help="Runs of each scenario and mode. Default: 1, or 5 a side with --base."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Run this git ref and the working tree in turn, and judge the patch."
        ),
    ] = None,
    copy: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="With --base: what git ignores and each side needs. Repeatable."),
    ] = None,
    gateway: Annotated[
        bool,
        typer.Option(
            "--gateway", help="Record model calls in any language, by standing in for the base URLs."
        ),
    ] = False,
    require_improvement: RequireOption = False,
    markdown: MarkdownOption = None,
    junit: JunitOption = None,
    verbose: shared.VerboseOption = False,
    as_json: shared.JsonOption = False,
    task: shared.TaskOption = None,
    seed: Annotated[int, typer.Option(help="Decides the order of the runs.")] = 0,
    timeout: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=10**6,
            metavar="SECONDS",
            help="End a setup or command that takes longer. Default: 3600, or none with a command.",
        ),
    ] = None,
    label: shared.LabelOption = None,
    notes: shared.NotesOption = None,
    internal: shared.InternalOption = None,
    keep_content: shared.KeepContentOption = False,
    output: shared.OutputOption = None,
    store: shared.StoreOption = None,
) -> None:
    """Record an unchanged agent, or run every mode of some scenarios.

    With a command after `--`, it passes stdin, stdout, signals and the exit code through.

    \b
    Example: spanbench run triage.toml --mode manual -- python agent.py
             spanbench run scenarios/ --repeat 5
             spanbench run scenarios/ --base main
    """
    from spanbench_collector.children.signals import exit_as_child
    from spanbench_collector.drivers.experiments.experiment import run_in_foreground, run_in_turn
    from spanbench_collector.drivers.experiments.schedule import Experiment, plan_jobs
    from spanbench_core.errors import InputError
    from spanbench_core.store import check_writable, find_store

    given = context.meta["command"]
    limit = 3600 if timeout is None and not given else timeout
    rounds = repeat or (1 if base is None else 5)
    experiment = Experiment(
        scenarios or [], mode or [], given, rounds, seed, limit, label, internal, notes, keep_content, gateway
    )
    target = find_store(store)
    if base is not None:
        from spanbench.workflows.check import run_against
        from spanbench.workflows.gate import Gate
        from spanbench_analyzer.outputs.records import write_records

        gate = Gate(target, target.brain, task, label)
        for path in (output, markdown, junit, target.log / ".probe"):
            check_writable(path)
        result = run_against(gate, base, experiment, copy or [], require_improvement)
        if output:
            write_records(open_replay(store), result.options.base.runs + result.options.head.runs, output)
        conclude(result, gate.task, as_json, markdown, junit, verbose)
    if any([copy, require_improvement, markdown, junit, as_json, verbose, task]):
        raise InputError(
            "--copy, --require-improvement, --markdown, --junit, --json, --verbose and --task are for a verdict. "
            "Add --base REF."
        )
    jobs = plan_jobs(experiment)
    no_effect("--gateway", gateway and not any(job.mode.command for job in jobs), "no mode runs a command")
    no_effect("--seed", seed and len(jobs) == rounds, "there is only one scenario and mode to put in order")
    check_writable(output)
    if given and len(jobs) == 1:
        outcomes = [run_in_foreground(jobs[0], target)]
    else:
        check_writable(target.log / ".probe")  # Hours of runs that nobody records would be wasted.
        outcomes = list(run_in_turn(jobs, len(jobs), target))
        failed = sum(bool(outcome.problem) for outcome in outcomes)
        print(f"Runs: {len(outcomes) - failed} ok, {failed} failed. Next: analyze summarize")
    if output:
        from spanbench_analyzer.outputs.records import write_records

        write_records(open_replay(store), [outcome.run.run_id for outcome in outcomes], output)
    codes = [outcome.exit_code for outcome in outcomes]
    # Failed runs are results, for `analyze compare` to judge, unless there is nothing else.
    exit_as_child(next(filter(None, codes), 0) if given else 2 if all(codes) else 0)
