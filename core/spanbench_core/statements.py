"""What tells that two SQL statements are one statement, before and after an edit."""

import re

ALL_OTHERS = "all others"  # The operation that stands for those past the cap. It is no statement.
_TABLE = re.compile(r"""\b(?:from|into|update)\s+(?:[`"\[]?\w+[`"\]]?\.)?[`"\[]?(\w+)""", re.I)


def subject_of(statement: str) -> tuple[str, str] | None:
    """Its verb, and the first table that it names."""
    table = _TABLE.search(statement)
    return (statement.lstrip("( ").partition(" ")[0].lower(), table[1].lower()) if table else None
