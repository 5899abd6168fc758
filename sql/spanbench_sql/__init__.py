"""The SQL that replays the log: one view per file, in numbered layers, and ready-made queries.

A view whose name starts with an underscore is a step on the way, and may change in any release.
"""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class View:
    name: str
    about: str  # What one row is.
    select: str

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def sources(self) -> list["View"]:
        """The views that it reads."""
        names = set(re.findall(r"(?:FROM|JOIN) (\w+)", self.select))
        return [view for view in views().values() if view.name in names and view is not self]

    @property
    def column_notes(self) -> dict[str, str]:
        """The comment beside each column of the view's last SELECT."""
        last = self.select[self.select.rfind("\nSELECT") + 1 :]
        return dict(re.findall(r'(\w+)"?,?[ \t]+-- (.+)$', last, re.M))


@functools.cache
def views() -> dict[str, View]:
    """Every view by name, each after those it reads."""
    found = {}
    for path in sorted(_FOLDER.glob("views/*/*.sql"), key=lambda path: path.name):
        text = path.read_text(encoding="utf-8")
        about, name, select = re.split(r"^CREATE VIEW (\w+) AS$", text, maxsplit=1, flags=re.M)
        found[name] = View(name, _prose(about), select.rstrip().removesuffix(";"))
    return found


def views_named_in(sql: str) -> list[View]:
    words = set(re.findall(r"\w+", sql.lower()))
    return [view for view in views().values() if view.name in words]


def script(name: Literal["macros", "parse_lines"]) -> str:
    return (_FOLDER / f"{name}.sql").read_text(encoding="utf-8")


def queries() -> dict[str, tuple[str, str]]:
    """The ready-made queries by name: the question that each answers, and its SQL."""
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(_FOLDER.glob("queries/*.sql"))}
    return {name: (_prose(text.partition("\n")[0]), text) for name, text in texts.items()}


def _prose(comment: str) -> str:
    return " ".join(line.removeprefix("--").strip() for line in comment.strip().splitlines())
