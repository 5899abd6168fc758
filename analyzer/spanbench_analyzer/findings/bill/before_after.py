"""Whether a change helped: the model calls before a moment against those after it, each figure as a rate."""

from msgspec import Struct

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.stats.intervals import ratio_interval

# Each figure is one sum over another. A session with an unknown part is left out of it.
_FIGURES = {
    "cost_per_call_usd": ("usd", "priced_calls"),
    "cost_per_session_usd": ("usd", "(priced_calls > 0)::INTEGER"),
    "input_tokens_per_call": ("input", "sized_calls"),
    "start_tokens": ("start", "(start > 0)::INTEGER"),
    "cache_share_pct": ("100 * cached", "input_with_cache"),
    "result_tokens": ("results", "result_count"),
}


class SpendingSide(Struct):
    sessions: int
    calls: int
    cost_usd: float | None
    main_model: str | None  # The one that cost most.


class FigureChange(Struct):
    name: str
    before: float | None
    after: float | None
    change_pct: float | None
    interval_pct: tuple[float, float] | None  # 95%, over sessions.

    @property
    def is_clear(self) -> bool:
        return self.interval_pct is not None and self.interval_pct[0] * self.interval_pct[1] > 0


class BeforeAfter(Struct):
    at: str
    before: SpendingSide
    after: SpendingSide
    spanning_sessions: int  # They are on neither side.
    figures: list[FigureChange]


def before_and_after(replay: Replay, at: str) -> BeforeAfter:
    """A session that spans the moment is left out, since any session's later calls cost more than its first."""
    is_after = f"timestamp >= '{at}'::TIMESTAMP"
    selected = "timestamp IS NOT NULL AND is_selected(timestamp, branch)"
    spanning = replay.values(f"""
        SELECT run_id FROM billed_calls GROUP BY run_id
        HAVING bool_or({is_after}) AND NOT bool_and({is_after}) AND bool_or({selected}) ORDER BY 1
    """)
    selected += f" AND run_id NOT IN {text_rows(spanning)}"
    pairs = ", ".join(
        f"({top}::DOUBLE, {bottom}::DOUBLE) AS {name}" for name, (top, bottom) in _FIGURES.items()
    )
    sessions = replay.sql(f"""
        WITH calls AS (
            SELECT run_id, {is_after} AS is_after, fsum(cost_usd) AS usd,
                sum(call_count) FILTER (cost_usd IS NOT NULL) AS priced_calls,
                sum(input_tokens) AS input, sum(call_count) FILTER (input_tokens IS NOT NULL) AS sized_calls,
                sum(cached_tokens) AS cached, sum(input_tokens) FILTER (cached_tokens IS NOT NULL) AS input_with_cache
            FROM billed_calls WHERE {selected} GROUP BY ALL
        ), items AS (
            SELECT run_id, {is_after} AS is_after,
                sum(tokens) FILTER (source = 'start' AND thread = 'main' AND turn = 1) AS start,
                sum(tokens) FILTER (source = 'tool') AS results, count(*) FILTER (source = 'tool') AS result_count
            FROM _arrivals JOIN _turns USING (run_id, thread, turn) WHERE {selected} GROUP BY ALL
        )
        SELECT is_after, {pairs} FROM calls LEFT JOIN items USING (run_id, is_after) ORDER BY run_id
    """)
    sides = [
        replay.structs(
            SpendingSide,
            f"""
            WITH own AS (FROM billed_calls WHERE {selected} AND {side})
            SELECT count(DISTINCT run_id) AS sessions, coalesce(known(call_count), 0) AS calls,
                usd(known_usd) AS cost_usd, (
                    SELECT model FROM own GROUP BY 1 ORDER BY usd(known_usd) DESC NULLS LAST, count(*) DESC, 1 LIMIT 1
                ) AS main_model
            FROM own
            """,
        )[0]
        for side in (f"NOT {is_after}", is_after)
    ]
    figures = []
    for name in _FIGURES:
        known = [row for row in sessions if row[name][0] is not None and row[name][1]]
        old, new = ([row[name] for row in known if row["is_after"] == side] for side in (False, True))
        before, after = (
            sum(top for top, _ in own) / sum(n for _, n in own) if own else None for own in (old, new)
        )
        change = round(100 * (after / before - 1), 6) if before and after is not None else None
        figures.append(FigureChange(name, before, after, change, ratio_interval(old, new)))
    return BeforeAfter(at, sides[0], sides[1], len(spanning), figures)
