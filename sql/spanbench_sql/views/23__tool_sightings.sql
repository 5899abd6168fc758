-- One row per tool call and observer: a framework, the MCP proxy and the model's wire may all see one call.
CREATE VIEW _tool_sightings AS
SELECT
    run_id,
    span_id,
    parent_span_id,
    start_ns,
    end_ns,
    is_error,
    coalesce(attributes['spanbench.route'], 'api') AS route,
    concat(route, ' ', attributes['spanbench.observer']) AS observer,
    coalesce(attributes['spanbench.timing'], 'both') AS timing,
    try_cast(attributes['spanbench.position'] AS BIGINT) AS position,
    coalesce(attributes['gen_ai.tool.name'], name, 'tool') AS tool_name,
    coalesce(attributes['spanbench.tool.kind'], 'other') AS kind,
    attributes['spanbench.tool.target'] AS target,
    whole_count(attributes['spanbench.tool.payload_chars']) AS payload_chars,
    attributes['spanbench.tool.files_unknown'] IS DISTINCT FROM 'true' AS files_are_known,
    attributes['spanbench.tool.opened_files'] AS opened_files,
    attributes['spanbench.tool.surfaced_files'] AS surfaced_files,
    attributes['spanbench.tool.facts_found'] AS facts_found,
    attributes['spanbench.tool.is_setup'] = 'true' AS is_setup
FROM spans
WHERE spans.kind = 'tool' AND run_id IS NOT NULL;
