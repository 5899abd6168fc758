-- One row per mark that was set on a run.
-- Reads: _spans
CREATE VIEW marks AS
SELECT
    run_id,                                                    -- The run.
    span_id,                                                   -- The mark's span.
    attribute(keys, texts, 'spanbench.mark') AS mark,                      -- good-answer, full-proof or plan-changed.
    make_timestamp(start_ns // 1000) AS timestamp,  -- When it was set.
    start_ns AS time_ns,                                       -- The same in nanoseconds since 1970.
    attribute(keys, texts, 'spanbench.answer_quality') AS answer_quality,  -- As given with it.
    attribute(keys, texts, 'spanbench.notes') AS notes                     -- As given with it.
FROM _spans
WHERE kind = 'mark';
