"""spanbench mark"""

import os
import time
from typing import Annotated

import typer

from spanbench.commands._options import NotesOption, QualityOption, StoreOption
from spanbench_core.vocabulary import MarkName


def command(
    name: Annotated[
        MarkName, typer.Argument(case_sensitive=False, help="good-answer, full-proof or plan-changed.")
    ],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="Default: the run that wraps this command.")
    ] = None,
    answer_quality: QualityOption = None,
    notes: NotesOption = None,
    store: StoreOption = None,
) -> None:
    """Note a good answer, a full proof or a change of plan, as it happens.

    Example: spanbench mark good-answer --answer-quality high
    """
    now = time.time_ns()
    from spanbench_collector.runs.recording import RUN_VARIABLE, join_run
    from spanbench_core.errors import InputError, remark
    from spanbench_core.store import find_store

    run_id = run or os.environ.get(RUN_VARIABLE)
    if not run_id:
        remark("spanbench: not inside a run, so nothing was marked. From outside, name one with --run ID.")
        return
    try:
        recording = join_run(find_store(store), run_id)
        written = recording.add([recording.run.mark_span(name, now, answer_quality, notes)])
    except (InputError, OSError) as error:
        remark(f"spanbench: {error}")
        written = False
    # Inside a run, a fault of ours must not stop the agent's script.
    raise typer.Exit(2 if run and not written else 0)
