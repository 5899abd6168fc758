"""What the start of a file shows, remembered for as long as the file stays as it is."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

from .records import read_head

Remembered = dict[str, tuple[str, list[str]]]  # By question and file: the file's state, and the answer.

remembered: Remembered = {}


def begin_import(earlier: Remembered) -> None:
    """Within one import, a file's state is looked up once, and so before the file is read."""
    remembered.clear()
    remembered.update(earlier)
    _seen.cache_clear()


def from_head(path: Path | str, ask: Callable[[str], list[str]]) -> list[str]:
    """What `ask`, a function with a name of its own, says of the file's start. An unchanged file is not opened."""
    file, state, _ = _seen(str(path))
    key = f"{ask.__name__} {file}"
    if key not in remembered or remembered[key][0] != state:
        remembered[key] = state, ask(read_head(Path(path)))
    return remembered[key][1]


def seen(path: Path) -> tuple[str, str, os.stat_result | None]:
    """A file's name in the index, a text that changes with the file, and its status."""
    return _seen(str(path))


@functools.cache
def _seen(path: str) -> tuple[str, str, os.stat_result | None]:
    key = ascii(os.path.abspath(path))
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return key, f"{key} absent", None
    return key, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}", status
