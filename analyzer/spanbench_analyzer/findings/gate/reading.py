"""Statements that read more than their twins in the base: a table that is now scanned, or far more rows or blocks."""

from collections.abc import Iterator, Sequence

from spanbench_core import losses
from spanbench_core.judge import Limit, change_pct
from spanbench_core.metrics import HTTP_METRICS
from spanbench_core.notes import Note
from spanbench_core.statements import ACCESSES, ALL_OTHERS
from .measurements import Statement
from .obstacles import Sides
from .result import Change, Part
from .twins import are_twins

_METRIC = HTTP_METRICS["db_work"]
_LEAST_BLOCKS = 100
_MOST_CHANGES = 3


def reading_more(sides: Sides) -> list[Change]:
    now, base, limit = sides.now, sides.base, Limit.of(_METRIC, sides.now.rules)
    if not (base and limit and sides.ran_together) or sides.stands_alone:
        return []
    old, new = ([s for s in side.statements if s.usual and s.operation != ALL_OTHERS] for side in (base, now))
    gone = [statement for statement in old if all(statement.operation != s.operation for s in new)]
    by_text, changes = {statement.operation: statement for statement in old}, []
    for statement in new:
        same = by_text.get(statement.operation)
        if twins := [same] if same else [other for other in gone if are_twins(other, statement)]:
            rows = _more("rows", twins, statement, limit, (old, new))
            blocks = _more("blocks", twins, statement, limit._replace(floor=_LEAST_BLOCKS), (old, new))
            for change in [*rows, *_scans(twins, statement, bool(rows))] or blocks:
                plans = twins[0].plan, statement.plan
                own = Part(statement.operation, change.baseline, change.current or 0, statement.caller, plans)
                change.verdict, change.causes = "REGRESSION", [own]
                changes.append(change)
    return changes[:_MOST_CHANGES]


def _scans(twins: Sequence[Statement], statement: Statement, has_more_rows: bool) -> list[Change]:
    """A join that only begins at another table is no worse. A walk that lost its end is told by its rows."""
    before = {table: max(_ranks(twins, table), default=None) for table in statement.access or ()}
    rises = {
        table: max(_ranks([statement], table), default=was) - was
        for table, was in before.items()
        if was is not None
    }
    return [
        Change(_METRIC.key, "", None, None, notes=[Note("scanned", table=table)], loss=losses.scan(table))
        for table, rise in rises.items()
        if rise > 0 < sum(rises.values()) and not (has_more_rows and before[table])
    ]


def _ranks(statements: Sequence[Statement], table: str) -> Iterator[int]:
    known = ((statement.access or {}).get(table) for statement in statements)
    return (rank for access in known for rank, name in enumerate(ACCESSES) if name == access)


def _more(
    unit: str,
    twins: Sequence[Statement],
    statement: Statement,
    limit: Limit,
    sides: Sequence[Sequence[Statement]],
) -> list[Change]:
    """More runs are for `db_queries` to judge, and what other statements no longer read makes up for it."""
    figures = [getattr(each, unit) for each in (statement, *twins)]
    old_total, new_total = (sum(getattr(each, unit) or 0 for each in side) for side in sides)
    if None in figures or new_total - old_total <= limit.floor:
        return []
    was, became = round(sum(figures[1:])), round(figures[0])
    more_runs = max(1, statement.usual / sum(twin.usual for twin in twins))
    change = Change(_METRIC.key, unit, was, became, change_pct(was, became, 1), limit.over(was))
    return [change] if limit.separates(was * more_runs, became) else []
