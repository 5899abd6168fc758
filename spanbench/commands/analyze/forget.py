"""analyze forget"""

from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay, print_blocks
from spanbench.commands._options import StoreOption

_SHOWN = 20
_CHECKS = "A check that rests on one of them goes too, with all its routes and scenarios. That is {}: {}."
_WHICH = "name the runs to forget, or give --older-than."


def command(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="The start of each run's id.")
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="Every run that ended before this: an age such as 90d, or a date."),
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Delete them. Without it, they are only listed.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Delete runs for good, with the checks and reports that rest on them. It first lists what it would delete.

    Example: analyze forget --older-than 365d
    """
    from spanbench.workflows.upkeep import checks_on, copies_of, forget, to_forget
    from spanbench_analyzer.engine.selection import Selection, iso_seconds, period
    from spanbench_analyzer.render.figures import counted
    from spanbench_analyzer.render.lists import capped
    from spanbench_analyzer.render.runs import runs_table
    from spanbench_core.errors import InputError, printable, remark

    try:
        before_ns = Selection(*period(older_than, None)).bounds_ns[0]
    except InputError as error:
        raise InputError(str(error).replace("--since", "--older-than")) from None
    if "" in (runs or ()):
        raise InputError(_WHICH)
    replay = open_replay(store)
    plan = to_forget(replay, runs or [], before_ns)
    if not (runs or older_than or plan.unfinished):
        raise InputError(_WHICH)
    stays = [f"Run {own} may still be going, so it stays. Once it is over, name it." for own in plan.going_on]
    if run_ids := plan.run_ids:
        count, checks = counted(len(run_ids), "run"), checks_on(replay, run_ids)
        copies = copies_of(replay, run_ids, checks)
        reports = f" and {counted(len(copies.reports), 'report')} in the brain" * bool(copies.reports)
        newest = f". The newest {_SHOWN}" * (len(plan.runs) > _SHOWN)
        print(f"{'Deleting' if yes else 'This would delete'} {count}{reports}{newest}:\n")
        if plan.runs:
            print_blocks([runs_table(plan.runs[-_SHOWN:])])
        if plan.unfinished:
            print(f"{counted(len(plan.unfinished), 'run')} that an earlier forget began to delete.")
        if checks.rows:
            made = [f"{iso_seconds(row['start_ns'])} ({row['service']})" for row in checks.rows]
            print()
            print(printable(_CHECKS.format(counted(len(made), "check"), ", ".join(capped(made, _SHOWN)))))
        print("\nReports written elsewhere, as with --out, stay. Importing a transcript brings its run back.")
        for path in copies.untold:
            print(printable(f"{path} stays: without its JSON, nothing says which runs it rests on."))
        for path in copies.committed:
            print(printable(f"{path} stays in git: spanbench does not rewrite a history."))
        if not yes:
            print("Nothing was deleted. Add --yes to delete them.")
        elif left := forget(replay, run_ids, checks):
            for path, why in left.items():
                stays.append(f"{path}: holds spans of theirs and {why}, then run this again.")
        else:
            print(f"Deleted {count}.")
    elif not stays:
        print("No run to forget.")
    for line in stays:
        remark(line)
    if stays and yes:
        raise typer.Exit(2)
