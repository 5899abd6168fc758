-- One row per span that tells of offered tools: a page of a server's list, its greeting, or a model's request.
-- Reads: _spans
CREATE VIEW _schema_lists AS
SELECT
    run_id,
    coalesce(attribute(keys, texts, 'spanbench.schemas.source'), '') AS source,
    attribute(keys, texts, 'spanbench.schemas.server') AS server,
    whole_count(attribute(keys, texts, 'spanbench.schemas.chars')) AS chars,
    whole_count(attribute(keys, texts, 'spanbench.schemas.unsent_chars')) AS unsent_chars,
    whole_count(attribute(keys, texts, 'spanbench.schemas.instruction_chars')) AS instruction_chars,
    try(from_json(attribute(keys, texts, 'spanbench.schemas.tools'), '"MAP(VARCHAR, VARCHAR)"')) AS tools
FROM _spans
WHERE kind = 'tool_schemas' AND run_id IS NOT NULL;
