"""analyze trends"""

from typing import Annotated

import typer

from spanbench.commands._analysis import no_effect, open_replay, print_blocks, print_json, say_how_to_start
from spanbench.commands._options import JsonOption, StoreOption, VerboseOption


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]...", help="Only URLs, names, scenarios and modes with all of these."),
    ] = None,
    since: Annotated[str | None, typer.Option(help="An age such as 30d, or a date.")] = None,
    until: Annotated[str | None, typer.Option(help="An age, a time, or a date with its whole day.")] = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show each URL's and scenario's history, its drift, and the revisions at which it changed.

    Example: analyze trends /checkout --since 90d
    """
    from spanbench_analyzer.engine.selection import Selection, period
    from spanbench_analyzer.findings.trends import build_trends
    from spanbench_analyzer.render.trends import trends_blocks
    from spanbench_core.errors import remark
    from spanbench_core.settings import load_settings

    selection = Selection(*period(since, until))
    replay = open_replay(store)
    trends = build_trends(replay, selection, load_settings().compare, words or [])
    is_empty = not (trends.http or trends.scenarios or trends.checks)
    no_effect("--verbose", verbose and as_json, "--json has every figure")
    if as_json:
        print_json(trends)
    elif not is_empty:
        print_blocks(trends_blocks(trends, verbose))
    if is_empty and (words or since or until):
        remark("No history matches. `analyze trends` alone shows every URL and scenario.")
    elif is_empty:
        say_how_to_start(replay)
