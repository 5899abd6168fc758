"""How PostgreSQL would run a statement, and whether an index can serve each table in it."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import psycopg

from spanbench_core.statements import ACCESSES, Access, worst_accesses

Connection = psycopg.Connection[tuple[Any, ...]]
_Node = dict[str, Any]

# On a few rows any plan is cheap, so the planner is made to take an index wherever there is one that it can use.
_SETTINGS = {
    "plan_cache_mode": "force_generic_plan",
    "statement_timeout": "2s",
    **dict.fromkeys(["enable_seqscan", "enable_hashjoin", "enable_mergejoin", "jit"], "off"),
    "max_parallel_workers_per_gather": "0",
}
# Without sorts it follows any index that gives the order. Left with bitmaps, it takes any that serves a condition.
_WITHOUT = (["enable_sort"], ["enable_indexscan", "enable_indexonlyscan"])
_HAS_PLAN = re.compile(r"(?:[\s(]|/\*.*?\*/|--[^\n]*\n)*+(?:select|with|insert|update|delete)\b", re.I | re.S)
_FIRST_COLUMNS = """SELECT relname, attname FROM pg_index
JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
JOIN pg_am ON pg_am.oid = relam WHERE amname = 'btree'"""
_KEEP_ORDER = (
    "Nested Loop",
    "Result",
    "Subquery Scan",
    "Incremental Sort",
    "Merge Append",
    "LockRows",
    "Unique",
)


class QueryPlan(NamedTuple):
    steps: str  # A line each, without conditions, which may hold values.
    access: dict[str, Access]  # By table.


def plan_of(link: Connection, *wordings: str) -> QueryPlan | None:
    """The one that makes most of indexes, for a statement with or without its constants. None if it has no plan."""
    plans = [plan for statement in dict.fromkeys(wordings) for plan in _plans(link, statement)]
    return min(plans, key=lambda plan: sum(map(ACCESSES.index, plan.access.values())), default=None)


def _plans(link: Connection, statement: str) -> list[QueryPlan]:
    """EXPLAIN without ANALYZE runs nothing, and the transaction is read-only besides."""
    # Preparing by the protocol takes just one statement, and works out the types of its parameters.
    if not _HAS_PLAN.match(statement) or link.pgconn.prepare(b"explained", statement.encode()).error_message:
        return []
    nulls = ", ".join(["NULL"] * link.pgconn.describe_prepared(b"explained").nparams)
    plans = []
    for switches in _WITHOUT:
        with contextlib.suppress(psycopg.Error), link.transaction():
            link.execute("SET TRANSACTION READ ONLY; DISCARD PLANS")
            for name, value in (_SETTINGS | dict.fromkeys(switches, "off")).items():
                link.execute(f"SET LOCAL {name} = '{value}'")
            (((explained,),),) = link.execute(
                f"EXPLAIN (FORMAT JSON) EXECUTE explained{nulls and f'({nulls})'}"
            )
            found = _accesses(explained["Plan"], dict(link.execute(_FIRST_COLUMNS).fetchall()), False)
            plans.append(QueryPlan("\n".join(_steps(explained["Plan"], 0)), worst_accesses(found)))
    link.execute("DEALLOCATE explained")
    return plans


def _steps(node: _Node, depth: int) -> Iterator[str]:
    words = [node["Node Type"], *(f"{word} {node[key]}" for word, key in _NAMES.items() if key in node)]
    yield "  " * depth + " ".join(words) + ", with a filter" * ("Filter" in node)
    for child in node.get("Plans", ()):
        yield from _steps(child, depth + 1)


_NAMES = {"using": "Index Name", "on": "Relation Name"}


def _accesses(node: _Node, first_columns: dict[str, str], is_limited: bool) -> Iterator[tuple[str, Access]]:
    """Kept from a plain scan, the planner reads all of some index instead, which is a scan too."""
    kind = node["Node Type"]
    if "Relation Name" in node and kind.endswith("Scan"):
        is_walk = is_limited and "Index Name" in node
        yield (
            node["Relation Name"],
            "search" if _searches(node, first_columns) else "walk" if is_walk else "scan",
        )
    for child in node.get("Plans", ()):
        is_outer = child.get("Parent Relationship") != "Inner"
        yield from _accesses(
            child, first_columns, kind == "Limit" or (is_limited and is_outer and kind in _KEEP_ORDER)
        )


def _searches(node: _Node, first_columns: dict[str, str]) -> bool:
    """A B-tree narrows the rows down only by a condition on its first column."""
    if "Index Name" in node:
        column = re.escape(first_columns.get(node["Index Name"], ""))
        return "Index Cond" in node and bool(re.search(rf"(?<![\w.]){column}\b", node["Index Cond"]))
    parts = [
        _searches(child, first_columns) for child in node.get("Plans", ()) if "Bitmap" in child["Node Type"]
    ]
    return "TID Cond" in node or (bool(parts) and (all if node["Node Type"] == "BitmapOr" else any)(parts))
