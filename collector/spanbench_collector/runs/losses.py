"""What a run's other processes could not hand in.

Each leaves an empty folder named WRITER-COUNT, since making one takes no descriptor, socket or free block of a file.
The hook does the same, in its own code.
"""

import contextlib
import os
import shutil
from pathlib import Path

from spanbench_core.store import Store


def loss_folder(store: Store, run_id: str) -> Path:
    return store.cache / "lost" / run_id


def leave_count(store: Store, run_id: str, writer: str, count: int) -> None:
    folder = loss_folder(store, run_id)
    with contextlib.suppress(OSError):
        os.makedirs(folder / f"{writer}-{count}")
        os.rmdir(folder / f"{writer}-{count - 1}")


def take_counts(store: Store, run_id: str) -> dict[str, int]:
    """The highest count of each writer."""
    counts: dict[str, int] = {}
    with contextlib.suppress(OSError):
        for writer, _, count in (name.rpartition("-") for name in os.listdir(loss_folder(store, run_id))):
            counts[writer] = max(counts.get(writer, 0), int(count) if count.isdecimal() else 0)
        shutil.rmtree(loss_folder(store, run_id))
    return counts
