-- One row per run: its counts. Where no call at all was captured they are unknown, not zero.
-- Reads: _run_headers, tool_events, llm_calls, file_reads
CREATE VIEW _run_counts AS
WITH calls AS (
    SELECT
        run_id,
        count(*) FILTER (is_counted) AS tool_calls,
        count(*) FILTER (is_counted AND is_error) AS tool_errors,
        count(*) FILTER (is_counted AND is_empty) AS empty_results,
        avg((len(missed) = 0)::INTEGER) FILTER (is_counted) AS met_share,
        count(*) FILTER (is_counted AND kind = 'search') AS searches,
        count(*) FILTER (is_counted AND payload_chars IS NULL) AS unsized,
        count(*) FILTER (is_counted AND NOT is_error AND opened_files IS NULL) AS unlisted,
        count(*) FILTER (sightings > 1) AS merged,
        -- Each of two live layers saw a call that the other did not, which is how one call under two names looks.
        min(route) FILTER (is_unmatched) <> max(route) FILTER (is_unmatched) AS has_unmatched,
        sum(payload_chars) FILTER (is_counted)::BIGINT AS chars
    FROM (
        SELECT *, is_counted AND sightings = 1 AND route IN ('api', 'framework', 'proxy', 'mcp', 'wire') AS is_unmatched
        FROM tool_events
    )
    GROUP BY run_id
), opened AS (
    SELECT run_id, count(*) AS files, sum(read_count)::BIGINT AS entries FROM file_reads GROUP BY run_id
), surfaced AS (
    SELECT run_id, count(DISTINCT file) AS files, count(*) AS entries
    FROM (
        SELECT run_id, unnest(list_concat(opened_files, surfaced_files)) AS file
        FROM tool_events
        WHERE is_counted AND NOT is_error
    )
    GROUP BY run_id
), replies AS (
    SELECT
        run_id,
        sum(if(is_counted, call_count, 0))::BIGINT AS llm_calls,
        count(*) FILTER (is_counted AND (is_cut OR input_tokens + output_tokens IS NULL)) AS unmetered,
        bool_or(is_counted AND is_cut) AS has_cut,
        try_cast(sum(input_tokens) FILTER (is_counted) AS BIGINT) AS known_input,
        try_cast(sum(output_tokens) FILTER (is_counted) AS BIGINT) AS known_output,
        CASE WHEN count(cache_write_tokens) > 0
            THEN total(if(is_counted, coalesce(cache_write_tokens, input_tokens * 0), 0))
        END AS cache_write_tokens,
        list_sort(list(DISTINCT model) FILTER (model IS NOT NULL)) AS models,
        total(if(is_counted, input_tokens, 0)) AS input_tokens,
        -- Many instrumentations leave a zero out, so a call with usage and no cache figure read nothing,
        -- provided that some call of the run has the figure.
        CASE WHEN count(cached_tokens) > 0
            THEN total(if(is_counted, coalesce(cached_tokens, input_tokens * 0), 0))
        END AS cached_tokens,
        total(if(is_counted, output_tokens, 0)) AS output_tokens
    FROM llm_calls
    GROUP BY run_id
), joined AS (
    SELECT
        *,
        -- Zero where counts are known and null where not, to stand in for a missing row.
        if(tool_calls IS NOT NULL OR attributes['spanbench.run.saw_all_tools'] = 'true', 0, NULL) AS zero,
        if(unlisted > 0, NULL, zero) AS zero_files
    FROM _run_headers LEFT JOIN calls USING (run_id)
)
SELECT
    run_id, unsized, unlisted, merged, has_unmatched, met_share, models, llm_calls, input_tokens, cached_tokens, output_tokens,
    unmetered, has_cut, known_input, known_output, cache_write_tokens,
    if(unsized > 0, chars, coalesce(chars, zero)) AS known_chars,
    coalesce(tool_calls, zero) AS tool_calls,
    coalesce(tool_errors, zero) AS tool_errors,
    if(unsized > 0, NULL, coalesce(empty_results, zero)) AS empty_results,
    coalesce(searches, zero) AS search_iterations,
    if(unsized > 0, NULL, coalesce(chars, zero)) AS chars_surfaced,
    zero_files + coalesce(opened.files, 0) AS files_opened,
    zero_files + coalesce(opened.entries - opened.files, 0) AS repeat_reads,
    zero_files + coalesce(surfaced.files, 0) AS files_surfaced,
    zero_files + coalesce(surfaced.entries - surfaced.files, 0) AS repeat_surfaces
FROM joined
LEFT JOIN opened USING (run_id)
LEFT JOIN surfaced USING (run_id)
LEFT JOIN replies USING (run_id);
