-- One row per model call with a known input: how its context changed since its thread's last, and how that is shared.
-- An epoch is a stretch in which the context is kept. Where it shrinks a little unannounced, all in it shrinks alike.
-- Reads: _steps, billed_calls
CREATE VIEW _turns AS
WITH gathered AS (
    SELECT
        run_id, thread, turn,
        max(seq) FILTER (is_measured) AS seq,
        count(summary_chars) > 0 AS is_compacted,
        max(summary_chars) AS summary_chars,
        first(prompt_parts) FILTER (is_measured) AS prompt_parts,
        max(system_chars) AS system_chars,
        coalesce(sum(prompt_chars), 0)::BIGINT AS prompt_chars,
        coalesce(sum(payload_chars), 0)::BIGINT AS result_chars,
        count(payload_chars) + (count(prompt_chars) > 0)::INTEGER AS text_count,
        max(differs_in) AS differs_in,
        bool_or(tool_name IN ('ToolSearch', 'tool_search')) AS has_tool_search,
        max(reply_chars) FILTER (is_measured) AS reply_chars,
        -- A reply with no usage arrives with the next call's input.
        coalesce(sum(greatest(output_tokens, reply_chars // 4)) FILTER (is_call AND NOT is_measured), 0)::BIGINT AS skipped_output
    FROM _steps
    GROUP BY run_id, thread, turn
), compared AS (
    SELECT
        *,
        lag(input_tokens) OVER thread_order AS last_input,
        first_value(input_tokens) OVER thread_order AS first_input,
        lag(model) OVER thread_order AS last_model,
        epoch(timestamp - lag(timestamp) OVER thread_order) AS idle_s,
        -- The cache lasts as long as its last write said.
        last_value(if(cache_write_tokens > 0, 2 * coalesce(hour_write_tokens, 0) > cache_write_tokens, NULL) IGNORE NULLS) OVER (
            thread_order ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS has_hour_cache,
        bool_or(cached_tokens + coalesce(cache_write_tokens, 0) > 0) OVER thread_order AS has_cache,
        -- What the last reply is if only its text was kept, and if its reasoning was too.
        skipped_output + coalesce(lag(coalesce(reply_chars // 4, output_tokens)) OVER thread_order, 0) AS least_output,
        greatest(least_output, skipped_output + lag(output_tokens) OVER thread_order) AS reported_output,
        last_input IS NULL OR is_compacted OR input_tokens < 0.7 * last_input OR input_tokens = 0 AS is_fresh
    FROM gathered JOIN billed_calls USING (run_id, thread, seq)
    WINDOW thread_order AS (PARTITION BY run_id, thread ORDER BY turn)
), shared AS (
    SELECT
        *,
        if(is_fresh, input_tokens, greatest(0, input_tokens - last_input)) AS new_tokens,
        input_tokens - new_tokens AS old_tokens,
        prompt_chars + result_chars AS chars,
        -- Text has from 1.5 to 6 characters a token, and a message has some tokens around it.
        if(is_fresh, 0, CASE
            WHEN new_tokens >= reported_output + chars / 6 THEN reported_output
            ELSE least(reported_output, greatest(new_tokens - chars // 4, new_tokens * least_output // greatest(1, least_output + chars // 4)))
        END)::BIGINT AS output_part,
        if(is_fresh, 0, least(new_tokens - output_part, floor(chars / 1.5) + 60 * text_count))::BIGINT AS text_part,
        if(is_fresh, least(input_tokens, first_input), 0) AS start_part,
        least(coalesce(cached_tokens, 0), input_tokens) AS read_tokens,
        input_tokens - read_tokens AS uncached_tokens,
        cache_read_rate / 1e6 AS read_price,
        coalesce((input_usd - read_tokens * read_price) / nullif(uncached_tokens, 0), read_price) AS uncached_price,
        -- The cache holds a context's start, so what is new pays for the uncached part first.
        least(new_tokens, uncached_tokens) AS new_uncached,
        CASE WHEN cached_tokens IS NOT NULL AND coalesce(uncached_price > 1.01 * read_price, has_cache)
            AND uncached_tokens - new_uncached > greatest(2000, 0.2 * old_tokens)
            THEN uncached_tokens - new_uncached ELSE 0
        END AS missed_tokens,
        new_uncached * uncached_price + (new_tokens - new_uncached) * read_price AS new_usd,
        count(*) FILTER (is_fresh) OVER (PARTITION BY run_id, thread ORDER BY turn) AS epoch
    FROM compared
)
SELECT
    run_id, thread, turn, seq, epoch, timestamp, branch, model, input_tokens, is_fresh, is_compacted, prompt_chars, chars, text_count,
    new_tokens, old_tokens, start_part, output_part, text_part, missed_tokens, idle_s, new_usd,
    model IS NOT DISTINCT FROM last_model AS is_same_model, summary_chars,
    if(turn = 1, prompt_parts, NULL) AS start_parts,
    if(turn = 1, system_chars, NULL) AS system_chars,
    input_usd - new_usd AS old_usd,
    missed_tokens * uncached_price AS missed_usd,
    missed_tokens * (uncached_price - read_price) AS extra_usd,
    CASE
        WHEN NOT has_cache THEN 'unused'
        -- After such a pause the cache is gone, whatever else has changed.
        WHEN idle_s > if(has_hour_cache, 3600, 300) THEN 'expired'
        WHEN model <> last_model THEN 'model_changed'
        WHEN differs_in IS NOT NULL THEN differs_in || '_changed'
        WHEN has_tool_search THEN 'tool_search'
        ELSE 'broke'
    END AS miss_cause,
    -- How much of a token that was there at the epoch's start is left.
    exp(sum(if(is_fresh OR input_tokens >= last_input, 0, ln(greatest(input_tokens, 1) / greatest(last_input, 1)))) OVER (
        PARTITION BY run_id, thread, epoch ORDER BY turn
    )) AS scale
FROM shared;
