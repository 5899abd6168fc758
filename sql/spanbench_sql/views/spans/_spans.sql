-- One row per span, as the cache holds it. A span that was logged twice counts once, and a correction
-- replaces what it corrects.
-- Reads: _log_spans
CREATE VIEW _spans AS
WITH repeated AS (
    -- Sorting whole rows is slow, so only the few that may repeat are sorted.
    SELECT hash(run_id, trace_id, span_id) AS ids FROM _log_spans GROUP BY ids HAVING count(*) > 1
), latest AS (
    FROM _log_spans ANTI JOIN repeated ON ids = hash(run_id, trace_id, span_id)
    UNION ALL
    FROM _log_spans SEMI JOIN repeated ON ids = hash(run_id, trace_id, span_id)
    QUALIFY row_number() OVER (
        PARTITION BY run_id, trace_id, span_id ORDER BY sequence DESC, end_ns DESC, digest
    ) = 1
)
SELECT * FROM latest WHERE NOT is_retracted AND NOT is_copy(run_id, span_id);
