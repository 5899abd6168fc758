"""What a format's module is given, and how it says where an agent keeps its files."""

import os
from pathlib import Path
from typing import NamedTuple

from spanbench_collector.runs.imports import ImportOptions as ImportOptions


class Folder(NamedTuple):
    """Where an agent keeps its transcripts: below its home, which a variable may move."""

    variable: str
    home: str
    pattern: str

    def found(self) -> list[Path]:
        home = os.path.expanduser(os.environ.get(self.variable) or self.home)
        return sorted(Path(home).absolute().glob(self.pattern))


class Named(NamedTuple):
    """A further file or folder of transcripts, which is there only if a variable names it."""

    variable: str
    relative_to: Folder | None = None  # By default, the working folder.

    def found(self) -> list[Path]:
        given = os.environ.get(self.variable)
        bases = self.relative_to.found() if self.relative_to else [Path.cwd()]
        paths = [base / os.path.expanduser(given) for base in bases or [Path.cwd()]] if given else []
        return list(filter(os.path.exists, paths))
