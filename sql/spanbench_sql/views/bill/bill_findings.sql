-- One row per thing in a run's bill that could be changed. No token is in two rows.
-- Reads: _items, _turns, tool_schemas, tool_usage, llm_calls
CREATE VIEW bill_findings AS
WITH unused AS (
    SELECT run_id, sum(chars) // 4 AS unused_tokens, array_to_string(list(tool_name ORDER BY chars DESC, tool_name)[:3], ', ') AS heaviest
    FROM tool_schemas ANTI JOIN tool_usage USING (run_id, tool_name)
    ANTI JOIN (SELECT run_id, unnest(asked_tools) AS tool_name FROM llm_calls) USING (run_id, tool_name)
    WHERE source = 'wire'
    GROUP BY run_id
    HAVING unused_tokens >= 500
), starts AS (
    SELECT *, if(thread = 'main', least(1, coalesce(unused_tokens, 0) / tokens), 0) AS unused_share
    FROM _items LEFT JOIN unused USING (run_id)
    WHERE source = 'start'
), found AS (
    SELECT
        run_id, seq, tool_seq, tool_name, target, tokens, turns, warm_tokens, warm_usd,
        coalesce(fault, if(tokens >= 2500 AND turns >= 5, 'large_result', NULL)) AS kind
    FROM _items
    WHERE source = 'tool' AND kind IS NOT NULL
    UNION ALL BY NAME
    SELECT
        run_id, seq, 'heavy_start' AS kind, tokens * (1 - unused_share) AS tokens, turns,
        warm_tokens * (1 - unused_share) AS warm_tokens, warm_usd * (1 - unused_share) AS warm_usd
    FROM starts
    WHERE starts.tokens * (1 - unused_share) >= 10000
    UNION ALL BY NAME
    SELECT
        run_id, seq, 'unused_tools' AS kind, heaviest AS target, tokens * unused_share AS tokens, turns,
        warm_tokens * unused_share AS warm_tokens, warm_usd * unused_share AS warm_usd
    FROM starts
    WHERE unused_share > 0
    UNION ALL BY NAME
    SELECT
        run_id, seq, 'cache_miss' AS kind, miss_cause AS cause, idle_s, missed_tokens AS tokens, 1 AS turns,
        missed_tokens AS warm_tokens, extra_usd AS warm_usd
    FROM _turns
    WHERE missed_tokens > 0 AND is_selected(timestamp, branch)
)
SELECT
    run_id,                                      -- The run.
    kind,                                        -- read_again, large_result, repeated_failure, cache_miss, heavy_start or unused_tools.
    seq AS call_seq,                             -- The model call at which it began, as seq in llm_calls.
    tool_seq,                                    -- For a tool's result, its seq in tool_events.
    tool_name,                                   -- Its tool.
    target,                                      -- Its query, file or command; for unused_tools, the heaviest of them.
    cause,                                       -- For a cache_miss: expired, model_changed, tool_search, tools_changed, system_changed, messages_changed, broke or unused.
    idle_s,                                      -- For a cache_miss, the seconds since its thread's last call.
    floor(tokens + 1e-6)::BIGINT AS tokens,      -- Its size.
    turns,                                       -- The model calls that carried it.
    floor(warm_tokens + 1e-6)::BIGINT AS carried_tokens,  -- Its tokens in those, apart from any in a cache_miss.
    round(warm_usd, 10) AS cost_usd              -- What they cost; for a cache_miss, how much more than from the cache.
FROM found;
