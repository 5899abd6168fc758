"""analyze runs"""

from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay, print_blocks, print_json, say_how_to_start
from spanbench.commands._options import (
    JsonOption,
    ProjectOption,
    RevisionsOption,
    ScenariosOption,
    SinceOption,
    StoreOption,
    TagsOption,
    UntilOption,
)


def command(
    since: SinceOption = None,
    until: UntilOption = None,
    scenario: ScenariosOption = None,
    tag: TagsOption = None,
    mode: Annotated[list[str] | None, typer.Option(help="Only this mode. Repeatable.")] = None,
    revision: RevisionsOption = None,
    project: ProjectOption = None,
    status: Annotated[str | None, typer.Option(help="Only ok, failed or incomplete runs.")] = None,
    sort: Annotated[
        str | None,
        typer.Option(help="cost, tokens, calls, time or a column of the view runs. The largest comes first."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="At most so many: the newest, or the first by --sort.")
    ] = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """List the run records, oldest first.

    Example: analyze runs --since 7d --sort cost --limit 10
    """
    from spanbench_analyzer.engine.selection import Selection, period
    from spanbench_analyzer.outputs.records import listed_runs
    from spanbench_analyzer.render.formats.data import plain
    from spanbench_analyzer.render.runs import runs_table
    from spanbench_core.errors import remark
    from spanbench_core.fields import mode_name

    modes = [mode_name(name) for name in mode or []]
    selection = Selection(*period(since, until), scenario or [], tag or [], modes, revision or [])
    replay = open_replay(store)
    runs = listed_runs(replay, selection, project, status, sort, limit)
    if not runs and replay.sql("FROM runs LIMIT 1"):
        remark("No run matches. Widen or drop the filters.")
    elif not runs:
        say_how_to_start(replay)
    if as_json:
        print_json(plain(runs))
    elif runs:
        print_blocks([runs_table(runs)])
