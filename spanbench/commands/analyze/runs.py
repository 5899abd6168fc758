"""analyze runs"""

from spanbench.commands._analysis import open_replay, print_blocks, print_json, say_how_to_start
from spanbench.commands._options import JsonOption, StoreOption


def command(as_json: JsonOption = False, store: StoreOption = None) -> None:
    """List the run records, oldest first.

    Example: analyze runs --json
    """
    from spanbench_analyzer.render.formats.data import plain
    from spanbench_analyzer.render.runs import runs_table

    replay = open_replay(store)
    runs = replay.sql("SELECT * FROM runs ORDER BY started_at, run_id")
    if not runs:
        say_how_to_start(replay)
    if as_json:
        print_json(plain(runs))
    elif runs:
        print_blocks([runs_table(runs)])
