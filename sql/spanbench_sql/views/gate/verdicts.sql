-- One row per page, route or scenario that a check judged, by the thresholds that were in force when it was made.
-- Reads: _judged, _measurements, _checks
CREATE VIEW verdicts AS
WITH cases AS (
    SELECT
        *,
        if(verdict = 'ERROR', NULL, map_from_entries([(m.metric, m.delta_pct) FOR m IN metrics IF m.position])) AS deltas,
        if(verdict = 'ERROR', NULL, map_from_entries([(m.metric, m."limit") FOR m IN metrics IF m.position])) AS limits
    FROM _judged
    WHERE is_compared IS NOT NULL
)
SELECT
    cases.report_id AS check_id,  -- For a page, also the report_id of its brain file.
    coalesce(now.timestamp, whole.timestamp) AS timestamp,  -- When it began.
    coalesce(now.start_ns, whole.start_ns) AS start_ns,  -- The same, in nanoseconds since 1970.
    coalesce(now.task, whole.task) AS task,  -- The brain's task.
    cases.name,  -- --name, a route's name, assets, or a scenario in its mode.
    now.url AS url,  -- With credentials masked.
    now.page_key,  -- As in measurements.
    coalesce(now.revision, whole.revision) AS revision,  -- --label, else the git commit.
    verdict,  -- PASS, REGRESSION, IMPROVEMENT, or ERROR when it cannot judge.
    cases.problem,  -- Why it is an ERROR, or that it timed out.
    regressed,  -- The metrics, as in metric_verdicts. A timeout counts as total.
    improved,  -- Empty when anything regressed.
    limits,  -- The value past which each metric regresses, as in limits['ttfb']; null on ERROR.
    now.measurement_id,  -- What was judged; null for a scenario.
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
    cases.caveats,  -- Reasons for doubt, on either side.
    accepted,  -- The metrics that regressed as the settings accept.
    coalesce(now.service, whole.service) AS service,  -- The service's name; null for a page.
    cases.check_id AS service_report_id,  -- The whole check that it is a part of.
    is_compared  -- False for what only this side has.
FROM cases
LEFT JOIN _measurements AS now USING (measurement_id)
LEFT JOIN _measurements AS base ON base.measurement_id = baseline_id
LEFT JOIN _checks AS whole ON whole.report_id = cases.check_id;
