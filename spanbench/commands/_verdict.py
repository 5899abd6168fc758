"""The options and reports that `check`, `run --base` and `analyze compare` share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ._analysis import no_effect, print_blocks, print_json

if TYPE_CHECKING:
    from spanbench_analyzer.findings.gate.revisions import PatchResult
    from spanbench_analyzer.render.formats.document import Block
    from spanbench_analyzer.render.formats.junit import JunitCase

RequireOption = Annotated[
    bool, typer.Option("--require-improvement", help="Fail a patch that improves nothing.")
]
MarkdownOption = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE", help="Write a pull request comment.")
]
JunitOption = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Write JUnit XML.")]


def write_for_ci(
    markdown: Path | None, blocks: "list[Block]", junit: Path | None, suite: str, cases: "list[JunitCase]"
) -> None:
    """GitHub's summary of a step may hold an earlier report, so that one file is added to."""
    from spanbench_analyzer.render.formats.junit import to_junit
    from spanbench_analyzer.render.formats.markdown import to_comment
    from spanbench_core.reading import append_lines
    from spanbench_core.store import replace_file

    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if markdown and summary and markdown.is_file() and markdown.resolve() == Path(summary).resolve():
        append_lines(markdown, ["", to_comment(blocks)])
    elif markdown:
        replace_file(markdown, to_comment(blocks).encode())
    if junit:
        replace_file(junit, to_junit(suite, cases))


def conclude(
    result: "PatchResult", task: Path, as_json: bool, markdown: Path | None, junit: Path | None, verbose: bool
) -> NoReturn:
    from spanbench_analyzer.outputs.reports import file_in_brain
    from spanbench_analyzer.render.formats.data import sealed_json
    from spanbench_analyzer.render.gate.files import patch_markdown
    from spanbench_analyzer.render.gate.report import gate_blocks, junit_cases
    from spanbench_core.errors import remark

    no_effect("--verbose", verbose and as_json, "--json has every figure")
    if as_json:
        print_json(result, sealed=True)
    else:
        print_blocks(gate_blocks(result, verbose))
    write_for_ci(markdown, gate_blocks(result), junit, "spanbench compare", junit_cases(result))
    kept = file_in_brain(task, "compare", patch_markdown(result), sealed_json(result))
    remark(f"Every figure's verdict is in {kept}")
    raise typer.Exit(result.exit_code)
