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

        from spanbench_collector.measure.tools import ToolRules
        from spanbench_collector.recorders.importing.hook import Labels, record_hook
        from spanbench_core.settings import load_settings
        from spanbench_core.store import find_store
        from spanbench_scenarios.scenario import resolve_scenario

        rules = ToolRules.of(load_settings(), keep_content)
        labels = Labels(resolve_scenario(scenario) if scenario else None, mode, label, rules)
        record_hook(data, find_store(store), labels, now_ns)
    except (Exception, KeyboardInterrupt) as error:  # The agent works on, whatever happens to us.
        _give_up(str(error) or type(error).__name__)


def _give_up(reason: str) -> None:
    remark(f"spanbench hook recorded nothing: {reason}")
