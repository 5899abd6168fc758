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
    from spanbench_analyzer.engine.replay import open_store
    from spanbench_core.store import find_store

    target = find_store(store)
    with workers(scheduler, target) as mapper:
        history = open_store(target, mapper=mapper)
        _ = history.connection  # Derives every view.
    runs = history.values("SELECT count(*) FROM runs")[0]
    print(f"The cache is up to date: {runs:,} runs, {history.skipped_lines:,} skipped lines.")
