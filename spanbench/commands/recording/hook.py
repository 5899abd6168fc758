"""spanbench hook"""

import sys
import time
from typing import Annotated

import typer

from spanbench.commands._options import KeepContentOption, LabelOption, StoreOption
from spanbench_core.errors import remark


def command(
    scenario: Annotated[str | None, typer.Option(help="A scenario id or file for the session.")] = None,
    mode: Annotated[str | None, typer.Option(help="The mode. Default: claude-code.")] = None,
    label: LabelOption = None,
    keep_content: KeepContentOption = False,
    store: StoreOption = None,
) -> None:
    """Record a Claude Code hook payload from stdin. Prints nothing on stdout and always exits 0.

    Example: spanbench hook < payload.json
    """
    now_ns = time.time_ns()
    try:
        if sys.stdin.isatty():
            raise ValueError("it takes a payload on stdin; docs/import.md has the settings for Claude Code")
        data = sys.stdin.buffer.read()

        from spanbench_collector.recorders.importing.hook import record_hook
        from spanbench_collector.runs.imports import ImportOptions
        from spanbench_core.store import find_store

        options = ImportOptions.of(scenario or None, mode or None, label, keep_content)
        record_hook(data, find_store(store), options, now_ns)
    except (Exception, KeyboardInterrupt) as error:  # The agent works on, whatever happens to us.
        remark(f"spanbench hook recorded nothing: {str(error) or type(error).__name__}")
