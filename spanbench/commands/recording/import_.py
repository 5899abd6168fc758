"""spanbench import"""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from spanbench.commands._options import KeepContentOption, LabelOption, StoreOption
from spanbench_core.errors import remark

T = TypeVar("T")

_MAX_NAMED = 50


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders to search.")],
    scenario: Annotated[
        str | None, typer.Option(help="A scenario id or file. Default: each transcript is its own.")
    ] = None,
    mode: Annotated[str | None, typer.Option(help="The mode. Default: the agent's name.")] = None,
    label: LabelOption = None,
    keep_content: KeepContentOption = False,
    store: StoreOption = None,
) -> None:
    """Import agents' transcripts, OTLP files and run records. Importing again adds only what is new.

    Example: spanbench import ~/.claude/projects
    """
    from spanbench_collector.formats.transcripts.contract import ImportOptions
    from spanbench_collector.measure.tools import ToolRules
    from spanbench_collector.routes.importing.batch import import_paths
    from spanbench_core.fields import mode_name
    from spanbench_core.settings import load_settings
    from spanbench_core.store import find_store
    from spanbench_scenarios.scenario import resolve_scenario

    options = ImportOptions(
        None if scenario is None else resolve_scenario(scenario),
        None if mode is None else mode_name(mode),
        label,
        ToolRules.of(load_settings(), keep_content),
    )
    target = find_store(store)
    report = import_paths([Path(path).expanduser() for path in paths], target, options, _with_progress_bar)
    _name(report.skipped, "skipped, as it is of no known format")
    _name(report.idle, "skipped, as it holds no call of its own")
    for error in report.errors:
        remark(error)
    runs = report.runs
    print(f"Runs: {runs['new']} new, {runs['updated']} updated, {runs['unchanged']} unchanged.")
    if runs and sys.stderr.isatty():  # Cron mails whatever a job says.
        remark(f"The store is {target.root}. Next: analyze summarize")
    raise typer.Exit(2 if report.errors else 0)


def _name(paths: list[Path], reason: str) -> None:
    for path in paths[:_MAX_NAMED]:
        remark(f"{path}: {reason}.")
    if len(paths) > _MAX_NAMED:
        remark(f"And {len(paths) - _MAX_NAMED} more files like these.")


def _with_progress_bar(items: Sequence[T]) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, "Importing", console=Console(stderr=True), transient=True)
