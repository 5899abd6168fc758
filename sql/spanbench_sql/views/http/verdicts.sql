-- One row per check, judged by the thresholds that were in force when it was made.
-- Reads: spans, measurements
CREATE VIEW verdicts AS
WITH measured AS MATERIALIZED (
    SELECT * FROM measurements
),
pairs AS (
    SELECT
        spans.span_id AS check_id,
        spans.attributes['spanbench.http.baseline_file'] AS baseline_file,
        spans.attributes['spanbench.http.baseline'] AS baseline_id,
        now,
        base,
        if(base.purpose = 'against', 'the other URL', 'the baseline') AS other,
        CASE
            WHEN baseline_id IS NULL AND now.method <> 'GET'
                THEN format('there is no baseline for a {}. Run spanbench baseline with the same options', now.method)
            WHEN baseline_id IS NULL THEN 'there is no baseline. Run: spanbench baseline URL'
            WHEN base.measurement_id IS NULL THEN 'the log has lost the baseline'
            WHEN base.error_type IS NOT NULL THEN other || ' failed: ' || coalesce(base.problem, base.error_type)
            WHEN now.error_type <> 'timeout' THEN coalesce(now.problem, now.error_type)
            WHEN now.error_type = 'timeout' THEN NULL
            -- curl prints a time to first byte of 0 when nothing answered.
            WHEN base.ttfb_ms = 0 THEN 'the baseline was taken when nothing answered. Take a new one'
            WHEN now.status <> base.status THEN format('status {}, where {} has {}', now.status, other, base.status)
            -- The curl script kept no status, and a redirect to a login page must not pass for a smaller page.
            WHEN base.status IS NULL AND now.status >= 300 AND base.size_bytes > now.size_bytes * now.thresholds.size_ratio
                THEN format('status {}, where the baseline is too large to have been a redirect', now.status)
            WHEN now.method <> base.method
                THEN format('this is a {} and the baseline a {}. Keep them apart with --name', now.method, base.method)
            WHEN now.compressed <> base.compressed THEN 'only one of this check and its baseline used --compressed'
            WHEN now.bundle_bytes IS NOT NULL AND base.bundle_bytes IS NULL
                THEN 'the baseline has no bundle. Take one with --bundle'
            WHEN now.ttfb_ms + now.total_ms + now.size_bytes + base.ttfb_ms + base.total_ms + base.size_bytes IS NULL
                THEN 'the log lacks a figure'
        END AS obstacle
    FROM spans
    JOIN measured AS now ON now.measurement_id = spans.attributes['spanbench.http.measurement']
    LEFT JOIN measured AS base ON base.measurement_id = spans.attributes['spanbench.http.baseline']
    WHERE spans.kind = 'http_check'
),
metrics AS (
    SELECT
        check_id,
        unnest([1, 2, 3, 4]) AS position,
        unnest(['ttfb', 'total', 'size', 'bundle']) AS metric,
        -- Decimals, because in binary 0.7 * 1.5 is less than 1.05, and "over" is strict.
        unnest(try_cast([base.ttfb_ms, base.total_ms, base.size_bytes, base.bundle_bytes] AS DECIMAL(22, 6)[])) AS was,
        unnest(try_cast([now.ttfb_ms, now.total_ms, now.size_bytes, now.bundle_bytes] AS DECIMAL(22, 6)[])) AS became,
        unnest(try_cast([
            now.thresholds.ttfb_ratio, now.thresholds.total_ratio,
            now.thresholds.size_ratio, now.thresholds.bundle_ratio
        ] AS DECIMAL(13, 6)[])) AS ratio,
        try_cast(now.thresholds.noise_floor_ms AS DECIMAL(22, 6)) AS noise_floor_ms,
        unnest([now.thresholds.ttfb_ms, now.thresholds.total_ms, NULL, NULL]) AS ceiling,
        now.over_ceiling,
        now.error_type IS NOT NULL AS timed_out
    FROM pairs
    WHERE obstacle IS NULL
),
changes AS (
    SELECT
        *,
        if(metric IN ('ttfb', 'total'), noise_floor_ms, 0) AS margin,
        CASE WHEN was > 0 THEN greatest(was * ratio, was + margin) END AS allowed,
        became > allowed
            OR list_contains(over_ceiling, metric)
            OR (timed_out AND metric = 'total') AS is_worse,
        was > became + margin AND was > became * ratio AS is_better,
        round(CAST(became - was AS DOUBLE) * 100 / nullif(CAST(was AS DOUBLE), 0), 1) + 0 AS delta_pct
    FROM metrics
),
judged AS (
    SELECT
        check_id,
        list(metric ORDER BY position) FILTER (is_worse) AS worse,
        list(metric ORDER BY position) FILTER (is_better) AS better,
        list(delta_pct ORDER BY position) AS deltas,
        map(list(metric ORDER BY position), list(least(allowed::DOUBLE, ceiling) ORDER BY position)) AS limits
    FROM changes
    GROUP BY check_id
)
SELECT
    check_id,  -- Also the report_id of its brain file.
    now.timestamp AS timestamp,  -- When it began.
    now.start_ns AS start_ns,  -- The same, in nanoseconds since 1970.
    now.task AS task,  -- The brain's task.
    now.name AS name,  -- --name.
    now.url AS url,  -- With credentials masked.
    now.page_key AS page_key,  -- As in measurements.
    now.revision AS revision,  -- --label, else the git commit.
    CASE
        WHEN obstacle IS NOT NULL THEN 'ERROR'
        WHEN worse IS NOT NULL THEN 'REGRESSION'
        WHEN better IS NOT NULL THEN 'IMPROVEMENT'
        ELSE 'PASS'
    END AS verdict,  -- PASS, REGRESSION, IMPROVEMENT, or ERROR when it cannot judge.
    coalesce(obstacle, now.problem) AS problem,  -- Why it is an ERROR, or that it timed out.
    coalesce(worse, []) AS regressed,  -- Of ttfb, total, size and bundle. A timeout counts as total.
    coalesce(CASE WHEN worse IS NULL THEN better END, []) AS improved,  -- Empty when anything regressed.
    limits,  -- The value over which each metric regresses, as in limits['ttfb']; null on ERROR.
    now.measurement_id AS measurement_id,  -- What was judged.
    baseline_id,  -- The measurement that it was compared with.
    baseline_file,  -- That one's brain file; null with --against.
    base.ttfb_ms AS baseline_ttfb_ms,  -- The baseline's median.
    now.ttfb_ms AS current_ttfb_ms,  -- The check's median.
    deltas[1] AS ttfb_delta_pct,  -- The change, to one decimal; null on a baseline of 0 and on ERROR.
    base.total_ms AS baseline_total_ms,  -- The baseline's median.
    now.total_ms AS current_total_ms,  -- The check's median.
    deltas[2] AS total_delta_pct,  -- The change.
    base.size_bytes AS baseline_size_bytes,  -- The baseline's median.
    now.size_bytes AS current_size_bytes,  -- The check's median.
    deltas[3] AS size_delta_pct,  -- The change.
    base.bundle_bytes AS baseline_bundle_bytes,  -- The sum of the baseline's assets.
    now.bundle_bytes AS current_bundle_bytes,  -- The sum of the check's assets.
    deltas[4] AS bundle_delta_pct,  -- The change.
    now.caveats || list_transform(
        list_filter(coalesce(base.caveats, []), lambda caveat: NOT list_contains(now.caveats, caveat)),
        lambda caveat: 'For ' || other || ': ' || caveat
    ) || list_filter([
        CASE WHEN obstacle IS NULL AND now.size_bytes = 0 AND base.size_bytes > 0
            THEN 'The body is now empty.' END,
        CASE WHEN obstacle IS NULL AND now.error_type IS NULL AND now.bundle_bytes IS NULL AND base.bundle_bytes > 0
            THEN 'The baseline has a bundle, which only --bundle checks.' END,
        CASE WHEN base.purpose = 'baseline' AND now.url_key = base.url_key
                AND now.url_fingerprint <> base.url_fingerprint
            THEN 'A masked part of the URL differs from the baseline''s. If that makes it another page, use --name.'
        END
    ], lambda caveat: caveat IS NOT NULL) AS caveats  -- Reasons for doubt, on either side.
FROM pairs
LEFT JOIN judged USING (check_id);
