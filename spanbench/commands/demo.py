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
    """Try it all out, offline, on built-in scenarios.

    Example: spanbench demo
    """
    from spanbench.commands._analysis import print_blocks
    from spanbench.workflows.demo import run_demo
    from spanbench_analyzer.render.summary import TERMINAL_ROWS, summary_blocks

    summary, files = run_demo(store, repeat)
    print_blocks(summary_blocks(summary, TERMINAL_ROWS))
    print("\nReports:", *(f"  {path}" for path in files), sep="\n")
    print(f"Look closer with: analyze show last --store {store}")
