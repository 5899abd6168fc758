"""A bill traced to its causes: by source, tool, server and file, with what could be changed."""

from datetime import UTC

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_core.notes import Note
from .advice import Finding, advise
from .conversations import Rereading
from .starts import StartSizes, start_sizes
from .usage import Spent, spent_by

_LISTED = 20
_BY_COST = "cost_usd DESC NULLS LAST, carried_tokens DESC"


class Share(Struct):
    name: str
    count: int  # Of items, such as a tool's results.
    carried_tokens: int
    cost_usd: float | None
    share_pct: float | None  # Of the cost; of the input tokens if some model is unpriced.


class CarriedResult(Struct):
    run_id: str
    tool_seq: int
    tool_name: str
    target: str | None
    tokens: int
    turns: int
    carried_tokens: int
    cost_usd: float | None


class MissCause(Struct):
    """The rows of the view bill_findings that are cache misses of one cause."""

    cause: str
    count: int
    tokens: int
    cost_usd: float | None  # Beyond what reading them from the cache would have cost.


class Turn(Struct):
    seq: int
    thread: str
    input_tokens: int
    added: dict[str, int]  # By source.
    largest: str | None  # The largest result among what was added.
    is_fresh: bool  # The context began here, or began anew.


class Profile(Struct):
    run_count: int
    total: Spent
    is_by_cost: bool  # What the shares are of.
    output_usd: float | None  # Writing the replies. All else that was billed is input, and is in `sources`.
    output_pct: float | None
    sources: list[Share]
    tools: list[Share]
    servers: list[Share]
    files: list[Share]
    results: list[CarriedResult]
    findings: list[Finding]
    losses: list[Finding]
    cheaper_model: Finding | None
    rereading: Rereading
    cache_misses: list[MissCause]
    start: StartSizes
    caveats: list[Note]
    growth: list[Turn] = []  # For one run.


def build_profile(replay: Replay) -> Profile | None:
    """None if no model call was recorded."""
    if not (totals := spent_by(replay, [], UTC)):
        return None
    replay.keep("_items")
    total = totals[0]
    (whole,) = replay.sql("""
        SELECT count(DISTINCT run_id) AS runs, usd(output_usd) AS output_usd,
            known(if(is_total, input_tokens, 0)) AS in_totals,
            count(*) FILTER (input_tokens > 0 AND cached_tokens IS NULL AND cost_usd IS NOT NULL) AS cache_unknown
        FROM billed_calls WHERE is_selected(timestamp, branch)
    """)
    is_by_cost = bool(total.cost_usd) and not total.unpriced_models
    billed = (total.cost_usd if is_by_cost else total.input_tokens) or 0
    part = "usd(cost_usd)" if is_by_cost else "sum(carried_tokens)"
    order = _BY_COST if is_by_cost else "carried_tokens DESC"

    def shares(name: str, items: str = "context_items") -> list[Share]:
        query = f"""
            SELECT {name} AS name, count(*) AS count, round(sum(carried_tokens))::BIGINT AS carried_tokens,
                usd(items.cost_usd) AS cost_usd, share_pct({part}, {billed}) AS share_pct
            FROM {items} AS items WHERE {name} IS NOT NULL GROUP BY 1
        """
        return replay.structs(Share, f"FROM ({query}) ORDER BY {order}, name LIMIT {_LISTED}")

    by_file = """(
        SELECT unnest(opened_files) AS file, carried_tokens / len(opened_files) AS carried_tokens,
            cost_usd / len(opened_files) AS cost_usd
        FROM context_items
    )"""
    # Where a transcript puts no server in a tool's name, a proxy or a plan has logged the server's tools.
    by_server = """(
        SELECT *, coalesce(server, server_in(tool_name)) AS server_name
        FROM context_items LEFT JOIN _tool_servers USING (run_id, tool_name)
    )"""
    results = replay.sql(f"""
        SELECT * EXCLUDE (timestamp) FROM context_items WHERE source = 'tool' AND tokens > 0
        ORDER BY {order}, run_id, tool_seq LIMIT {_LISTED}
    """)
    return Profile(
        run_count=whole["runs"],
        total=total,
        is_by_cost=is_by_cost,
        output_usd=whole["output_usd"],
        output_pct=round(100 * (whole["output_usd"] or 0) / billed, 6) if is_by_cost else None,
        sources=shares("source"),
        tools=shares("tool_name"),
        servers=shares("server_name", by_server),
        files=shares("file", by_file),
        results=msgspec.convert(results, list[CarriedResult]),
        **msgspec.structs.asdict(advise(replay, total.cost_usd, total.input_tokens or 0)),
        cache_misses=_cache_misses(replay),
        start=start_sizes(replay),
        caveats=_caveats(replay, total, whole),
    )


def growth_of(replay: Replay) -> dict[str, list[Turn]]:
    """By run: each model call's input, and what was new in it."""
    rows = replay.sql("""
        WITH added AS (
            SELECT run_id, thread, turn, source, known(tokens) AS tokens,
                arg_max(concat_ws(' ', tool_name, target), (tokens, tool_seq)) AS largest
            FROM _arrivals WHERE tokens > 0 GROUP BY ALL
        )
        SELECT run_id, seq, thread, input_tokens, is_fresh, nullif(max(largest), '') AS largest,
            coalesce(
                map_from_entries(list((source, tokens) ORDER BY source) FILTER (source IS NOT NULL)), MAP {}
            ) AS added
        FROM _turns LEFT JOIN added USING (run_id, thread, turn) WHERE is_selected(timestamp, branch)
        GROUP BY run_id, seq, thread, input_tokens, is_fresh ORDER BY run_id, seq
    """)
    turns: dict[str, list[Turn]] = {}
    for row in rows:
        turns.setdefault(row["run_id"], []).append(msgspec.convert(row, Turn))
    return turns


def folded_stacks(replay: Replay) -> list[tuple[list[str], int]]:
    """Each stack of project, source, tool and target, with its carried tokens."""
    rows = replay.sql("""
        SELECT present([project, if(thread = 'main', NULL, 'subagents'), source, tool_name, target]) AS stack,
            known(carried_tokens) AS tokens
        FROM context_items JOIN runs USING (run_id) GROUP BY 1 HAVING sum(carried_tokens) > 0 ORDER BY 1
    """)
    return [(row["stack"], row["tokens"]) for row in rows]


def _cache_misses(replay: Replay) -> list[MissCause]:
    query = """
        SELECT miss_cause AS cause, count(*) AS count, known(missed_tokens) AS tokens, usd(extra_usd) AS cost_usd
        FROM _turns WHERE missed_tokens > 0 AND is_selected(timestamp, branch)
        GROUP BY 1 ORDER BY cost_usd DESC NULLS LAST, tokens DESC, cause
    """
    return replay.structs(MissCause, query)


def _caveats(replay: Replay, total: Spent, whole: Row) -> list[Note]:
    (runs,) = replay.sql("""
        SELECT count(*) FILTER (tool_calls IS NULL) AS no_tools, known(unsized_calls) AS unsized
        FROM runs WHERE run_id IN (SELECT run_id FROM _turns)
    """)
    # What the sources said of themselves. Any of it may bear on the bill or on its causes.
    logged = replay.sql(f"""
        SELECT min(text) AS text, count(DISTINCT run_id) AS runs FROM _run_notes SEMI JOIN billed_calls USING (run_id)
        WHERE starts_with(code, 'logged:') GROUP BY code ORDER BY 2 DESC, 1 LIMIT {_LISTED}
    """)
    counts = {
        "bill_totals": whole["in_totals"],
        "bill_no_tools": runs["no_tools"],
        "bill_unsized": runs["unsized"],
        "bill_cache_unknown": whole["cache_unknown"],
    }
    own = [Note(code, count=count) for code, count in counts.items() if count]
    return [*gaps_in(total), *own, *(Note("bill_logged", **row) for row in logged)]


def gaps_in(total: Spent) -> list[Note]:
    """Why a total is only a lower bound."""
    notes = [Note("unpriced", names=total.unpriced_models)] * bool(total.unpriced_models)
    counts = {
        "bill_unread": total.unread_runs,
        "bill_unmetered": total.unmetered_calls,
        "bill_lost": total.lost_records,
    }
    return notes + [Note(code, count=count) for code, count in counts.items() if count]
