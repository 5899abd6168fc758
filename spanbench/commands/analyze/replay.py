"""analyze replay"""

from typing import Annotated

import typer

from spanbench.commands._options import StoreOption


def command(
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help='A Dask scheduler, or "local". Needs the extra [dask].'),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Bring the cache up to date with the log, here or on a cluster. Other commands then start warm.

    Example: analyze replay --scheduler local
    """
    from spanbench_analyzer.engine.cache.cluster import workers
    from spanbench_analyzer.engine.replay import replay
    from spanbench_core.settings import load_settings
    from spanbench_core.store import find_store

    target = find_store(store)
    with workers(scheduler, target) as mapper:
        settings = load_settings()
        history = replay(target, mapper=mapper, tool_kinds=settings.tool_kinds, prices=settings.prices)
        _ = history.connection  # Derives every view.
    runs = history.sql("SELECT count(*) AS count FROM runs")[0]["count"]
    print(f"The cache is up to date: {runs:,} runs, {history.skipped_lines:,} skipped lines.")
