-- One row per check of a page or route, judged by the thresholds that were in force when it was made.
-- Reads: _checks, metric_verdicts
CREATE VIEW verdicts AS
WITH judged AS (
    SELECT
        check_id,
        list(metric ORDER BY position) FILTER (verdict = 'REGRESSION') AS worse,
        list(metric ORDER BY position) FILTER (verdict = 'IMPROVEMENT') AS better,
        list(metric ORDER BY position) FILTER (accepted IS NOT NULL) AS meant,
        list(metric) FILTER (is_within_chance) AS by_luck,
        arg_max(metric, position) FILTER (verdict = 'ERROR') AS unsettled,
        map(list(metric ORDER BY position), list(delta_pct ORDER BY position)) AS all_deltas,
        map(list(metric ORDER BY position), list("limit" ORDER BY position)) AS all_limits
    FROM metric_verdicts
    GROUP BY check_id
),
outcomes AS (
    SELECT
        *,
        coalesce(obstacle, CASE
            WHEN worse IS NOT NULL THEN NULL
            WHEN unsettled = 'errors' THEN format('{} of {} replies failed ({})', now.error_count, now.reply_count, now.first_error)
            WHEN unsettled IS NOT NULL THEN format(
                'many replies are far slower than the rest, so the median may lie anywhere from {:,.0f} to {:,.0f} ms, against a limit of {:,.0f} ms',
                if(unsettled = 'ttfb', now.ttfb_low_ms, now.total_low_ms),
                if(unsettled = 'ttfb', now.ttfb_high_ms, now.total_high_ms),
                all_limits[unsettled]
            )
        END) AS error,
        if(error IS NULL, all_deltas, NULL) AS deltas,
        if(error IS NULL AND NOT stands_alone AND now.error_type IS NULL, true, NULL) AS compared,
        now.trace_id <> base.trace_id AS is_stored,
        if(now.service IS NULL, '--against URL or --base REF', '--base REF') || ' measures both sides together.' AS remedy
    FROM _checks
    LEFT JOIN judged USING (check_id)
)
SELECT
    check_id,  -- For a page, also the report_id of its brain file.
    now.timestamp AS timestamp,  -- When it began.
    now.start_ns AS start_ns,  -- The same, in nanoseconds since 1970.
    now.task AS task,  -- The brain's task.
    now.name AS name,  -- --name, a route's name, or assets.
    now.url AS url,  -- With credentials masked.
    page_key(now.service, now.name, now.method, now.url_key) AS page_key,  -- As in measurements.
    now.revision AS revision,  -- --label, else the git commit.
    CASE
        WHEN error IS NOT NULL THEN 'ERROR'
        WHEN worse IS NOT NULL THEN 'REGRESSION'
        WHEN better IS NOT NULL AND meant IS NULL THEN 'IMPROVEMENT'
        ELSE 'PASS'
    END AS verdict,  -- PASS, REGRESSION, IMPROVEMENT, or ERROR when it cannot judge.
    coalesce(error, if(always_fails, NULL, now.problem)) AS problem,  -- Why it is an ERROR, or that it timed out.
    coalesce(worse, []) AS regressed,  -- The metrics, as in metric_verdicts. A timeout counts as total.
    coalesce(CASE WHEN verdict = 'IMPROVEMENT' THEN better END, []) AS improved,  -- Empty when anything regressed.
    if(error IS NULL, all_limits, NULL) AS limits,  -- The value past which each metric regresses, as in limits['ttfb']; null on ERROR.
    now.measurement_id AS measurement_id,  -- What was judged.
    baseline_id,  -- The measurement that it was compared with.
    baseline_file,  -- That one's brain file; null with --against and --base.
    base.ttfb_ms AS baseline_ttfb_ms,  -- The baseline's median.
    now.ttfb_ms AS current_ttfb_ms,  -- The check's median.
    deltas['ttfb'] AS ttfb_delta_pct,  -- The change, to one decimal; null on a baseline of 0 and on ERROR.
    base.total_ms AS baseline_total_ms,  -- The baseline's median.
    now.total_ms AS current_total_ms,  -- The check's median.
    deltas['total'] AS total_delta_pct,  -- The change.
    base.size_bytes AS baseline_size_bytes,  -- The baseline's median.
    now.size_bytes AS current_size_bytes,  -- The check's median.
    deltas['size'] AS size_delta_pct,  -- The change.
    base.bundle_bytes AS baseline_bundle_bytes,  -- The sum of the baseline's assets.
    now.bundle_bytes AS current_bundle_bytes,  -- The sum of the check's assets.
    deltas['bundle'] AS bundle_delta_pct,  -- The change.
    present([
        CASE
            WHEN compared AND is_stored AND now.machine <> base.machine
                THEN format('The baseline is from another machine ({}), so the times may not compare. {}', base.machine, remedy)
            WHEN compared AND is_stored
                AND greatest(now.machine_speed, base.machine_speed) > 1.3 * least(now.machine_speed, base.machine_speed)
                THEN format(
                    'The machine was running {} than for the baseline, so the times may not compare. {}',
                    if(now.machine_speed < base.machine_speed, 'slower', 'faster'), remedy
                )
        END
    ]) || now.caveats || list_transform(
        list_filter(coalesce(base.caveats, []), lambda caveat: NOT list_contains(now.caveats, caveat)),
        lambda caveat: 'For ' || other || ': ' || caveat
    ) || present([
        CASE WHEN error IS NULL AND stands_alone THEN CASE
            WHEN baseline_id IS NULL THEN 'It is new, so there is nothing to compare it with.'
            WHEN base.status IN (404, 405) THEN format('It is new ({} answers {}), so there is nothing to compare it with.', other, base.status)
            ELSE format('It fails on {} ({}), so there is nothing to compare it with.', other, base.problem)
        END END,
        CASE WHEN always_fails AND error IS NULL AND now.status IN (404, 405)
            THEN 'If it was removed on purpose, remove it from the settings too.' END,
        CASE WHEN compared THEN 'The reply has changed: ' || other_reply || '.' END,
        CASE WHEN compared AND list_contains(by_luck, 'tail') AND worse IS NULL THEN format(
            'p95 rose from {:,.0f} to {:,.0f} ms, but by too few slow replies to rule out chance. {}',
            base.total_p95_ms, now.total_p95_ms,
            if(is_stored AND base.sample_count < 100, 'A baseline with more samples would tell.', 'More samples would tell.')
        ) END,
        CASE WHEN compared AND list_has_any(by_luck, ['db_queries', 'outgoing_calls'])
            THEN 'Its queries or outgoing calls rose, but vary too much between requests to rule out chance.' END,
        CASE WHEN error IS NULL AND now.error_count > 0 AND NOT list_contains(coalesce(worse, []) || coalesce(meant, []), 'errors')
            THEN format('{} of {} replies failed ({})', now.error_count, now.reply_count, now.first_error)
                || coalesce(format(', and {} of {} for {}.', if(compared, base.error_count, NULL), base.reply_count, other), '.') END,
        CASE WHEN compared AND now.concurrency IS DISTINCT FROM base.concurrency
            THEN 'Its concurrency differs from the baseline''s, so throughput was not judged.' END,
        CASE WHEN compared AND (now.db_queries IS NULL) <> (base.db_queries IS NULL)
            THEN 'Only one side sent spans, so queries and outgoing calls were not judged.' END,
        CASE WHEN compared AND ((now.db_queries = 0 AND base.db_queries > 0) OR (now.outgoing_calls = 0 AND base.outgoing_calls > 0))
            THEN 'Its queries or outgoing calls have vanished from the spans. Check that they are still instrumented.' END,
        CASE WHEN error IS NULL AND now.size_bytes = 0 AND base.size_bytes > 0 AND other_reply IS NULL
            THEN 'The body is now empty.' END,
        CASE WHEN compared AND now.bundle_bytes IS NULL AND base.bundle_bytes > 0
            THEN 'The baseline has a bundle, which only --bundle checks.' END,
        CASE WHEN base.purpose = 'baseline' AND now.url_key = base.url_key AND now.url_fingerprint <> base.url_fingerprint
            THEN 'A masked part of the URL differs from the baseline''s. If that makes it another page, use --name.' END
    ]) AS caveats,  -- Reasons for doubt, on either side.
    coalesce(if(error IS NULL, meant, NULL), []) AS accepted,  -- The metrics that regressed as the settings accept.
    now.service AS service,  -- The service's name; null for a page.
    now.service_report_id AS service_report_id,  -- The check of that service which it is a part of.
    NOT stands_alone AS is_compared  -- False for a route that only this side has.
FROM outcomes;
