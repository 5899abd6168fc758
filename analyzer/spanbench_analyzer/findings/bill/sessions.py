"""The costliest sessions: how the context of each grew, and what filled it."""

from collections import Counter
from datetime import tzinfo
from typing import NamedTuple

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.engine.selection import Bounds
from .profile import Turn, growth_of
from .usage import Spent, spent_by


class CostlySession(NamedTuple):
    spent: Spent
    run: Row
    days: list[str]  # On which it spent.
    layers: list[dict[str, float]]  # For each model call of its busiest thread: the input, by source.
    other_threads: int
    shares: dict[str, float]  # Of its billed input by source, in percent.
    results: list[Row]  # The costliest few.


def sessions_of(
    replay: Replay, bounds_ns: Bounds, costliest: list[Spent], zone: tzinfo | None
) -> list[CostlySession]:
    ids = [str(spent.keys["session"]) for spent in costliest]
    own = replay.during(bounds_ns, f"run_id IN {text_rows(ids)}")
    own.keep("_items")
    runs, growth = {row["run_id"]: row for row in own.sql("FROM runs")}, growth_of(own)
    shares = own.sql("""
        SELECT run_id, source, 100 * sum(carried_tokens) / sum(sum(carried_tokens)) OVER (PARTITION BY run_id) AS pct
        FROM context_items WHERE carried_tokens > 0 GROUP BY run_id, source ORDER BY pct DESC, source
    """)
    results = own.sql("""
        SELECT * EXCLUDE (timestamp), row_number() OVER (
            PARTITION BY run_id ORDER BY cost_usd DESC NULLS LAST, carried_tokens DESC, tool_seq
        ) AS place FROM context_items WHERE source = 'tool' AND tokens > 0 QUALIFY place <= 3 ORDER BY place
    """)
    sessions, daily = [], spent_by(own, ["session", "day"], zone)
    for run_id, spent in zip(ids, costliest, strict=True):
        threads = Counter(turn.thread for turn in growth.get(run_id, []))
        busiest = "main" if "main" in threads else max(threads, key=threads.__getitem__, default=None)
        layers = _layers([turn for turn in growth.get(run_id, []) if turn.thread == busiest])
        filling = {row["source"]: row["pct"] for row in shares if row["run_id"] == run_id}
        dearest = [row for row in results if row["run_id"] == run_id]
        others = max(0, len(threads) - 1)
        days = [day for row in daily if row.keys["session"] == run_id and (day := row.keys["day"])]
        sessions.append(CostlySession(spent, runs[run_id], days, layers, others, filling, dearest))
    return sessions


def _layers(turns: list[Turn]) -> list[dict[str, float]]:
    """What a call kept from the one before shrinks alike. Before a period's first call, its sources are not known."""
    layers: list[dict[str, float]] = []
    for turn in turns:
        goes_on = layers and not turn.is_fresh and sum(layers[-1].values())
        before = layers[-1] if goes_on else {"unexplained": 1.0}
        kept = (turn.input_tokens - sum(turn.added.values())) / sum(before.values())
        layers.append({n: before.get(n, 0) * kept + turn.added.get(n, 0) for n in {**before, **turn.added}})
    return layers
