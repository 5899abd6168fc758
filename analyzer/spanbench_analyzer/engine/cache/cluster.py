"""Runs the cache's own two steps on a Dask cluster. There is no second implementation of anything."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from spanbench_core.errors import InputError
from spanbench_core.store import Store, check_writable
from .manifest import code_version
from .tables import Mapper, on_threads

_WAIT_S = 30


@contextmanager
def workers(scheduler: str | None, store: Store) -> Iterator[Mapper]:
    """This machine's threads when there is no scheduler. A task whose worker dies is run again."""
    if scheduler is None or not store.log.exists():
        yield on_threads
        return
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. In spanbench's folder: pip install '.[dask]'") from None
    dask: Any = distributed
    check_writable(store.make_cache() / ".probe")
    with ExitStack() as stack:
        try:
            if scheduler == "local":
                options = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": logging.ERROR}
                scheduler = stack.enter_context(dask.LocalCluster(host="127.0.0.1", **options))
            client = stack.enter_context(dask.Client(scheduler, timeout=_WAIT_S))
            client.wait_for_workers(1, timeout=_WAIT_S)
            faults = client.run(_fault_of_worker, os.fspath(store.log), code_version())
        except Exception as error:  # Dask has no common base for a bad address and an unfit worker.
            raise InputError(
                f"cannot use the Dask scheduler at {scheduler}: {error}. "
                "Check the address, and that it has workers with spanbench installed."
            ) from None
        for worker, fault in faults.items():
            if fault:
                raise InputError(f"the Dask worker at {worker} {fault}")

        def on_cluster(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
            # Each with its item bound, or Dask would take a list of pieces for a list of tasks.
            tasks = [client.submit(partial(function, item), pure=False) for item in items]
            try:
                return list(client.gather(tasks))
            except (dask.KilledWorker, dask.client.FutureCancelledError) as error:
                raise InputError(f"the Dask cluster gave up: {error}. Nothing is lost; try again.") from None

        yield on_cluster


def _fault_of_worker(log: str, version: str) -> str | None:
    if code_version() != version:
        return "has another version of spanbench or DuckDB. Install the same ones there."
    return None if os.path.isdir(log) else f"cannot see {log}. Put the store on a path that all share."
