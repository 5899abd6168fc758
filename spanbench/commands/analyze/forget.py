"""analyze forget"""

from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay, print_blocks
from spanbench.commands._options import StoreOption

_SHOWN = 20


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
    """Delete runs from the log for good. It first lists what it would delete.

    Example: analyze forget --older-than 365d
    """
    from spanbench.workflows.upkeep import forget, to_forget
    from spanbench_analyzer.engine.cache.refresh import drop_unused
    from spanbench_analyzer.engine.selection import Selection, period
    from spanbench_analyzer.outputs.records import find_run
    from spanbench_analyzer.render.figures import counted
    from spanbench_analyzer.render.runs import runs_table
    from spanbench_core.errors import InputError, remark

    if not (runs or older_than) or "" in (runs or ()):
        raise InputError("name the runs to forget, or give --older-than.")
    try:
        before_ns = Selection(*period(older_than, None)).bounds_ns[0]
    except InputError as error:
        raise InputError(str(error).replace("--since", "--older-than")) from None
    replay = open_replay(store)
    plan = to_forget(replay, [find_run(replay, given) for given in runs or ()], before_ns)
    for run_id in plan.going_on:
        remark(f"Run {run_id} may still be going, so it stays.")
    if not plan.runs:
        print("No run to forget.")
        return
    count = counted(len(plan.runs), "run")
    print(
        f"{'Deleting' if yes else 'This would delete'} {count}{f'. The newest {_SHOWN}' * (len(plan.runs) > _SHOWN)}:\n"
    )
    print_blocks([runs_table(plan.runs[-_SHOWN:])])
    print(
        "\nReports that rest on them will no longer verify. Importing a transcript again brings its run back."
    )
    if not yes:
        print("Nothing was deleted. Add --yes to delete them.")
        return
    busy = forget(replay.store, plan)
    open_replay(store)
    drop_unused(replay.store)  # The cache held them too.
    if busy:
        raise InputError(
            f"{busy[0]}: is being written, and may hold spans of theirs. Run this again once it is closed."
        )
    print(f"Deleted {count}.")
