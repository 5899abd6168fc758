-- One row per run: its times as measured. A warm run's clock stands still during setup.
-- Reads: _run_headers, marks, _setup_blocks, tool_events
CREATE VIEW _run_times AS
WITH setup_pieces AS (
    SELECT run_id, unnest(blocks, recursive := true), true AS is_timed FROM _setup_blocks
    UNION ALL
    -- The wire does not see a call itself, but does see the pause in which it ran.
    SELECT run_id, start_ns, end_ns, elapsed_ms IS NOT NULL OR route = 'wire' OR is_within(blocks, start_ns, end_ns)
    FROM tool_events LEFT JOIN _setup_blocks USING (run_id)
    WHERE is_setup
), setup_stretches AS (
    -- Each piece begins where the earlier ones end, so that time in two of them counts once.
    SELECT run_id, is_timed, end_ns, greatest(start_ns, max(end_ns) OVER (
        PARTITION BY run_id ORDER BY start_ns, end_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )) AS from_ns
    FROM setup_pieces
), setups AS (
    SELECT run_id, bool_and(is_timed) AS is_timed, list({'start_ns': from_ns, 'end_ns': end_ns}) AS stretches
    FROM setup_stretches
    GROUP BY run_id
), wanted AS (
    SELECT run_id, unnest(pieces) AS piece, generate_subscripts(pieces, 1) AS place
    FROM (
        SELECT run_id, list_transform(expected_files, lambda file: 'file ' || file)
            || list_transform(expected_facts, lambda fact: 'fact ' || fact) AS pieces
        FROM _run_headers
    )
), events AS (
    SELECT *, timestamp IS NOT NULL AND (elapsed_ms IS NOT NULL OR route = 'wire') AS end_is_known
    FROM tool_events SEMI JOIN wanted USING (run_id)
    WHERE is_counted
), files AS (
    SELECT run_id, end_ns, end_is_known, unnest(opened_files) AS file FROM events WHERE NOT is_error
    UNION ALL
    SELECT run_id, end_ns, end_is_known, file
    FROM (SELECT *, unnest(surfaced_files) AS file FROM events WHERE NOT is_error)
    WHERE NOT list_contains(no_evidence, file)
), shown AS (
    SELECT run_id, end_ns, end_is_known, 'fact ' || unnest(facts_found) AS piece FROM events
    UNION ALL
    -- A path's ending is enough.
    SELECT run_id, end_ns, end_is_known, piece
    FROM files JOIN (SELECT run_id, piece, piece[6:] AS path FROM wanted WHERE starts_with(piece, 'file ')) USING (run_id)
    WHERE ends_with(file, path) AND ends_with('/' || file, '/' || path)
), first_shown AS (
    SELECT run_id, piece, min(end_ns) AS at_ns, bool_and(end_is_known) AS is_known FROM shown GROUP BY run_id, piece
), evidence AS (
    SELECT
        run_id, count(DISTINCT piece) FILTER (is_known IS NOT NULL) AS found, bool_and(is_known) AS all_known,
        min(at_ns) AS first_ns, max(at_ns) AS last_ns, list(piece ORDER BY place) FILTER (is_known IS NULL) AS lacking
    FROM wanted LEFT JOIN first_shown USING (run_id, piece)
    GROUP BY run_id
), marked AS (
    SELECT
        run_id,
        min(time_ns) FILTER (mark = 'good-answer' AND NOT is_late) AS answer_ns,
        min(time_ns) FILTER (mark = 'full-proof' AND NOT is_late) AS proof_ns,
        bool_or(mark <> 'plan-changed' AND is_late) AS has_late_mark
    FROM (
        -- A mark set after the run says how good the answer was, but not when it came. A run whose end is
        -- a stand-in was recorded from a file, so it was over before any mark.
        SELECT run_id, mark, time_ns, has_ended AND (time_ns > end_ns OR NOT end_is_known) AS is_late
        FROM marks JOIN _run_headers USING (run_id)
    )
    GROUP BY run_id
), moments AS (
    SELECT
        run_id, stretches, setups.is_timed, has_late_mark,
        if(is_warm, stretches, NULL) AS left_out,
        if(start_is_known AND NOT (is_warm AND setups.is_timed IS FALSE), start_ns, NULL) AS origin_ns,
        if(end_is_known, end_ns, NULL) AS finish_ns,
        len(list_distinct(expected_files)) + len(list_distinct(expected_facts)) AS expected,
        coalesce(found, 0) AS evidence_found,
        coalesce(lacking, []) AS missed_evidence,
        coalesce(answer_ns, if(all_known, first_ns, NULL)) AS good_answer_ns,
        coalesce(proof_ns, if(all_known AND found = expected, last_ns, NULL)) AS full_proof_ns
    FROM _run_headers
    LEFT JOIN setups USING (run_id)
    LEFT JOIN evidence USING (run_id)
    LEFT JOIN marked USING (run_id)
)
SELECT
    run_id, has_late_mark, expected, evidence_found, missed_evidence,
    least(good_answer_ns, full_proof_ns) < origin_ns AS has_early_time,
    CASE WHEN is_timed THEN covered_ns(stretches, 1::BIGINT << 62) / 1e6 END AS setup_ms,
    -- A time below zero comes from clocks that disagree, and is unknown.
    amount((finish_ns - origin_ns - covered_ns(left_out, finish_ns)) / 1e6) AS wall_ms,
    amount((good_answer_ns - origin_ns - covered_ns(left_out, good_answer_ns)) / 1e6) AS good_answer_ms,
    amount((full_proof_ns - origin_ns - covered_ns(left_out, full_proof_ns)) / 1e6) AS full_proof_ms
FROM moments;
