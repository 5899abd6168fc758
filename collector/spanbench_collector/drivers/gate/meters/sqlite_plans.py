"""What the hook adds to the spans of a SQLite statement: its plan, and the rows that were fetched."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from spanbench_collector.log.spans import Span
from spanbench_collector.privacy.content import clean_name
from spanbench_core.statements import Access, worst_accesses

_STEP = re.compile(r"^ *(SCAN|SEARCH) (?:TABLE )?(?!CONSTANT ROW|SUBQUERY)([\w.]+)(.*)", re.M)
_ALIAS = re.compile(r"""(?:\bfrom|\bjoin|,)\s+["`]?(\w+)["`]?\s+(?:as\s+)?(?=["`]?(\w+))""", re.I)
_LIMIT = re.compile(r"\blimit\b", re.I)


def sqlite_facts(statement: str, runs: Sequence[Span]) -> dict[str, Any]:
    if not (plan := str(runs[0].attributes.get("spanbench.plan") or "")):
        return {}
    counts = [str(span.attributes.get("spanbench.rows")) for span in runs]
    return {
        "plan": "\n".join(map(clean_name, plan.splitlines())),
        "access": worst_accesses(_accesses(statement, plan)),
        "rows": sum(map(int, counts)) if all(re.fullmatch("[0-9]{1,15}", text) for text in counts) else None,
    }


def _accesses(statement: str, plan: str) -> Iterator[tuple[str, Access]]:
    """SQLite says SCAN for a table or an index alike, and also where a LIMIT soon ends it."""
    tables = {alias: table for table, alias in _ALIAS.findall(statement)}
    ends_early = _LIMIT.search(statement) and not re.search("TEMP B-TREE FOR (?:ORDER|GROUP) BY", plan)
    for verb, name, how in _STEP.findall(plan):
        is_made_up = "AUTOMATIC" in how or "ANY(" in how  # An index for this one query, or a skip-scan.
        own: Access = (
            "scan" if is_made_up else "search" if verb == "SEARCH" else "walk" if ends_early else "scan"
        )
        yield tables.get(name, name), own
