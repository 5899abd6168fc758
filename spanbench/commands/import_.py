"""spanbench import"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._options import KeepContentOption, LabelOption, StoreOption


def command(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders to search.")],
    scenario: Annotated[str | None, typer.Option(help="A scenario id or file for these runs.")] = None,
    mode: Annotated[str | None, typer.Option(help="The mode for these runs.")] = None,
    label: LabelOption = None,
    keep_content: KeepContentOption = False,
    store: StoreOption = None,
) -> None:
    """Import runs from files. Importing again adds only what is new.

    Example: spanbench import runs/
    """
    from spanbench_collector.importers.batch import import_paths
    from spanbench_collector.importers.contract import ImportOptions
    from spanbench_collector.store import find_store
    from spanbench_collector.tools import ToolRules
    from spanbench_scenarios.errors import remark
    from spanbench_scenarios.scenario import resolve_scenario
    from spanbench_scenarios.settings import load_settings

    rules = ToolRules.of(load_settings(), keep_content)
    options = ImportOptions(resolve_scenario(scenario) if scenario else None, mode, label, rules)
    target = find_store(store)
    report = import_paths(paths, target, options)
    for path in report.skipped:
        remark(f"{path}: skipped, as it is of no known format.")
    for error in report.errors:
        remark(error)
    runs = report.runs
    print(f"Runs: {runs['new']} new, {runs['updated']} updated, {runs['unchanged']} unchanged.")
    if runs:
        remark(f"The store is {target.root}. Next: analyze summarize")
    raise typer.Exit(2 if report.errors else 0)
