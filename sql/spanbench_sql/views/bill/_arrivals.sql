-- One row per thing that entered a context, with its size in tokens. A turn's rows add up to its growth.
-- Reads: _steps, _turns
CREATE VIEW _arrivals AS
WITH texts AS (
    SELECT
        run_id, thread, turn, 'tool' AS source, seq AS tool_seq, tool_name, kind, target, opened_files, is_error, payload_chars AS own_chars,
        count(*) FILTER (kind = 'edit' AND NOT is_error) OVER (PARTITION BY run_id ORDER BY seq) AS edit_count
    FROM _steps
    WHERE NOT is_call
    UNION ALL BY NAME
    SELECT run_id, thread, turn, 'prompt' AS source, prompt_chars AS own_chars FROM _turns WHERE prompt_chars > 0
), summed AS (
    SELECT
        texts.*, epoch, is_fresh,
        text_part::HUGEINT AS whole, greatest(1, chars + 40 * text_count) AS all_weight, coalesce(own_chars + 40, 0) AS weight,
        sum(weight) OVER (PARTITION BY run_id, thread, turn ORDER BY tool_seq ROWS UNBOUNDED PRECEDING) AS weight_so_far
    FROM texts JOIN _turns USING (run_id, thread, turn)
), sized AS (
    -- Rounding the running sum loses no token.
    SELECT
        * EXCLUDE (whole, all_weight, weight, weight_so_far),
        (whole * weight_so_far // all_weight - whole * (weight_so_far - weight) // all_weight)::BIGINT AS tokens
    FROM summed
), reads AS (
    SELECT
        *,
        lag(tool_seq) OVER (PARTITION BY run_id, thread, epoch, target, opened_files, own_chars, is_error ORDER BY tool_seq) AS twin_seq,
        -- A test that fails again after an edit is ordinary work.
        count(*) FILTER (is_error) OVER (PARTITION BY run_id, thread, tool_name, target, edit_count ORDER BY tool_seq) AS failures
    FROM sized
), edited AS (
    SELECT DISTINCT reads.run_id, reads.tool_seq
    FROM reads JOIN (SELECT run_id, seq, target AS changed FROM _steps WHERE kind = 'edit') AS edits ON edits.run_id = reads.run_id
    WHERE reads.kind = 'read' AND twin_seq IS NOT NULL AND edits.seq BETWEEN twin_seq AND tool_seq
        AND coalesce(contains(changed, opened_files[1]), true)
)
SELECT
    reads.* EXCLUDE (epoch, is_fresh, twin_seq, failures, edit_count, own_chars, kind, is_error),
    CASE
        WHEN is_error AND failures > 1 AND target IS NOT NULL THEN 'repeated_failure'
        WHEN NOT is_error AND kind = 'read' AND len(opened_files) > 0 AND twin_seq IS NOT NULL AND edited.tool_seq IS NULL THEN 'read_again'
    END AS fault
FROM reads LEFT JOIN edited ON edited.run_id = reads.run_id AND edited.tool_seq = reads.tool_seq
WHERE NOT is_fresh
UNION ALL BY NAME
FROM (
    SELECT
        run_id, thread, turn,
        unnest(['start', 'output', if(is_compacted AND turn > 1, 'summary', 'unexplained')]) AS source,
        unnest([start_part, output_part, new_tokens - start_part - output_part - text_part]) AS tokens
    FROM _turns
)
WHERE tokens > 0;
