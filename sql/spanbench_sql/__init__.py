"""The SQL that replays the log: one view per file, and ready-made queries.

A view's file says what one row is, then lists its sources on a line `-- Reads: a, b`.
A view whose name starts with an underscore is a step on the way, and may change in any release.
"""

import functools
import graphlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_FOLDER = Path(__file__).parent
LOG = "_log_spans"  # The parsed log, from which every view starts.


@dataclass(frozen=True)
class View:
    name: str
    about: str  # What one row is.
    reads: list[str]
    select: str

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def column_notes(self) -> dict[str, str]:
        """The comment beside each column of the view's last SELECT."""
        last = self.select[self.select.rfind("\nSELECT") + 1 :]
        return dict(re.findall(r'(\w+)"?,?[ \t]+-- (.+)$', last, re.M))


@functools.cache
def views() -> dict[str, View]:
    """Every view by name, each after those it reads."""
    found = {}
    for path in sorted(_FOLDER.glob("views/*/*.sql")):
        head, _, select = path.read_text(encoding="utf-8").partition(f"\nCREATE VIEW {path.stem} AS")
        about, reads = head.split("-- Reads: ")
        sources = [] if reads == "nothing" else reads.split(", ")
        found[path.stem] = View(path.stem, _prose(about), sources, select.rstrip("\n;"))
    order = graphlib.TopologicalSorter({name: view.reads for name, view in found.items()})
    return {name: found[name] for name in order.static_order() if name != LOG}


def script(
    name: Literal["macros", "parse_macros", "parse_lines", "read_any_lines", "read_whole_lines", "copies"],
) -> str:
    return (_FOLDER / f"{name}.sql").read_text(encoding="utf-8")


def queries() -> dict[str, tuple[str, str]]:
    """The ready-made queries by name: the question that each answers, and its SQL."""
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("queries/*.sql"))}
    return {name: (_prose(text.partition("\n")[0]), text) for name, text in texts.items()}


def _prose(comment: str) -> str:
    return " ".join(line.removeprefix("--").strip() for line in comment.strip().splitlines())
