"""spanbench init"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._options import StoreOption


def command(
    folder: Annotated[Path, typer.Argument(metavar="[FOLDER]", help="Where to write them.")] = Path(),
    openapi: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|URL",
            help="Instead, add a service's routes to the settings, from its OpenAPI description.",
        ),
    ] = None,
    from_run: Annotated[
        str | None,
        typer.Option(
            metavar="RUN",
            help='Instead, write the calls of a run that kept its content, as a plan or as replies: its id, or "last".',
        ),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Write a commented scenario and settings file. Files that exist are left alone.

    Example: spanbench init
    """
    from spanbench_scenarios.starter import write_starter_files

    if from_run is not None:
        from spanbench.commands._analysis import open_replay
        from spanbench.workflows.plans import write_run
        from spanbench_core.errors import InputError

        if openapi is not None:
            raise InputError("give either --openapi or --from-run, not both.")
        plan, script = write_run(open_replay(store), from_run, folder)
        if plan:
            file, active, commented, has_command = plan
            print(
                f"Wrote {active} call{'s' * (active != 1)} to {file}, and {commented} more as comments that say why."
            )
            print(f"{'Read it, then' if has_command else 'Give it its server, then'}: spanbench run {file}")
        if script:
            print(
                f"Wrote the model's {script.active} repl{'y' if script.active == 1 else 'ies'} to {script.file}."
            )
            print(
                f"{'Read it' if script.has_command else 'Fill in its command'}, then: spanbench run {script.file}"
            )
        return
    if openapi is not None:
        from spanbench.workflows.routes import write_routes

        file, active, commented, has_command = write_routes(openapi, folder)
        print(
            f"Added {active} route{'s' * (active != 1)} to {file}, and {commented} more as comments that say why."
        )
        step = "Next" if has_command else "Give [service] the command that starts it, then"
        print(f"{step}: spanbench check --base main")
        return
    for path, is_new in write_starter_files(folder):
        print(f"Wrote {path}" if is_new else f"Kept {path}, which exists")
    print(
        "Put your question and your agent's command in the scenario, then: spanbench run scenarios/ --repeat 5"
    )
