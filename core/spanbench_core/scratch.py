"""Temporary files, named so that what a killed process left can be found and removed by a later one."""

import contextlib
import os
import shutil
import tempfile
import time
from pathlib import Path

from .store import DRAFTS as DRAFTS

_PREFIX = "spanbench-scratch-"
_ABANDONED_S = 86_400


def scratch_path() -> Path:
    """A name in the system's temporary folder. Nothing is made."""
    return Path(tempfile.gettempdir(), f"{_PREFIX}{os.getpid()}-{os.urandom(8).hex()}")


def sweep_scratch() -> None:
    sweep(Path(tempfile.gettempdir()), f"{_PREFIX}*")


def sweep_orphans() -> None:
    """Remove the scratch files of processes that have ended, however new they are."""
    import psutil

    folder = Path(tempfile.gettempdir())
    for path in folder.glob(f"{_PREFIX}*-*"):
        owner = path.name.removeprefix(_PREFIX).partition("-")[0]
        if owner.isdecimal() and len(owner) < 10 and not psutil.pid_exists(int(owner)):
            sweep(folder, path.name, 0)


def sweep(folder: Path, pattern: str = DRAFTS, age_s: float = _ABANDONED_S) -> None:
    """Remove what no process has touched for so long. By default, the drafts of `replace_file`."""
    for path in folder.glob(pattern):
        with contextlib.suppress(OSError):
            if path.lstat().st_mtime <= time.time() - age_s:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
