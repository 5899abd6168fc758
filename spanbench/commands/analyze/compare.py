"""analyze compare"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay, print_blocks, print_json, write_markdown
from spanbench.commands._options import JsonOption, StoreOption, TaskOption


def command(
    base: Annotated[str, typer.Argument(metavar="BASE", help="A label or git ref: before the patch.")],
    head: Annotated[str, typer.Argument(metavar="HEAD", help="A label or git ref: after it.")],
    mode: Annotated[list[str] | None, typer.Option(help="Judge only this mode. Repeatable.")] = None,
    require_improvement: Annotated[
        bool, typer.Option("--require-improvement", help="Fail a patch that improves nothing.")
    ] = False,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a pull request comment.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")] = None,
    as_json: JsonOption = False,
    task: TaskOption = None,
    store: StoreOption = None,
) -> None:
    """Judge a patch by its runs and HTTP measurements. Exits 1 on a regression and 2 when it cannot judge.

    Example: analyze compare main HEAD --markdown comment.md
    """
    from spanbench_analyzer.findings.revisions import PatchOptions, Side, judge_patch
    from spanbench_analyzer.forge.brain import task_folder
    from spanbench_analyzer.outputs.reports import file_in_brain
    from spanbench_analyzer.render.formats.data import sealed_json
    from spanbench_analyzer.render.formats.junit import to_junit
    from spanbench_analyzer.render.revisions import patch_blocks, patch_cases, patch_markdown
    from spanbench_core.errors import remark
    from spanbench_core.fields import mode_name
    from spanbench_core.git import commit_of
    from spanbench_core.settings import load_settings
    from spanbench_core.store import replace_file

    sides = Side(base, commit_of(base)), Side(head, commit_of(head))
    modes = [mode_name(name) for name in mode or []]
    replay = open_replay(store)
    place = task_folder(replay.store.brain, task)
    result = judge_patch(replay, PatchOptions(*sides, load_settings().compare, require_improvement, modes))
    blocks = patch_blocks(result, every_row=False)
    if as_json:
        print_json(result, sealed=True)
    else:
        print_blocks(blocks)
    if markdown:
        write_markdown(markdown, blocks)
    if junit:
        replace_file(junit, to_junit("spanbench compare", patch_cases(result)))
    kept = file_in_brain(place, "compare", patch_markdown(result), sealed_json(result))
    remark(f"Every figure's verdict is in {kept}")
    raise typer.Exit(result.exit_code)
