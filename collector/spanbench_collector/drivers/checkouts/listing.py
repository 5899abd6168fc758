"""The names of files, as git gives them."""

import os
from pathlib import Path

from spanbench_core.git import git


def names(*words: str, folder: Path) -> list[str]:
    return [os.fsdecode(name) for name in git(*words, "-z", folder=folder).split(b"\0") if name]


def files(folder: Path) -> list[Path]:
    """Those that git does not ignore, committed or not."""
    return [folder / name for name in names("ls-files", "-co", "--exclude-standard", folder=folder)]


def ignored(folder: Path) -> list[Path]:
    """A folder that is ignored whole stands for all that it holds."""
    return [
        folder / name for name in names("ls-files", "-oi", "--exclude-standard", "--directory", folder=folder)
    ]
