-- One row per run that knows what its model was offered, or whose MCP results were seen whole, with sums over its results.
-- Reads: _run_headers, _run_gaps, _schema_sources, tool_events
CREATE VIEW _run_offers AS
WITH sources AS (
    SELECT
        run_id,
        -- A request holds every server's tools, as the client rewrote them.
        coalesce(max(schema_chars) FILTER (source = 'wire'), sum(schema_chars)::BIGINT) AS schema_chars,
        total(instruction_chars) AS instruction_chars,
        -- Older logs count all that a server listed, and did not look at structuredContent.
        CASE WHEN NOT bool_or(source = 'wire') THEN
            min(if(is_as_sent, 'sent', 'listed')) FILTER (source <> 'builtin' AND schema_chars IS NOT NULL)
        END AS schema_basis,
        bool_or(is_as_sent) AS sees_structured,
        list_sort(list_distinct(list(server))) AS servers
    FROM _schema_sources
    GROUP BY run_id
), offers AS (
    SELECT
        run_id, servers, schema_basis,
        if(attributes['spanbench.run.saw_all_tools'] = 'true', 0, NULL) AS zero,
        coalesce(sees_structured, false) OR run_id IN (SELECT run_id FROM tool_events WHERE structured_chars IS NOT NULL) AS has_looked,
        coalesce(whole_count(attributes['spanbench.stated.tool_schema_chars']), schema_chars) AS tool_schema_chars,
        coalesce(whole_count(attributes['spanbench.stated.instruction_chars']), instruction_chars) AS instruction_chars
    FROM _run_headers LEFT JOIN sources USING (run_id)
    WHERE tool_schema_chars IS NOT NULL OR servers IS NOT NULL OR has_looked
), results AS (
    SELECT
        run_id, payload_chars, coalesce(nullif(structured_chars, 0), payload_chars) AS other_chars,
        -- The last result is read once, the one before it twice, and so on.
        row_number() OVER (PARTITION BY run_id ORDER BY seq DESC)::HUGEINT AS turns
    FROM tool_events SEMI JOIN offers USING (run_id)
    WHERE is_counted
), sums AS (
    SELECT
        run_id, sum(payload_chars * turns) AS resent_chars, total(other_chars) AS other_chars,
        sum((other_chars - payload_chars) * turns) AS structured_extra_chars
    FROM results
    GROUP BY run_id
)
SELECT
    offers.* EXCLUDE (has_looked, zero),
    coalesce(resent_chars, 0) AS resent_chars,
    CASE WHEN has_looked AND coalesce(lost, 0) = 0 THEN
        (if(sums.run_id IS NULL, zero, other_chars) + 3) // 4
    END AS structured_proxy,
    structured_extra_chars::DOUBLE AS structured_extra_chars  -- How much more a model reads over the run, if it is handed structuredContent.
FROM offers LEFT JOIN sums USING (run_id) LEFT JOIN _run_gaps USING (run_id);
