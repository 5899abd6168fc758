"""Joins PostgreSQL's own count of a request's statements to what the server's spans say of them."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from spanbench_core.statements import subject_of
from .work import is_housekeeping, without_values

if TYPE_CHECKING:
    from spanbench_collector.drivers.gate.databases.postgres import StatementRuns

_MAX_STATEMENTS = 200


def with_statements(
    work: list[dict[str, Any]], statements: Sequence["StatementRuns"], background: Collection[str] = ()
) -> list[dict[str, Any]]:
    """The count is PostgreSQL's, which misses nothing. A span of the same statement adds its caller and its time.

    What also runs in the background is left to the spans, which know the request that it was for.
    """
    statements = [statement for statement in statements if statement.text not in background]
    if not statements:
        return work
    traced = [e for e in work if e["kind"] == "db" and (e.get("system") or "postgres").startswith("postgres")]
    left = {subject_of(text) for text in background} - {subject_of(s.text) for s in statements} - {None}
    traced = [entry for entry in traced if subject_of(entry["operation"]) not in left]
    counted: dict[str, dict[str, Any]] = {}
    for text, runs, ms, rows, blocks, plan in sorted(statements, key=lambda statement: -statement.runs)[
        :_MAX_STATEMENTS
    ]:
        if not is_housekeeping(text):
            name = without_values(text, quotes_texts=False)
            entry = counted.setdefault(name, {"kind": "db", "operation": name, "count": 0, "self_ms": 0})
            entry["count"], entry["self_ms"] = entry["count"] + runs, round(entry["self_ms"] + ms, 3)
            sums = {"rows": rows, "blocks": blocks}
            entry |= {key: entry.get(key, 0) + own for key, own in sums.items() if own is not None}
            entry |= {"plan": plan.steps, "access": plan.access} if plan else {}
    others = [entry for entry in work if entry not in traced]
    for likeness in (lambda e: e["operation"], lambda e: (subject_of(e["operation"]), e["count"])):
        for entry in (entry for entry in counted.values() if "caller" not in entry):
            if twin := next((span for span in traced if likeness(span) == likeness(entry)), None):
                traced.remove(twin)
                entry |= {"caller": twin.get("caller"), "self_ms": twin["self_ms"]}
    return [*others, *counted.values()]
