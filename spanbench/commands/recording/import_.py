"""spanbench import"""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from spanbench.commands._options import KeepContentOption, LabelOption, StoreOption
from spanbench_core.errors import InputError, printable, remark

T = TypeVar("T")

_SKIPS = {"empty": "empty", "foreign": "of no known format", "idle": "with no call of its own"}


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...", help="Files, or folders to search. Default: each agent's usual folder."
        ),
    ] = None,
    scenario: Annotated[
        str | None, typer.Option(help="A scenario id or file. Default: each transcript is its own.")
    ] = None,
    mode: Annotated[str | None, typer.Option(help="The mode. Default: the agent's name.")] = None,
    label: LabelOption = None,
    keep_content: KeepContentOption = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Name each file that is skipped.")] = False,
    store: StoreOption = None,
) -> None:
    """Import agents' transcripts, OTLP files and run records. Importing again adds only what is new.

    Example: spanbench import ~/.claude/projects
    """
    from spanbench_collector.recorders.importing.batch import import_paths
    from spanbench_collector.recorders.importing.sources import usual_places
    from spanbench_collector.runs.imports import ImportOptions
    from spanbench_core.store import find_store

    options = ImportOptions.of(scenario, mode, label, keep_content)
    target = find_store(store)
    places = {} if paths else usual_places()
    given = [path.expanduser() for path in paths or ()] or [path for own in places.values() for path in own]
    if not given:
        raise InputError(f"found no folder of {', '.join(places)}. Name a file or folder to import.")
    report = import_paths(given, target, options, _with_progress_bar)
    if len(given) == 1 and report.skipped.get(given[0]) == "empty":
        raise InputError(f"{given[0]}: the file is empty, so there is nothing to import. Name another.")
    for name, own in places.items():
        where = os.path.commonpath(own) if len(own) > 2 else " and ".join(map(str, own))
        found = f"{report.formats[name]:,} file(s) with runs in {where}" if own else "not found"
        print(printable(f"{name}: {found}"))
    _say_skipped(report.skipped, verbose)
    for error in report.errors:
        remark(error)
    runs = report.runs
    print(f"Runs: {runs['new']} new, {runs['updated']} updated, {runs['unchanged']} unchanged.")
    if runs and sys.stderr.isatty():  # Cron mails whatever a job says.
        remark(f"The store is {target.root}. Next: analyze summarize")
    raise typer.Exit(2 if report.errors else 0)


def _say_skipped(skipped: Mapping[Path, str], verbose: bool) -> None:
    if verbose or len(skipped) == 1:
        for path, why in skipped.items():
            remark(f"Skipped a file {_SKIPS[why].replace('empty', 'that is empty')}: {path}")
    elif skipped:
        reasons = Counter(_SKIPS[why].replace(" its ", " their ") for why in skipped.values())
        counts = ", ".join(f"{n:,} {reason}" for reason, n in reasons.most_common())
        remark(f"Skipped {len(skipped):,} files: {counts}. --verbose names them.")


def _with_progress_bar(items: Sequence[T]) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, "Importing", console=Console(stderr=True), transient=True)
