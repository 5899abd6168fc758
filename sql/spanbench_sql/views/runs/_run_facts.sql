-- One row per run: all that its record is made from. Each reason against a claim, and each caveat, is a note.
-- Reads: _spans, _run_headers, marks, _run_times, _run_counts, _run_offers, _run_gaps, _priced_calls
CREATE VIEW _run_facts AS
WITH marked AS (
    SELECT
        run_id,
        arg_max(answer_quality, (time_ns, span_id)) AS marked_quality,
        bool_or(mark = 'plan-changed') AS marked_plan_change,
        string_agg(notes, chr(10) ORDER BY time_ns, span_id) AS marked_notes
    FROM marks
    GROUP BY run_id
), noted AS (
    SELECT run_id, list_sort(list_distinct(flatten(list(text_list(attribute(keys, texts, 'spanbench.caveats')))))) AS noted_caveats
    FROM _spans
    WHERE has_doubts
    GROUP BY run_id
), costs AS (
    SELECT run_id, usd(known_usd) AS known_cost, count(cost_usd) = count(*) AS is_all_priced
    FROM _priced_calls
    GROUP BY run_id
), figures AS (
    SELECT
        * REPLACE (
            -- A lost record may have been a call, so what is left is only a lower bound. So are the tokens beside an unread or cut call.
            if(lost > 0, NULL, chars_surfaced) AS chars_surfaced,
            if(lost > 0 OR has_unread OR has_cut, NULL, input_tokens) AS input_tokens,
            if(lost > 0 OR has_unread OR has_cut, NULL, cached_tokens) AS cached_tokens,
            if(lost > 0 OR has_unread OR has_cut, NULL, cache_write_tokens) AS cache_write_tokens,
            if(lost > 0 OR has_unread OR has_cut, NULL, output_tokens) AS output_tokens
        ),
        if(has_ended AND missing IS NULL, coalesce(attributes['spanbench.run.status'], 'ok'), 'incomplete') AS status,
        coalesce(attributes['spanbench.run.origin'], 'live') AS origin,
        attributes['spanbench.run.internal'] AS internal,
        coalesce(amount(attributes['spanbench.stated.time_to_first_good_answer_ms']), good_answer_ms) AS answer_ms,
        coalesce(amount(attributes['spanbench.stated.time_to_full_proof_ms']), full_proof_ms) AS proof_ms,
        attributes['spanbench.run.driver'] AS driver,
        whole_count(attributes['spanbench.run.server_memory_before_bytes']) / 1e6 AS before_mb,
        CASE WHEN tool_calls IS NOT NULL THEN evidence_found / nullif(expected, 0) END AS evidence_share,
        CASE
            WHEN driver = 'plan' THEN least(evidence_share, met_share)  -- A plan gives no answer.
            WHEN attributes['spanbench.run.answer_found'] IS NOT NULL THEN
                len(text_list(attributes['spanbench.run.answer_found'])) / len(text_list(attributes['spanbench.expect.answer']))
        END AS answer_share,
        coalesce(
            marked_quality,
            attributes['spanbench.answer_quality'],
            CASE WHEN answer_share >= 1 THEN 'high' WHEN answer_share >= 0.5 THEN 'medium' WHEN answer_share >= 0 THEN 'low' END
        ) AS quality
    FROM _run_headers
    JOIN _run_times USING (run_id)
    JOIN _run_counts USING (run_id)
    LEFT JOIN marked USING (run_id)
    LEFT JOIN noted USING (run_id)
    LEFT JOIN _run_gaps USING (run_id)
    LEFT JOIN costs USING (run_id)
    LEFT JOIN _run_offers USING (run_id)
)
SELECT
    *,
    present([
        note('failed', status = 'failed'),
        note('incomplete', status NOT IN ('ok', 'failed')),
        note('typed_times', origin = 'declared'),
        note('scripted', driver = 'script'),
        note('unknown_times', origin <> 'declared' AND answer_ms + proof_ms IS NULL),
        note('unknown_sizes', chars_surfaced IS NULL),
        note('unread', has_unread),
        note('partial_usage', unmetered > 0 AND (has_cut OR known_input IS NOT NULL) AND attributes['spanbench.stated.input_tokens'] IS NULL),
        note('unknown_quality', quality IS NULL),
        note('low_quality', quality NOT IN ('high', 'very_high'), detail := quality),
        note('internal', internal IS NOT NULL, detail := internal)
    ]) AS reasons,
    present([
        note('no_end', NOT has_ended),
        note('missing', missing > 0, part := missing, whole := logged),
        note('no_calls', tool_calls IS NULL),
        note('unsized', unsized > 0, part := unsized, whole := tool_calls),
        note('unlisted', unlisted > 0, part := unlisted, whole := tool_calls),
        note('merged', merged > 0),
        note('unmatched', has_unmatched),
        note('no_usage', llm_calls > 0 AND input_tokens IS NULL AND unmetered > 0 AND attributes['spanbench.stated.input_tokens'] IS NULL),
        note('evidence', evidence_found < expected AND proof_ms IS NULL, part := evidence_found, whole := expected),
        note('early', has_early_time),
        note('late_mark', has_late_mark)
    ] || list_transform(coalesce(noted_caveats, []), lambda text: logged_note(text))) AS doubts
FROM figures;
