"""spanbench history"""

from typing import Annotated

import typer

from spanbench.commands._analysis import print_json
from spanbench.commands._options import JsonOption, StoreOption, TaskOption
from spanbench.commands.gate import _options as gate


def command(
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="Only this page's checks.")] = None,
    name: gate.NameOption = None,
    task: TaskOption = None,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """List the task's newest 10 checks with their verdicts.

    Example: spanbench history http://localhost:3000/
    """
    from spanbench_analyzer.render.gate.pages import history_line
    from spanbench_core.errors import printable, remark

    checks, faults = gate.open_gate(store, task).history(url, name)
    if as_json:
        print_json(checks)
    else:
        for check in checks:
            print(printable(history_line(check)))
    if unfiled := sum(not check.is_filed for check in checks):
        remark(f"{unfiled} of these are from the log, as their files are no longer in the brain.")
    if not checks and not faults:
        say = remark if as_json else print
        say("No benchmark history. Run `spanbench baseline URL`, then `spanbench check URL`.")
    for fault in faults:
        remark(fault)
    raise typer.Exit(2 if faults else 0)
