-- One row per reply of a model, however many layers saw it. Among spans that overlap in time, those of the
-- observer that saw the most calls count, so a parent that repeats its children's usage never does.
-- Reads: _spans, _run_headers, _setup_blocks
CREATE VIEW llm_calls AS
WITH sightings AS (
    SELECT
        run_id, span_id, start_ns, end_ns, is_error,
        coalesce(attribute(keys, texts, 'spanbench.route'), 'framework') AS route,
        concat(route, ' ', attribute(keys, texts, 'spanbench.observer')) AS observer,
        coalesce(attribute(keys, texts, 'spanbench.timing'), 'both') AS timing,
        try_cast(attribute(keys, texts, 'spanbench.position') AS BIGINT) AS position,
        model_name AS model,
        attribute(keys, texts, 'gen_ai.response.id') AS response_id,
        whole_count(attribute(keys, texts, 'gen_ai.usage.input_tokens')) AS input_tokens,
        whole_count(attribute(keys, texts, 'gen_ai.usage.cache_read.input_tokens')) AS cached_tokens,
        whole_count(attribute(keys, texts, 'gen_ai.usage.output_tokens')) AS output_tokens,
        whole_count(attribute(keys, texts, 'gen_ai.usage.cache_creation.input_tokens')) AS cache_write_tokens,
        whole_count(attribute(keys, texts, 'spanbench.llm.hour_write_tokens')) AS hour_write_tokens,
        model_tier AS tier,
        model_provider AS provider,
        model_region AS region,
        try(from_json(attribute(keys, texts, 'spanbench.llm.units'), '"MAP(VARCHAR, UINTEGER)"')) AS units,
        list_contains(keys, 'spanbench.llm.is_cut') AS is_cut,
        coalesce(attribute(keys, texts, 'spanbench.thread'), 'main') AS thread,
        whole_count(attribute(keys, texts, 'spanbench.llm.prompt_chars')) AS prompt_chars,
        try(from_json(attribute(keys, texts, 'spanbench.llm.prompt_parts'), '"MAP(VARCHAR, UINTEGER)"')) AS prompt_parts,
        whole_count(attribute(keys, texts, 'spanbench.llm.system_chars')) AS system_chars,
        attribute(keys, texts, 'spanbench.llm.differs_in') AS differs_in,
        whole_count(attribute(keys, texts, 'spanbench.llm.differs_at')) AS differs_at,
        try(from_json(attribute(keys, texts, 'spanbench.llm.asked_tools'), '["VARCHAR"]')) AS asked_tools,
        attribute(keys, texts, 'vcs.ref.head.name') AS branch,
        whole_count(attribute(keys, texts, 'spanbench.llm.reply_chars')) AS reply_chars,
        whole_count(attribute(keys, texts, 'spanbench.llm.summary_chars')) AS summary_chars,
        coalesce(whole_count(attribute(keys, texts, 'spanbench.llm.call_count')), 1) AS call_count
    FROM _spans
    WHERE kind = 'llm' AND run_id IS NOT NULL AND call_count > 0
        AND (is_cut OR NOT (is_error AND input_tokens IS NULL AND output_tokens IS NULL))
), layered_runs AS (
    SELECT run_id FROM sightings GROUP BY run_id HAVING min(observer) <> max(observer)
), gaps AS (
    SELECT *, start_ns > max(end_ns) OVER (by_time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS is_gap
    FROM sightings SEMI JOIN layered_runs USING (run_id)
    WINDOW by_time AS (PARTITION BY run_id ORDER BY start_ns, span_id)
), clustered AS (
    SELECT *, count(*) FILTER (is_gap) OVER (PARTITION BY run_id ORDER BY start_ns, span_id) AS cluster FROM gaps
), observers AS (
    SELECT
        run_id, cluster, observer,
        list(response_id) AS response_ids,
        count(*) = count(response_id) AS has_all_ids,
        -- Some SDKs leave the cache out of their input, so the larger figure is the whole one.
        (-count(*), -count(input_tokens), any_value(route) <> 'wire', -sum(input_tokens), -count(cached_tokens), observer) AS rank
    FROM clustered
    GROUP BY run_id, cluster, observer
), best AS (
    SELECT run_id, cluster, observer AS best_observer, response_ids, has_all_ids
    FROM observers
    QUALIFY row_number() OVER (PARTITION BY run_id, cluster ORDER BY rank) = 1
), merged AS (
    SELECT clustered.* EXCLUDE (is_gap, cluster) FROM clustered JOIN best USING (run_id, cluster)
    -- Another observer's reply with an id of its own is another call, made at the same time.
    WHERE observer = best_observer OR (has_all_ids AND NOT list_contains(response_ids, response_id))
    QUALIFY observer = best_observer
        OR row_number() OVER (PARTITION BY run_id, cluster, response_id ORDER BY input_tokens DESC, span_id) = 1
), calls AS (
    FROM sightings ANTI JOIN layered_runs USING (run_id)
    UNION ALL
    FROM merged
)
SELECT
    run_id,                                          -- The run.
    row_number() OVER (
        PARTITION BY run_id ORDER BY calls.start_ns, position, span_id
    ) AS seq,                                        -- Its place among the run's model calls, from 1.
    CASE WHEN timing IN ('both', 'start') THEN make_timestamp(calls.start_ns // 1000)
    END AS timestamp,                                -- When it began; null where the source has no times.
    model,                                           -- As the source names it.
    CASE WHEN timing IN ('both', 'elapsed') THEN (calls.end_ns - calls.start_ns) / 1e6
    END AS elapsed_ms,                               -- How long it took.
    input_tokens,                                    -- As reported, cache reads and writes included.
    cached_tokens,                                   -- The part of the input that was read from the cache.
    output_tokens,                                   -- As reported, reasoning included.
    NOT (coalesce(is_warm, false) AND is_within(blocks, calls.start_ns, calls.end_ns)
    ) AS is_counted,                                 -- False during setup in a warm mode.
    route,                                           -- How it was seen.
    span_id,                                         -- The span that its figures come from.
    cache_write_tokens,                              -- The part of the input that was written to the cache.
    hour_write_tokens,                               -- The part of those writes that lasts an hour; null if none.
    tier,                                            -- A speed or service tier with prices of its own, such as fast.
    thread,                                          -- main, or the conversation of a subagent or of a request on the side.
    prompt_chars,                                    -- New text in its input, from the user or the agent's program; null if none was seen.
    reply_chars,                                     -- Its text and its tool calls' arguments.
    summary_chars,                                   -- Set if the context was compacted just before it: the summary's size, or 0.
    call_count,                                      -- 1, unless its source gives only a total for so many replies.
    position,                                        -- Its place among its transcript's records.
    calls.start_ns,                                  -- As in spans.
    provider,                                        -- Who served it: a name, or the address that it went to.
    region,                                          -- Where it had to run, if that has prices of its own, such as us.
    units,                                           -- Counts with prices of their own, such as output_image tokens or web_searches; null if its source tells none apart.
    is_cut,                                          -- Whether it ended before its final usage, so that its counts are lower bounds.
    branch,                                          -- The git branch that was checked out, where its transcript says.
    prompt_parts,                                    -- The characters of those parts of prompt_chars that can be switched off, such as skills.
    asked_tools,                                     -- The tools that it called, where the wire saw it.
    system_chars,                                    -- The size of its system prompt, where the wire saw it.
    differs_in,                                      -- The part in which its request first differs from the one before: tools, system or messages.
    differs_at                                       -- At which character of that part, or at which block of the messages.
FROM calls
LEFT JOIN _run_headers USING (run_id)
LEFT JOIN _setup_blocks USING (run_id);
