-- One row per model call or tool result, in the order in which its thread saw them. `turn` is the first model call
-- with a known input that could carry it.
-- Reads: billed_calls, llm_calls, tool_events
CREATE VIEW _steps AS
WITH calls AS (
    SELECT
        run_id, billed.thread, seq, true AS is_call, billed.input_tokens IS NOT NULL AS is_measured,
        start_ns AS at_ns, position, billed.output_tokens, reply_chars, prompt_chars, summary_chars, differs_in,
        prompt_parts, system_chars
    FROM billed_calls AS billed JOIN llm_calls USING (run_id, seq)
    WHERE NOT is_total
), both_kinds AS (
    FROM calls
    UNION ALL BY NAME
    SELECT
        run_id, thread, seq, false AS is_call, false AS is_measured, position,
        -- JavaScript's clock has whole milliseconds. A tool that the provider ran ends with the reply.
        greatest(start_ns, end_ns - if(route = 'framework', 1000000, 0)) AS at_ns,
        tool_name, kind, target, payload_chars, opened_files, is_error
    FROM tool_events SEMI JOIN calls USING (run_id)
    WHERE is_counted
)
SELECT
    *,
    count(*) FILTER (is_measured) OVER (
        PARTITION BY run_id, thread ORDER BY at_ns, position, is_call, seq ROWS UNBOUNDED PRECEDING
    ) + (NOT is_measured)::INTEGER AS turn
FROM both_kinds;
