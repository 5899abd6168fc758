"""Tokens and dollars by day, project and the like. Each model call counts at its own time."""

from collections.abc import Sequence
from datetime import datetime, timedelta, tzinfo

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.replay import Replay

_COLUMNS = {
    "project": "project",
    "branch": "branch",
    "model": "model",
    "session": "run_id",
    "agent": "coalesce(agent, mode)",
}
KEYS = ("day", "week", *_COLUMNS)

# Every zone's day begins at a whole quarter of an hour.
_QUARTER = "epoch_ns(timestamp) // 900000000000"


class Spent(Struct):
    """The sums of what is known."""

    keys: dict[str, str | None]
    calls: int
    input_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    unknown_calls: int  # Without usage or without a price, so that the cost is a lower bound.
    unmetered_calls: int  # Those without usage.
    unpriced_models: list[str]
    lost_records: int
    unread_runs: int  # Runs with calls that are not read, or without their usage.

    @property
    def has_all_tokens(self) -> bool:
        return not (self.unmetered_calls or self.lost_records or self.unread_runs)

    @property
    def has_whole_cost(self) -> bool:
        return not (self.unknown_calls or self.lost_records or self.unread_runs)


def spent_by(
    replay: Replay, keys: Sequence[str], zone: tzinfo | None, most: int | None = None
) -> list[Spent]:
    """In order of time, and then the costliest first. No `zone` is the machine's own."""
    keys = list(dict.fromkeys(keys))
    dated = [key for key in keys if key not in _COLUMNS]
    dates = "" if not dated else f"LEFT JOIN {_dates(replay, zone)} ON quarter = {_QUARTER}"
    chosen = "".join(f"{_COLUMNS.get(key, key)} AS _{key}, " for key in keys)
    rows = replay.sql(f"""
        SELECT
            {chosen} known(call_count) AS calls,
            known(calls.input_tokens) AS input_tokens, known(calls.cached_tokens) AS cached_tokens,
            known(calls.cache_write_tokens) AS cache_write_tokens, known(calls.output_tokens) AS output_tokens,
            usd(known_usd) AS cost_usd,
            known(if(calls.cost_usd IS NULL, call_count, 0)) AS unknown_calls,
            known(if(is_cut OR calls.input_tokens + calls.output_tokens IS NULL, call_count, 0)) AS unmetered_calls,
            list_sort(list_distinct(list(DISTINCT CASE
                WHEN call_count = 0 THEN NULL
                WHEN cache_read_rate IS NULL THEN
                    coalesce(model, sentence('unnamed_model')) || coalesce(' (' || tier || ')', '')
                WHEN output_usd IS NULL AND calls.output_tokens IS NOT NULL THEN sentence('unpriced_output') || model
            END))) AS unpriced_models,
            coalesce(list_sum(list_transform(
                list(DISTINCT (run_id, lost_records)) FILTER (lost_records > 0), lambda pair: pair[2]
            )), 0)::BIGINT AS lost_records,
            count(DISTINCT run_id) FILTER (has_unread) AS unread_runs
        FROM billed_calls AS calls JOIN _run_labels USING (run_id) {dates}
        WHERE is_selected(timestamp, branch) GROUP BY ALL HAVING count(*) > 0
        ORDER BY {"".join(f"_{key}, " for key in dated)} cost_usd DESC NULLS LAST, input_tokens DESC NULLS LAST
            {"".join(f", _{key}" for key in keys)}
        LIMIT {most or "ALL"}
    """)
    return [msgspec.convert(row | {"keys": {key: row[f"_{key}"] for key in keys}}, Spent) for row in rows]


def _dates(replay: Replay, zone: tzinfo | None) -> str:
    """A table of each quarter of an hour that has a call, with its day and its week's Monday."""
    found = replay.sql(f"SELECT DISTINCT {_QUARTER} AS quarter FROM billed_calls WHERE timestamp IS NOT NULL")
    days = {row["quarter"]: datetime.fromtimestamp(row["quarter"] * 900, zone).date() for row in found}
    lines = text_rows(f"{day} {day - timedelta(day.weekday())} {quarter}" for quarter, day in days.items())
    return f"(SELECT line[:10] AS day, line[12:21] AS week, line[23:]::BIGINT AS quarter FROM {lines} AS lines(line))"
