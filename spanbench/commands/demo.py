"""spanbench demo"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    store: Annotated[
        Path, typer.Option(metavar="DIR", help="The demo's own store; its next demo adds to it.")
    ] = Path("spanbench-demo"),
    repeat: Annotated[int, typer.Option(min=1, help="Runs of each scenario and mode.")] = 2,
) -> None:
    """See the three jobs done, offline and in under a minute.

    Example: spanbench demo
    """
    from spanbench.commands._analysis import print_blocks
    from spanbench.workflows.demo import run_demo
    from spanbench_analyzer.render.formats.document import Paragraph

    scripted = (
        "The shop, its agent, the index servers and the model, priced like Claude Sonnet 4.5, are scripted."
        " Every figure is measured now."
    )
    print_blocks([Paragraph(scripted)])
    for blocks in run_demo(store, repeat):
        print()
        print_blocks(blocks)
