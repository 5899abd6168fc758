-- One row per whole check, and per baseline of a whole service.
-- Reads: spans
CREATE VIEW _checks AS
SELECT
    span_id AS report_id,
    timestamp,
    start_ns,
    end_ns,
    trace_id,
    coalesce(attributes['spanbench.http.purpose'], 'unknown') AS purpose,
    coalesce(attributes['spanbench.http.task'], 'unknown') AS task,
    coalesce(attributes['spanbench.http.service'], 'unknown') AS service,
    attributes['spanbench.http.revision'] AS revision,
    attributes['vcs.ref.head.name'] AS branch,
    attributes['spanbench.http.base_name'] AS base_name,
    attributes['spanbench.http.base_revision'] AS base_revision,
    whole_count(attributes['spanbench.http.check_count']) AS case_count,
    attributes['spanbench.http.problem'] AS problem,
    attributes['spanbench.http.output'] AS output,
    text_list(attributes['spanbench.caveats']) AS caveats
FROM spans
WHERE kind = 'http_service';
