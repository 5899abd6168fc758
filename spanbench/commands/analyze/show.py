"""analyze show"""

import json
from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay, print_blocks, print_json
from spanbench.commands._options import JsonOption, StoreOption


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help='A run id, the start of one, or "last".')],
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show one run: its record, its tool calls in order, and where the context went.

    Example: analyze show last
    """
    from spanbench_analyzer.engine.database import literal
    from spanbench_analyzer.findings.runs.context import context_by_mode
    from spanbench_analyzer.outputs.records import find_run, record_texts
    from spanbench_analyzer.render.runs import run_blocks

    replay = open_replay(store)
    run_id = find_run(replay, run)
    if as_json:
        print_json(json.loads(dict(record_texts(replay, [run_id]))[run_id]))
        return
    own = replay.narrowed(f"run_id = {literal(run_id)}")
    events = own.sql("SELECT * FROM tool_events ORDER BY seq")
    print_blocks(run_blocks(own.sql("SELECT * FROM runs")[0], events, context_by_mode(own)[0]))
