"""Each conversation's model calls, as a replay of the bill needs them."""

from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay

MASK_TOKENS = 10  # What stands in the place of a masked result.
_USUAL_SUMMARY = 3000  # In tokens, where no compaction of that agent shows a summary's size.


class BilledCall(Struct, gc=False):
    """In tokens. Its input is `read` from the cache, then written to it up to `stored`, and the rest is neither."""

    size: int
    read: int
    stored: int
    hour_share: float  # Of its writes.
    output: int
    fees_usd: float  # For what is not billed as text, such as a search.
    billed_usd: float
    rank: int | None  # Of its rate. None if it is unpriced.
    replies: int  # More than 1 for a total.
    minute: int | None  # Since 1970.
    is_selected: bool
    start: int | None  # Set where a context begins, or begins anew.
    idle_s: float
    is_same_model: bool
    result_tokens: int  # Of the results that are new in it, beyond what masking leaves of them.
    read_count: int  # Those of them that are files.
    read_share: float  # Of their tokens.
    large_results: list[int] | None


class BilledThread(Struct):
    run_id: str
    thread: str | None  # None holds the calls whose input is no one context, such as totals.
    agent: str | None
    calls: list[BilledCall]
    billed_usd: float  # Of its selected calls, as is the next.
    input_tokens: int
    summary_tokens: int = _USUAL_SUMMARY  # What a compaction leaves beyond the start.
    summary_output: int = _USUAL_SUMMARY  # The part of that which the model writes.


class Rereading(Struct):
    """Of the files that a compaction dropped, how many were read again before the next."""

    files: int
    again: int

    @property
    def share(self) -> float:
        """By Laplace's rule of succession, so that little evidence gives a share near one half."""
        return (self.again + 1) / (self.files + 2)


def conversations_of(replay: Replay, is_large: str) -> list[BilledThread]:
    """`is_large` is SQL over a result's `agent`, `tool_name` and `tokens`: those that a cap may cut."""
    query = f"""
        WITH results AS (
            SELECT run_id, thread, turn, sum(greatest(tokens - {MASK_TOKENS}, 0))::BIGINT AS tokens,
                count(*) FILTER (len(opened_files) > 0) AS files,
                sum(own.tokens) FILTER (len(opened_files) > 0) / nullif(sum(own.tokens), 0) AS file_share,
                list(own.tokens ORDER BY tool_seq) FILTER ({is_large}) AS large
            FROM _arrivals AS own JOIN _run_labels USING (run_id) WHERE source = 'tool' GROUP BY ALL
        )
        SELECT
            calls.run_id, turns.thread, agent,
            coalesce(calls.input_tokens, 0) AS size, least(read_part, size) AS read,
            -- Where writing costs nothing extra, no count of it is given.
            if(cached_tokens IS NOT NULL AND cache_write = input AND written_part = 0,
                size, least(read + written_part, size)),
            coalesce(hour_part / nullif(written_part, 0), 0), if(output_usd IS NULL, 0, output_tokens),
            coalesce(fees_usd, 0), coalesce(known_usd, 0), rank, greatest(call_count, 1),
            epoch_ms(calls.timestamp) // 60000,
            is_selected(calls.timestamp, calls.branch), if(coalesce(is_fresh, true), coalesce(start_part, 0), NULL),
            coalesce(idle_s, 0), coalesce(is_same_model, false),
            coalesce(tokens, 0), coalesce(files, 0), coalesce(file_share, 0), large
        FROM _priced_calls AS calls JOIN _run_labels USING (run_id) LEFT JOIN prices ON rate_key(prices) = rate_key
        LEFT JOIN _turns AS turns USING (run_id, seq)
        LEFT JOIN results ON (results.run_id, results.thread, results.turn) = (calls.run_id, turns.thread, turns.turn)
        WHERE is_billed(is_scripted) ORDER BY calls.run_id, turns.thread, turns.turn, seq
    """
    rows, summaries, found = replay.prepared(query).execute(query).fetchall(), _summaries(replay), []
    for (run_id, thread, agent), group in groupby(rows, itemgetter(0, 1, 2)):
        calls = [BilledCall(*row[3:]) for row in group]
        selected = [call for call in calls if call.is_selected]
        billed = sum(call.billed_usd for call in selected), sum(call.size for call in selected)
        found.append(BilledThread(run_id, thread, agent, calls, *billed, *summaries.get(agent, ())))
    return found


def _summaries(replay: Replay) -> dict[str | None, tuple[int, int]]:
    rows = replay.sql("""
        SELECT agent, median(input_tokens - start_part)::BIGINT AS kept,
            median(least(input_tokens - start_part, nullif(summary_chars, 0) // 4))::BIGINT AS written
        FROM _turns JOIN _run_labels USING (run_id) WHERE summary_chars IS NOT NULL AND input_tokens > start_part
        GROUP BY agent
    """)
    return {row["agent"]: (row["kept"], row["written"]) for row in rows}


def rereading_in(replay: Replay) -> Rereading:
    (found,) = replay.structs(
        Rereading,
        """
        WITH turns AS (
            SELECT run_id, thread, turn, epoch, max(epoch) OVER (PARTITION BY run_id, thread) AS last
            FROM _turns SEMI JOIN (FROM _turns WHERE epoch > 1) USING (run_id, thread)
        ), reads AS (
            SELECT DISTINCT run_id, thread, epoch, last, unnest(opened_files) AS file
            FROM _arrivals JOIN turns USING (run_id, thread, turn)
        )
        SELECT count(*) AS files, count(*) FILTER (next = epoch + 1) AS again
        FROM (SELECT *, lead(epoch) OVER (PARTITION BY run_id, thread, file ORDER BY epoch) AS next FROM reads)
        WHERE epoch < last
        """,
    )
    return found
