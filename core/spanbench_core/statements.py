"""What tells that two SQL statements are one statement, before and after an edit, and how they read their tables."""

import re
from collections.abc import Iterable
from typing import Literal, get_args

# How a plan reads a table: by a condition on an index, along an index until it has enough rows, or all of it.
Access = Literal["search", "walk", "scan"]
ACCESSES: tuple[Access, ...] = get_args(Access)

ALL_OTHERS = "all others"  # The operation that stands for those past the cap. It is no statement.
_TABLE = re.compile(r"""\b(?:from|into|update)\s+(?:[`"\[]?\w+[`"\]]?\.)?[`"\[]?(\w+)""", re.I)
_NO_TABLE = re.compile(
    r"\b(?:extract|substring|trim|overlay)\s*\([^()]{0,200}?\bfrom\b|\bdistinct\s+from\b", re.I
)


def subject_of(statement: str) -> tuple[str, str] | None:
    """Its verb, and the first table that it names."""
    table = _TABLE.search(_NO_TABLE.sub(" ", statement))
    return (statement.lstrip("( ").partition(" ")[0].lower(), table[1].lower()) if table else None


def worst_accesses(found: Iterable[tuple[str, Access]]) -> dict[str, Access]:
    """By table, for a plan that reads one several times."""
    return dict(sorted(found, key=lambda entry: ACCESSES.index(entry[1])))
