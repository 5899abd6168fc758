"""spanbench init"""

from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write them.")] = Path(),
) -> None:
    """Write a commented scenario and settings file. Files that exist are left alone.

    Example: spanbench init
    """
    from spanbench_scenarios.starter import write_starter_files

    for path, is_new in write_starter_files(folder):
        print(f"Wrote {path}" if is_new else f"Kept {path}, which exists")
    print(
        "Put your question and your agent's command in the scenario, then: spanbench run scenarios/ --repeat 5"
    )
