-- One row per run and tool.
-- Reads: tool_events
CREATE VIEW tool_usage AS
SELECT
    run_id,                                       -- The run.
    tool_name,                                    -- The tool.
    count(*) AS call_count,                       -- Calls, failures included.
    count(*) FILTER (is_error) AS error_count,    -- Calls that failed.
    count(*) FILTER (is_empty) AS empty_count,    -- Calls that returned nothing.
    count(missed) AS checked_count,               -- Calls of which a plan expected something.
    count(*) FILTER (len(missed) > 0) AS missed_count,  -- Those whose result lacked it.
    total(payload_chars) AS chars,                -- What it handed the model; null if any call's size is unknown.
    total(if(is_error, payload_chars, 0)) AS error_chars,  -- The part of that which failed calls returned.
    total(if(elapsed_ms IS NULL, NULL, end_ns - start_ns)) / 1e6 AS busy_ms,  -- Parallel calls can push this past wall time.
    try_cast(sum(payload_chars) AS BIGINT) AS known_chars,  -- What those calls returned whose size is known.
    total(coalesce(nullif(structured_chars, 0), payload_chars)
    ) AS structured_chars                         -- Like chars, with each structuredContent that was seen in place of its text.
FROM tool_events
WHERE is_counted
GROUP BY run_id, tool_name;
