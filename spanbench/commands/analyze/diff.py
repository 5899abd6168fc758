"""analyze diff"""

from typing import Annotated

import typer

from spanbench.commands._analysis import open_replay, print_blocks, print_json
from spanbench.commands._options import RUN_HELP, JsonOption, StoreOption, VerboseOption


def command(
    first: Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)],
    second: Annotated[str, typer.Argument(metavar="OTHER", help="The run to set beside it.")],
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Align two runs' tool calls: where they part, and what accounts for the difference.

    Example: analyze diff 7f3a last
    """
    from spanbench_analyzer.findings.bill.difference import difference_between
    from spanbench_analyzer.outputs.records import find_run
    from spanbench_analyzer.render.bill.difference import difference_blocks

    replay = open_replay(store)
    difference = difference_between(replay, [find_run(replay, given) for given in (first, second)])
    if as_json:
        print_json(difference)
    else:
        print_blocks(difference_blocks(difference, 10**6 if verbose else 10))
