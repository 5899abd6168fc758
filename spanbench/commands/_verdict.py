"""The options and reports of the patch gate, for `analyze compare` and `spanbench run --base`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ._analysis import no_effect, print_blocks, print_json, write_markdown

if TYPE_CHECKING:
    from spanbench_analyzer.findings.revisions import PatchResult

RequireOption = Annotated[
    bool, typer.Option("--require-improvement", help="Fail a patch that improves nothing.")
]
MarkdownOption = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE", help="Write a pull request comment.")
]
JunitOption = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Write JUnit XML.")]


def conclude(
    result: "PatchResult", task: Path, as_json: bool, markdown: Path | None, junit: Path | None, verbose: bool
) -> NoReturn:
    from spanbench_analyzer.outputs.reports import file_in_brain
    from spanbench_analyzer.render.formats.data import sealed_json
    from spanbench_analyzer.render.formats.junit import to_junit
    from spanbench_analyzer.render.revisions import patch_blocks, patch_cases, patch_markdown
    from spanbench_core.errors import remark
    from spanbench_core.store import replace_file

    no_effect("--verbose", verbose and as_json and not markdown, "--json has every figure")
    blocks = patch_blocks(result, every_row=verbose)
    if as_json:
        print_json(result, sealed=True)
    else:
        print_blocks(blocks)
    if markdown:
        write_markdown(markdown, blocks)
    if junit:
        replace_file(junit, to_junit("spanbench compare", patch_cases(result)))
    kept = file_in_brain(task, "compare", patch_markdown(result), sealed_json(result))
    remark(f"Every figure's verdict is in {kept}")
    raise typer.Exit(result.exit_code)
