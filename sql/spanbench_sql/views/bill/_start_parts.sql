-- One row per part of a conversation's start that its source names, at four characters a token. Spare is what only lists
-- things on offer: not what somebody wrote for the model to read, nor a tool that any run of the mode called.
-- Reads: _turns, _run_labels, tool_schemas, tool_usage, llm_calls, _tool_servers
CREATE VIEW _start_parts AS
WITH starts AS (
    SELECT run_id, thread, start_parts, system_chars FROM _turns WHERE turn = 1
), tools AS (
    SELECT run_id, mode, tool_name, chars, coalesce(server, server_in(tool_name)) AS server
    FROM tool_schemas JOIN _run_labels USING (run_id) LEFT JOIN _tool_servers USING (run_id, tool_name)
    WHERE source = 'wire'
), called AS (
    SELECT DISTINCT mode, tool_name, true AS is_called
    FROM (
        SELECT run_id, tool_name FROM tool_usage
        UNION ALL
        -- A call that ends the run has no result. Where the replies' calls are not logged, any tool may be such a one.
        SELECT run_id, unnest(asked_tools) FROM llm_calls
        UNION ALL
        SELECT run_id, tool_name FROM tools ANTI JOIN (FROM llm_calls WHERE asked_tools IS NOT NULL) USING (run_id)
    ) JOIN _run_labels USING (run_id) SEMI JOIN tools USING (mode)
)
SELECT run_id, thread, key AS part, value // 4 AS tokens, if(key IN ('instructions', 'hooks'), NULL, tokens) AS spare_tokens
FROM (SELECT run_id, thread, unnest(map_entries(start_parts), recursive := true) FROM starts)
UNION ALL BY NAME
SELECT run_id, thread, sentence('system_prompt') AS part, system_chars // 4 AS tokens FROM starts WHERE system_chars > 0
UNION ALL BY NAME
SELECT
    run_id, thread, coalesce(sentence('tools_of') || server, 'tools') AS part, (sum(chars) // 4)::BIGINT AS tokens,
    (sum(chars) FILTER (is_called IS NULL) // 4)::BIGINT AS spare_tokens,
    list(tool_name ORDER BY chars DESC, tool_name) FILTER (is_called IS NULL) AS unused_tools
FROM tools LEFT JOIN called USING (mode, tool_name) JOIN starts USING (run_id)
WHERE thread = 'main'
GROUP BY run_id, thread, server;
