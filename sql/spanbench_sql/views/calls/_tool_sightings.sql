-- One row per tool call and observer: a framework, the MCP proxy and the model's wire may all see one call.
-- Reads: _spans
CREATE VIEW _tool_sightings AS
SELECT
    run_id,
    span_id,
    parent_span_id,
    start_ns,
    end_ns,
    is_error,
    coalesce(attribute(keys, texts, 'spanbench.route'), 'api') AS route,
    concat(route, ' ', attribute(keys, texts, 'spanbench.observer')) AS observer,
    coalesce(attribute(keys, texts, 'spanbench.timing'), 'both') AS timing,
    try_cast(attribute(keys, texts, 'spanbench.position') AS BIGINT) AS position,
    coalesce(attribute(keys, texts, 'gen_ai.tool.name'), name, 'tool') AS tool_name,
    coalesce(attribute(keys, texts, 'spanbench.tool.kind'), 'other') AS kind,
    attribute(keys, texts, 'spanbench.thread') AS thread,
    attribute(keys, texts, 'spanbench.tool.action') AS action,
    attribute(keys, texts, 'spanbench.tool.target') AS target,
    whole_count(attribute(keys, texts, 'spanbench.tool.payload_chars')) AS payload_chars,
    whole_count(attribute(keys, texts, 'spanbench.tool.structured_chars')) AS structured_chars,
    attribute(keys, texts, 'spanbench.tool.files_unknown') IS DISTINCT FROM 'true' AS files_are_known,
    attribute(keys, texts, 'spanbench.tool.opened_files') AS opened_files,
    attribute(keys, texts, 'spanbench.tool.surfaced_files') AS surfaced_files,
    attribute(keys, texts, 'spanbench.tool.facts_found') AS facts_found,
    attribute(keys, texts, 'spanbench.tool.echoed') AS echoed,
    attribute(keys, texts, 'spanbench.tool.text_only') AS text_only,
    payload_chars = 0 OR attribute(keys, texts, 'spanbench.tool.is_empty') IS NOT NULL AS is_empty,
    CASE WHEN attribute(keys, texts, 'spanbench.tool.expected') IS NOT NULL
        THEN coalesce(attribute(keys, texts, 'spanbench.tool.missed'), '[]')
    END AS missed,
    attribute(keys, texts, 'spanbench.tool.is_setup') = 'true' AS is_setup
FROM _spans
WHERE _spans.kind = 'tool' AND run_id IS NOT NULL;
