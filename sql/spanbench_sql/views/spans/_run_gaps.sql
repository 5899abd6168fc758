-- One row per run whose log lacks records: those that its source lost, and those that its end counted and
-- that are gone since, as when a file is missing or cut.
-- Reads: _log_spans, _spans, _run_headers
CREATE VIEW _run_gaps AS
WITH noted AS (
    SELECT
        run_id,
        sum(whole_count(attribute(keys, texts, 'spanbench.lost')))::BIGINT AS lost,
        bool_or(is_unread) AS has_unread
    FROM (
        -- Version 0.1.0 logged a reply that was cut only as this caveat.
        SELECT *, list_contains(keys, 'spanbench.unread')
            OR coalesce(contains(attribute(keys, texts, 'spanbench.caveats'), 'any tokens it used are not counted'), false) AS is_unread
        FROM _spans
        WHERE has_doubts
    )
    WHERE is_unread OR list_contains(keys, 'spanbench.lost')
    GROUP BY run_id
), ends AS (
    SELECT run_id, end_ns AS last_ns, whole_count(attributes['spanbench.run.logged']) AS logged FROM _run_headers WHERE logged > 0
), present AS (
    SELECT run_id, count(DISTINCT hash(trace_id, span_id)) AS spans
    FROM _log_spans JOIN ends USING (run_id)
    WHERE kind IN ('tool', 'llm', 'setup', 'tool_schemas') OR (kind = 'mark' AND start_ns <= last_ns)
    GROUP BY run_id
), short AS (
    SELECT run_id, logged, logged - coalesce(spans, 0) AS missing FROM ends LEFT JOIN present USING (run_id) WHERE missing > 0
)
SELECT run_id, coalesce(lost + missing, lost, missing) AS lost, has_unread, missing, logged
FROM noted FULL JOIN short USING (run_id);
