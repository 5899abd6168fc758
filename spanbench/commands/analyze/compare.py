"""analyze compare"""

from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay
from spanbench.commands._options import JsonOption, StoreOption, TaskOption, VerboseOption
from spanbench.commands._verdict import JunitOption, MarkdownOption, RequireOption, conclude


def command(
    base: Annotated[str, typer.Argument(metavar="BASE", help="A label or git ref: before the patch.")],
    head: Annotated[str, typer.Argument(metavar="HEAD", help="A label or git ref: after it.")],
    mode: Annotated[list[str] | None, typer.Option(help="Judge only this mode. Repeatable.")] = None,
    require_improvement: RequireOption = False,
    markdown: MarkdownOption = None,
    junit: JunitOption = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
    task: TaskOption = None,
    store: StoreOption = None,
) -> None:
    """Judge a patch by its runs and HTTP measurements. Exits 1 on a regression and 2 when it cannot judge.

    Example: analyze compare main HEAD --markdown comment.md
    """
    from spanbench_analyzer.findings.gate.revisions import PatchOptions, Revision, judge_patch
    from spanbench_analyzer.forge.brain import task_folder
    from spanbench_core.fields import mode_name
    from spanbench_core.git import commit_of
    from spanbench_core.settings import load_settings

    sides = Revision(base, commit_of(base)), Revision(head, commit_of(head))
    modes = [mode_name(name) for name in mode or []]
    replay = open_replay(store)
    place = task_folder(replay.store.brain, task)
    result = judge_patch(replay, PatchOptions(*sides, load_settings().compare, require_improvement, modes))
    conclude(result, place, as_json, markdown, junit, verbose)
