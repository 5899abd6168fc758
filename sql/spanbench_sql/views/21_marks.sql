-- One row per mark that was set on a run.
CREATE VIEW marks AS
SELECT
    run_id,                                                    -- The run.
    span_id,                                                   -- The mark's span.
    attributes['spanbench.mark'] AS mark,                      -- good-answer, full-proof or plan-changed.
    timestamp,                                                 -- When it was set.
    start_ns AS time_ns,                                       -- The same in nanoseconds since 1970.
    attributes['spanbench.answer_quality'] AS answer_quality,  -- As given with it.
    attributes['spanbench.notes'] AS notes                     -- As given with it.
FROM spans
WHERE kind = 'mark';
