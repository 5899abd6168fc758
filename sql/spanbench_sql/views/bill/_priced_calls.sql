-- The rows of billed_calls, and those of scripted runs.
-- Reads: llm_calls, _run_headers, _run_gaps, prices
CREATE VIEW _priced_calls AS
WITH whole_runs AS (
    SELECT
        run_id, 1 AS seq, if(start_is_known, make_timestamp(start_ns // 1000), NULL) AS timestamp,
        'main' AS thread, true AS is_total, false AS is_cut, attributes
    FROM _run_headers
), stated AS (
    SELECT
        * EXCLUDE (attributes),
        coalesce(whole_count(attributes['spanbench.stated.llm_calls']), 1) AS call_count,
        whole_count(attributes['spanbench.stated.input_tokens']) AS input_tokens,
        whole_count(attributes['spanbench.stated.cached_tokens']) AS cached_tokens,
        whole_count(attributes['spanbench.stated.output_tokens']) AS output_tokens
    FROM whole_runs
    WHERE input_tokens IS NOT NULL
), calls AS (
    SELECT *, call_count > 1 OR starts_with(thread, 'total ') AS is_total
    FROM llm_calls ANTI JOIN stated USING (run_id)
    WHERE is_counted
    UNION ALL BY NAME
    FROM stated
    LEFT JOIN (SELECT run_id, min(model) AS model FROM llm_calls GROUP BY run_id HAVING min(model) = max(model)) USING (run_id)
    UNION ALL BY NAME
    SELECT * EXCLUDE (attributes), 0 AS call_count
    FROM whole_runs SEMI JOIN (FROM _run_gaps WHERE has_unread OR lost > 0) USING (run_id)
    ANTI JOIN stated USING (run_id) ANTI JOIN (FROM llm_calls WHERE is_counted) USING (run_id)
    WHERE attributes['spanbench.run.driver'] IS DISTINCT FROM 'plan'
), rated AS (
    SELECT run_id, seq, max(rank) AS rank
    FROM calls JOIN prices ON calls.model = prices.model AND calls.tier IS NOT DISTINCT FROM prices.tier
        AND calls.provider IS NOT DISTINCT FROM prices.provider AND calls.region IS NOT DISTINCT FROM prices.region
    -- A call with no time has the newest price.
    WHERE coalesce(timestamp >= since, true)
        AND coalesce(hour(timestamp) * 60 + minute(timestamp), 720) BETWEEN from_minute AND to_minute - 1
        AND coalesce(input_tokens, 0) / greatest(call_count, 1) > above_tokens
    GROUP BY run_id, seq
), split AS (
    SELECT
        calls.*, rate_key(prices) AS rate_key, prices.input, prices.output, prices.cache_read, prices.cache_write, prices.cache_write_1h,
        least(coalesce(cached_tokens, 0), input_tokens) AS read_part,
        least(coalesce(cache_write_tokens, 0), input_tokens - read_part) AS written_part,
        least(coalesce(hour_write_tokens, 0), written_part) AS hour_part,
        list_transform(map_entries(units), lambda unit: {
            'is_input': regexp_matches(unit.key, '^(input|cached)_'), 'usd': unit.value * surcharges[unit.key]
        }) AS extras,
        coalesce(list_sum([extra.usd FOR extra IN extras IF extra.is_input]), 0) AS input_extra,
        -- A model that draws or speaks bills that at many times its text, so the share must be known.
        CASE WHEN units IS NOT NULL OR len([key FOR key IN map_keys(surcharges) IF starts_with(key, 'output_')]) = 0 THEN
            coalesce(list_sum([extra.usd FOR extra IN extras IF NOT extra.is_input]), 0) + coalesce(call_count * surcharges['calls'], 0)
        END AS output_extra
    FROM calls LEFT JOIN rated USING (run_id, seq) LEFT JOIN prices USING (rank)
)
SELECT
    run_id, seq, timestamp, model, tier, thread, call_count, is_total,
    input_tokens, cached_tokens, cache_write_tokens, hour_write_tokens, output_tokens, cache_read AS cache_read_rate,
    ((input_tokens - read_part - written_part) * input + read_part * cache_read
        + (written_part - hour_part) * cache_write + hour_part * cache_write_1h + input_extra
    ) / 1e6 AS input_usd,
    (output_tokens * output + output_extra) / 1e6 AS output_usd,
    if(is_cut, NULL, input_usd + output_usd) AS cost_usd,
    coalesce(input_usd + output_usd, input_usd, output_usd) AS known_usd,
    is_cut, branch, rate_key, read_part, written_part, hour_part,
    (input_extra + if(output_usd IS NULL, 0, output_extra)) / 1e6 AS fees_usd,
    run_id IN (SELECT run_id FROM _run_headers WHERE attributes['spanbench.run.driver'] = 'script') AS is_scripted
FROM split;
