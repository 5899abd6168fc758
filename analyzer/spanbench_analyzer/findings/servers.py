"""What each MCP server's schemas and instructions add to every request."""

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from .savings import Comparison


class ToolSchema(Struct):
    tool_name: str
    chars: int | None


class ServerCost(Struct):
    """As the mode's newest run saw it."""

    mode: str
    server: str | None  # Null for the tools in a model's requests, and for a server that gave no name.
    tool_count: int
    uncalled_count: int  # Tools that no run of the mode called.
    schema_chars: int | None
    instruction_chars: int | None
    tokens_per_turn: int | None  # A quarter of both.
    heaviest_tools: list[ToolSchema]
    break_even_calls: int | None = None  # Of the whole mode, against the baseline mode.
    never_breaks_even: bool = False


def server_costs(replay: Replay, comparisons: list[Comparison]) -> list[ServerCost]:
    query = """
        WITH sources AS (
            SELECT _schema_sources.*, mode, started_at FROM _schema_sources JOIN _current_runs USING (run_id)
            WHERE source <> 'builtin' AND tool_count > 0
            QUALIFY source <> 'wire' OR bool_and(source = 'wire') OVER (PARTITION BY mode)
        ), newest AS (
            FROM sources
            QUALIFY row_number() OVER (PARTITION BY mode, server ORDER BY started_at DESC, run_id, source) = 1
        ), called AS (
            SELECT DISTINCT mode, regexp_replace(tool_name, '^mcp__.+__', '') AS own_name
            FROM tool_usage JOIN _current_runs USING (run_id) WHERE mode IN (SELECT mode FROM newest)
        )
        SELECT
            newest.mode, server, tool_count, schema_chars, newest.instruction_chars,
            (schema_chars + newest.instruction_chars + 3) // 4 AS tokens_per_turn,
            count(*) - count(own_name) AS uncalled_count,
            list({'tool_name': tool_name, 'chars': chars} ORDER BY chars DESC, tool_name)[:3] AS heaviest_tools
        FROM newest JOIN tool_schemas USING (run_id, source)
        LEFT JOIN called ON called.mode = newest.mode AND own_name = regexp_replace(tool_name, '^mcp__.+__', '')
        GROUP BY newest.mode, server, tool_count, schema_chars, newest.instruction_chars ORDER BY 1, 2
    """
    costs, compared = replay.structs(ServerCost, query), {c.mode: c for c in comparisons if c.scenario_count}
    for cost in costs:
        if own := compared.get(cost.mode):
            cost.break_even_calls, cost.never_breaks_even = own.break_even_calls, own.never_breaks_even
    return costs
