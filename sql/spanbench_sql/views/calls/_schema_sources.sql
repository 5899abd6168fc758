-- One row per run and source of tools: what it adds to each request.
-- Reads: _schema_lists, tool_schemas
CREATE VIEW _schema_sources AS
WITH listed AS (
    -- As one JSON list, with its brackets and commas.
    SELECT run_id, source, count(*) AS tool_count, total(chars) + count(*) + 1 AS listed_chars
    FROM tool_schemas
    GROUP BY run_id, source
)
SELECT
    run_id,
    source,
    max(server) AS server,
    any_value(tool_count) AS tool_count,
    coalesce(any_value(listed_chars), max(chars)) AS schema_chars,
    count(unsent_chars) > 0 AS is_as_sent,
    -- A log that does not name the tools is from before instructions were measured.
    coalesce(max(instruction_chars), if(count(tools) > 0, 0, NULL)) AS instruction_chars
FROM _schema_lists LEFT JOIN listed USING (run_id, source)
GROUP BY run_id, source;
