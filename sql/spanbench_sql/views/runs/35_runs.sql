-- One row per run: the run record. A mode named warm or *_warm leaves setup out of every time and count.
CREATE VIEW runs AS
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
    WHERE attribute(keys, texts, 'spanbench.caveats') IS NOT NULL
    GROUP BY run_id
), schema_pages AS (
    SELECT run_id, max(whole_count(attribute(keys, texts, 'spanbench.schemas.chars'))) AS chars
    FROM _spans
    WHERE kind = 'tool_schemas'
    GROUP BY run_id, attribute(keys, texts, 'spanbench.schemas.source')
), schemas AS (
    SELECT run_id, total(chars) AS schema_chars FROM schema_pages GROUP BY run_id
), figures AS (
    SELECT
        *,
        if(has_ended, coalesce(attributes['spanbench.run.status'], 'ok'), 'incomplete') AS status,
        coalesce(attributes['spanbench.run.origin'], 'live') AS origin,
        attributes['spanbench.run.internal'] AS internal,
        coalesce(amount(attributes['spanbench.stated.time_to_first_good_answer_ms']), good_answer_ms) AS answer_ms,
        coalesce(amount(attributes['spanbench.stated.time_to_full_proof_ms']), full_proof_ms) AS proof_ms,
        CASE WHEN attributes['spanbench.run.answer_found'] IS NOT NULL THEN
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
    LEFT JOIN schemas USING (run_id)
), judged AS (
    SELECT
        *,
        list_filter([
            CASE status WHEN 'ok' THEN NULL WHEN 'failed' THEN 'the run failed' ELSE 'the run is incomplete' END,
            CASE
                WHEN origin = 'declared' THEN 'times were typed in, not measured'
                WHEN answer_ms IS NULL OR proof_ms IS NULL THEN 'the time to a good answer or to full proof is unknown'
            END,
            CASE WHEN chars_surfaced IS NULL THEN 'result sizes are unknown' END,
            CASE WHEN quality IS NULL OR quality NOT IN ('high', 'very_high')
                THEN 'answer quality is ' || coalesce(quality, 'unknown')
            END,
            'marked internal: ' || internal
        ], lambda reason: reason IS NOT NULL) AS reasons,
        list_filter([
            CASE WHEN NOT has_ended THEN 'no end was logged: the run is still going, or was killed' END,
            CASE WHEN tool_calls IS NULL THEN 'no tool calls were captured' END,
            CASE WHEN unsized > 0 THEN format('result size unknown for {} of {} calls', unsized, tool_calls) END,
            CASE WHEN unlisted > 0 THEN format('files unknown for {} of {} calls', unlisted, tool_calls) END,
            CASE WHEN merged > 0 THEN 'calls that several layers saw were merged' END,
            CASE WHEN has_unmatched THEN 'layers saw calls that do not match in name and time, so a call may count twice' END,
            CASE WHEN llm_calls > 0 AND input_tokens IS NULL AND attributes['spanbench.stated.input_tokens'] IS NULL
                THEN 'a model call reported no usage'
            END,
            CASE WHEN evidence_found < expected AND proof_ms IS NULL
                THEN format('surfaced {} of {} pieces of expected evidence', evidence_found, expected)
            END,
            CASE WHEN has_early_time THEN 'a call or mark is dated before the run began, so it gives no time' END,
            CASE WHEN has_late_mark THEN 'a mark was set after the run ended, so it gives no time' END
        ], lambda caveat: caveat IS NOT NULL) AS found_caveats
    FROM figures
)
SELECT
    run_id,                                                          -- Sixteen hex digits.
    coalesce(attributes['spanbench.scenario.id'], 'unknown') AS scenario_id,  -- The scenario.
    attributes['spanbench.scenario.name'] AS scenario_name,          -- Its title.
    text_list(attributes['spanbench.scenario.tags']) AS tags,        -- Its tags.
    mode,                                                            -- Such as manual, m1nd_cold or m1nd_warm.
    attributes['spanbench.run.revision'] AS revision,                -- The label, else the git commit.
    attributes['vcs.ref.head.revision'] AS commit,                   -- The git commit it was made at.
    if(start_is_known, make_timestamp(start_ns // 1000), NULL) AS started_at,  -- When it began.
    status,                                                          -- ok, failed or incomplete.
    origin,                                                          -- live, imported or declared (typed-in times).
    coalesce(amount(attributes['spanbench.stated.wall_ms']), wall_ms) AS wall_ms,     -- From start to end.
    coalesce(amount(attributes['spanbench.stated.setup_ms']), setup_ms) AS setup_ms,  -- Time in setup, in any mode; null if none was seen.
    answer_ms AS time_to_first_good_answer_ms,                       -- To its mark, else to the end of the first call that surfaced expected evidence.
    proof_ms AS time_to_full_proof_ms,                               -- To its mark, else to the end of the call that completed the evidence.
    quality AS answer_quality,                                       -- low, medium, high or very_high: as marked, else from expect.answer.
    coalesce(marked_plan_change OR attributes['spanbench.plan_changed'] = 'true', false
    ) AS plan_changed,                                               -- Whether that was marked or given.
    tool_calls,                                                      -- Each real call once.
    tool_errors,                                                     -- Those that failed.
    coalesce(whole_count(attributes['spanbench.stated.llm_calls']), llm_calls) AS llm_calls,  -- Replies of a model.
    files_opened,                                                    -- Distinct files read successfully.
    repeat_reads,                                                    -- Successful reads, minus that number.
    files_surfaced,                                                  -- Distinct files read or named in a result.
    repeat_surfaces,                                                 -- All such entries, minus that number.
    search_iterations,                                               -- Calls of kind search.
    chars_surfaced,                                                  -- Code points that tools handed the model, errors included.
    (chars_surfaced + 3) // 4 AS token_proxy,                        -- A quarter of that, rounded up.
    coalesce(whole_count(attributes['spanbench.stated.input_tokens']), input_tokens
    ) AS input_tokens,                                               -- As reported, cache reads and writes included.
    coalesce(whole_count(attributes['spanbench.stated.cached_tokens']), cached_tokens
    ) AS cached_tokens,                                              -- Cache reads.
    coalesce(whole_count(attributes['spanbench.stated.output_tokens']), output_tokens
    ) AS output_tokens,                                              -- As reported, reasoning included.
    coalesce(whole_count(attributes['spanbench.stated.tool_schema_chars']), schema_chars
    ) AS tool_schema_chars,                                          -- Size of the MCP tool lists; no part of chars_surfaced.
    if(len(reasons) = 0, 'public-claim-worthy', 'internal-only') AS claim,  -- public-claim-worthy or internal-only.
    reasons AS claim_reasons,                                        -- Why it is internal.
    attributes['spanbench.stated.claim'] AS declared_claim,          -- What the source itself claimed.
    internal,                                                        -- The user's reason to keep it internal.
    nullif(concat_ws(chr(10), attributes['spanbench.notes'], marked_notes), '') AS notes,  -- As given or marked.
    list_sort(list_distinct(list_concat(found_caveats, noted_caveats))
    ) AS caveats                                                     -- What was missing, redacted, cut short or merged.
FROM judged;
