-- One row per run, source and tool that the model was offered, however often it was listed.
-- Reads: _schema_lists
CREATE VIEW tool_schemas AS
SELECT
    run_id,                            -- The run.
    source,                            -- builtin for spanbench's own tools, wire for a model's requests, else an MCP server's id.
    key AS tool_name,                  -- As that source names it.
    max(whole_count(value)) AS chars   -- Its name, description and input schema, as compact JSON.
FROM (SELECT run_id, source, unnest(map_entries(tools), recursive := true) FROM _schema_lists)
GROUP BY run_id, source, key;
