-- One row per check that could be made and metric that it knows, judged by the thresholds that were then in force.
-- Reads: _checks
CREATE VIEW metric_verdicts AS
WITH sides AS (
    SELECT
        *,
        greatest(base.total_p95_ms * t.tail_ratio, base.total_p95_ms + t.noise_floor_ms) AS slow_ms,
        len([ms FOR ms IN now.totals IF ms > slow_ms]) AS slow,
        len([ms FOR ms IN base.slowest_ms IF ms > slow_ms]) AS base_slow,
        if(stands_alone, NULL, base.error_pct) AS base_error_pct
    FROM (SELECT *, now.thresholds AS t FROM _checks WHERE obstacle IS NULL)
),
metrics AS (
    SELECT
        unnest(range(1, 11)) AS position,
        unnest([
            'ttfb', 'total', 'size', 'bundle', 'tail', 'errors', 'throughput', 'db_queries', 'outgoing_calls', 'assets'
        ]) AS metric,
        -- Decimals, because in binary 0.7 * 1.5 is less than 1.05, and "over" is strict.
        unnest(try_cast([
            base.ttfb_ms, base.total_ms, base.size_bytes, base.bundle_bytes, base.total_p95_ms, base_error_pct,
            if(base.concurrency = now.concurrency, base.throughput_rps, NULL), base.db_queries, base.outgoing_calls, base.assets_bytes
        ] AS DECIMAL(22, 6)[])) AS was,
        unnest(try_cast([
            now.ttfb_ms, now.total_ms, now.size_bytes, now.bundle_bytes, now.total_p95_ms, now.error_pct,
            now.throughput_rps, now.db_queries, now.outgoing_calls, now.assets_bytes
        ] AS DECIMAL(22, 6)[])) AS became,
        unnest(try_cast([
            t.ttfb_ratio, t.total_ratio, t.size_ratio, t.bundle_ratio, t.tail_ratio, 2,
            t.throughput_ratio, t.count_ratio, t.count_ratio, t.assets_ratio
        ] AS DECIMAL(13, 6)[])) AS ratio,
        unnest(try_cast([
            t.noise_floor_ms, t.noise_floor_ms, 0, 0, t.noise_floor_ms, 0, 0, t.count_floor, t.count_floor, 0
        ] AS DECIMAL(22, 6)[])) AS margin,
        *
    FROM sides
),
rules AS (
    SELECT
        check_id,
        position,
        metric,
        was,
        became,
        ratio,
        margin,
        map{'ttfb': t.ttfb_ms, 'total': t.total_ms, 'assets': t.assets_bytes}[metric] AS ceiling,
        -- A cache makes counts vary, so the requests that are over the limit must be beyond chance too, unless all are.
        if(metric = 'db_queries', now.query_counts, now.call_counts) AS counts,
        coalesce(if(metric = 'db_queries', base.query_counts, base.call_counts), [was::BIGINT FOR n IN counts]) AS base_counts,
        len([n FOR n IN counts IF n > greatest(was * ratio, was + margin)]) AS many,
        len([n FOR n IN base_counts IF n > greatest(was * ratio, was + margin)]) AS base_many,
        if(many = len(counts) AND base_many = 0, 0, by_chance(many, len(counts), base_many, len(base_counts))) AS count_chance,
        CASE metric
            WHEN 'tail' THEN by_chance(slow, now.sample_count, base_slow, base.sample_count)
            WHEN 'errors' THEN by_chance(now.error_count, now.reply_count, base.error_count, base.reply_count)
            WHEN 'db_queries' THEN count_chance
            WHEN 'outgoing_calls' THEN count_chance
        END AS p_value,
        CASE metric WHEN 'tail' THEN slow WHEN 'errors' THEN now.error_count END AS hits,
        -- The upper end of the median's interval, but never just one or two replies.
        CASE metric
            WHEN 'ttfb' THEN now.ttfbs[-greatest(now.interval_rank, 3)] WHEN 'total' THEN now.totals[-greatest(now.interval_rank, 3)]
        END AS high,
        CASE metric WHEN 'ttfb' THEN base.ttfb_high_ms WHEN 'total' THEN base.total_high_ms END AS base_high,
        now.total_ms / nullif(base.total_ms, 0) AS median_growth,
        now.total_ms > greatest(base.total_ms * t.total_ratio, base.total_ms + t.noise_floor_ms) AS median_is_slower,
        -- A page has few samples, so there the size of a far slower tail counts as evidence too.
        now.chance * if(metric = 'tail' AND now.service IS NULL AND became > 2 * slow_ms, 10, 1) AS chance,
        list_contains(now.over_ceiling, metric) AS is_over_ceiling,
        now.error_type = 'timeout' AS timed_out,
        always_fails,
        has_all_rules,
        other_reply,
        -- One that the baseline has too was for an earlier change.
        [a FOR a IN now.acceptances IF a.metric = metric AND NOT list_contains(coalesce(base.acceptances, []), a)] AS acceptances
    FROM metrics
    WHERE (became IS NOT NULL OR position <= 3) AND (has_all_rules OR position <= 4)
),
changes AS (
    SELECT
        *,
        CASE
            WHEN metric = 'throughput' THEN NULL
            WHEN was > 0 OR (was = 0 AND metric IN ('errors', 'db_queries', 'outgoing_calls')) THEN greatest(was * ratio, was + margin)
        END AS allowed,
        if(metric = 'throughput', was > became * ratio, became > allowed) AS is_past,
        coalesce(CASE metric
            -- A tail that only moved along with a slower median is no finding of its own.
            WHEN 'tail' THEN is_past AND p_value < chance
                AND NOT (median_is_slower AND became <= was * ratio * median_growth)
            WHEN 'errors' THEN is_past AND (p_value < chance OR always_fails)
            WHEN 'total' THEN is_past OR timed_out
            ELSE is_past AND coalesce(p_value < chance, true)
        END, false) AS is_worse,
        CASE
            WHEN other_reply IS NOT NULL OR metric IN ('tail', 'errors') THEN false
            WHEN metric = 'throughput' THEN became > was * ratio
            -- No spans at all may be an instrumentor that was removed.
            ELSE was > became + margin AND was > became * ratio 
                AND (metric NOT IN ('db_queries', 'outgoing_calls') OR (became > 0 AND list_max(counts) < list_min(base_counts)))
        END AS is_better,
        CASE
            WHEN metric = 'errors' THEN became > 50 OR (became > 10 AND coalesce(is_past, true))
            ELSE has_all_rules AND high > 2 * least(allowed::DOUBLE, ceiling) AND high > ratio * coalesce(base_high, 0)
        END AS is_unsettled,
        list_filter(acceptances, lambda a: if(
            metric = 'throughput', became >= coalesce(a.figure, was / a.ratio), became <= coalesce(a.figure, was * a.ratio)
        ))[1].reason AS accepted
    FROM rules
)
SELECT
    check_id,  -- The check.
    metric,  -- ttfb, total, size, bundle, tail, errors, throughput, db_queries, outgoing_calls or assets.
    position,  -- Its place in that list.
    CASE
        WHEN is_over_ceiling OR (is_worse AND accepted IS NULL) THEN 'REGRESSION'
        WHEN is_worse THEN 'PASS'
        WHEN is_unsettled THEN 'ERROR'
        WHEN is_better THEN 'IMPROVEMENT'
        ELSE 'PASS'
    END AS verdict,  -- ERROR where the replies vary too widely, or fail too often, to tell.
    was::DOUBLE AS baseline,  -- In the metric's unit; errors are a percentage.
    became::DOUBLE AS "current",  -- Likewise.
    round(CAST(became - was AS DOUBLE) * 100 / nullif(CAST(was AS DOUBLE), 0), 1) + 0 AS delta_pct,  -- Null from a baseline of 0.
    CASE metric
        WHEN 'throughput' THEN was::DOUBLE / ratio WHEN 'errors' THEN NULL ELSE least(allowed::DOUBLE, ceiling)
    END AS "limit",  -- The value over which it regresses, or for throughput under which.
    hits,  -- For tail, the replies slower than that limit. For errors, those that failed.
    coalesce(is_past AND p_value >= chance AND NOT is_worse, false) AS is_within_chance,  -- Past its limit, but by too few replies to be sure.
    CASE WHEN is_worse AND NOT is_over_ceiling THEN accepted END AS accepted  -- The reason, where the settings accept a regression.
FROM changes;
