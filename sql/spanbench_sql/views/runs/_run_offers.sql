-- One row per run that knows what its model was offered, with the sum that context_proxy needs of its results.
-- Reads: _run_headers, _schema_sources, tool_events
CREATE VIEW _run_offers AS
WITH sources AS (
    SELECT
        run_id,
        -- A request holds every server's tools, as the client rewrote them.
        coalesce(max(schema_chars) FILTER (source = 'wire'), sum(schema_chars)::BIGINT) AS schema_chars,
        total(instruction_chars) AS instruction_chars,
        list_sort(list_distinct(list(server))) AS servers
    FROM _schema_sources
    GROUP BY run_id
), offers AS (
    SELECT
        run_id, servers,
        coalesce(whole_count(attributes['spanbench.stated.tool_schema_chars']), schema_chars) AS tool_schema_chars,
        coalesce(whole_count(attributes['spanbench.stated.instruction_chars']), instruction_chars) AS instruction_chars
    FROM _run_headers LEFT JOIN sources USING (run_id)
    WHERE tool_schema_chars IS NOT NULL OR servers IS NOT NULL
), results AS (
    -- The last result is read once, the one before it twice, and so on.
    SELECT run_id, payload_chars::HUGEINT * row_number() OVER (PARTITION BY run_id ORDER BY seq DESC) AS chars
    FROM tool_events SEMI JOIN offers USING (run_id)
    WHERE is_counted
)
SELECT offers.*, coalesce(resent_chars, 0) AS resent_chars, NULL::BIGINT AS structured_proxy
FROM offers LEFT JOIN (SELECT run_id, sum(chars) AS resent_chars FROM results GROUP BY run_id) USING (run_id);
