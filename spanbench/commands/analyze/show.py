"""analyze show"""

import json
from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay, print_blocks, print_json
from spanbench.commands._options import RUN_HELP, JsonOption, StoreOption


def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)],
    content: Annotated[
        bool, typer.Option("--content", help="Also the arguments and results that were kept.")
    ] = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show one run: its record, its tool and model calls in order, and where the context went.

    Example: analyze show last
    """
    from spanbench_analyzer.findings.runs.context import context_by_mode
    from spanbench_analyzer.outputs.records import find_run, kept_contents, record_texts
    from spanbench_analyzer.render.formats.data import plain
    from spanbench_analyzer.render.runs import content_blocks, run_blocks

    replay = open_replay(store)
    run_id = find_run(replay, run)
    own = replay.of_runs([run_id])
    calls, contents = (
        own.sql("SELECT * EXCLUDE (is_scripted) FROM _priced_calls ORDER BY seq"),
        kept_contents(own) if content else [],
    )
    if as_json:
        record = json.loads(dict(record_texts(replay, [run_id]))[run_id])
        print_json(record | {"model_calls": plain(calls)} | ({"content": contents} if content else {}))
        return
    (record,), events = own.sql("FROM runs"), own.sql("FROM tool_events ORDER BY seq")
    blocks = run_blocks(record, events, calls, context_by_mode(own)[0])
    print_blocks(blocks + (content_blocks(contents) if content else []))
