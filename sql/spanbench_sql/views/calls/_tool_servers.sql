-- One row per run and tool whose MCP server a proxy or a plan has logged.
-- Reads: tool_schemas, _schema_sources
CREATE VIEW _tool_servers AS
SELECT run_id, tool_name, min(server) AS server FROM tool_schemas JOIN _schema_sources USING (run_id, source) GROUP BY ALL;
