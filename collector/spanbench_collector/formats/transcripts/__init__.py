"""Imports files into the log. A format is one module that follows `FileFormat`, listed here."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from spanbench_collector.log.spans import Span
from . import (
    atif,
    claude_code,
    codex,
    copilot,
    gemini,
    jaeger,
    opencode,
    otlp_file,
    pi,
    run_record,
    swe_agent,
)
from .contract import ImportOptions
from .transcript import Transcript


class FileFormat(Protocol):
    """A format whose runs lie in several files also has `members(path) -> list[Path]`.

    That names the other files which `read(path)` takes in, and they are not imported on their own. A format that
    an agent keeps in a usual place also has `FOLDERS`.

    `read` feeds calls to a `Transcript`, which handles copies, forks and labels. Hand it the records that you do not
    know (`unknown`), and tell it where tokens were spent that the file does not state (`lacks`).
    pi.py is a short example.
    """

    NAME: str

    def detect(self, head: str) -> bool:
        """Whether a file that starts with this text is ours. The text may end anywhere."""

    def read(self, path: Path, options: ImportOptions) -> Iterator[list[Span] | Transcript]:
        """Each transcript in the file, or all the spans of each run, the same each time.

        Raises InputError.
        """


# The first that recognises a file reads it. Those with the surest signs come first.
FORMATS: list[FileFormat] = [
    otlp_file,
    jaeger,
    opencode,
    copilot,
    pi,
    claude_code,
    codex,
    gemini,
    atif,
    swe_agent,
    run_record,
]
