-- One row per check, with its two measurements and whatever stands in the way of comparing them.
-- Reads: _pairs, _measurements
CREATE VIEW _checks AS
WITH measured AS MATERIALIZED (
    FROM _measurements
)
SELECT
    check_id,
    baseline_id,
    baseline_file,
    now,
    base,
    CASE WHEN base.purpose <> 'against' OR base.purpose IS NULL THEN 'the baseline'
        WHEN now.service IS NULL THEN 'the other URL' ELSE 'the base' END AS other,
    -- A check that logged no tail_ratio was made before these rules, and keeps its verdict.
    now.thresholds.tail_ratio IS NOT NULL AS has_all_rules,
    coalesce(now.service IS NOT NULL AND now.error_type IN ('status', 'expect', 'connection'), false) AS always_fails,
    coalesce(now.service IS NOT NULL AND (baseline_id IS NULL OR base.error_type IN ('status', 'expect')), false) AS stands_alone,
    CASE
        WHEN now.error_type IS NOT NULL OR base.error_type IS NOT NULL THEN NULL
        WHEN now.status <> base.status THEN format('status {}, where {} has {}', now.status, other, base.status)
        -- The curl script kept no status, and a redirect to a login page must not pass for a smaller page.
        WHEN base.status IS NULL AND now.status >= 300 AND base.size_bytes > now.size_bytes * now.thresholds.size_ratio
            THEN format('status {}, where the baseline is too large to have been a redirect', now.status)
        WHEN NOT has_all_rules THEN NULL
        WHEN coalesce(now.final_path, base.final_path) IS NOT NULL AND (base.source_file IS NULL OR base.content_type IS NOT NULL)
            AND coalesce(now.final_path, path_of(now.url)) <> coalesce(base.final_path, path_of(base.url))
            THEN format(
                'the request ends at {}, where that of {} ended at {}',
                coalesce(now.final_path, path_of(now.url)), other, coalesce(base.final_path, path_of(base.url))
            )
        WHEN now.content_type <> base.content_type
            THEN format('the content type is {}, where {} has {}', now.content_type, other, base.content_type)
        WHEN now.size_bytes * 100 < base.size_bytes * now.thresholds.least_size_pct
            AND (now.content_encoding IS NULL OR base.content_encoding IS NOT NULL)
            THEN format('the body all but vanished, from {:,} to {:,} bytes', base.size_bytes, now.size_bytes)
    END AS other_reply,
    CASE
        WHEN baseline_id IS NULL AND NOT stands_alone AND now.method <> 'GET'
            THEN format('there is no baseline for a {}. Run spanbench baseline with the same options', now.method)
        WHEN baseline_id IS NULL AND NOT stands_alone THEN 'there is no baseline. Run: spanbench baseline URL'
        WHEN baseline_id IS NOT NULL AND base.measurement_id IS NULL THEN 'the log has lost the baseline'
        WHEN base.error_type IS NOT NULL AND NOT stands_alone THEN other || ' failed: ' || coalesce(base.problem, base.error_type)
        WHEN always_fails AND stands_alone THEN now.problem || if(baseline_id IS NULL, '', format(', and {} fails too', other))
        WHEN now.error_type = 'timeout' OR always_fails THEN NULL
        WHEN now.error_type IS NOT NULL THEN coalesce(now.problem, now.error_type)
        WHEN stands_alone OR now.assets_bytes + base.assets_bytes IS NOT NULL THEN NULL
        -- curl prints a time to first byte of 0 when nothing answered.
        WHEN base.ttfb_ms = 0 THEN 'the baseline was taken when nothing answered. Take a new one'
        -- What a route's settings expect vouches for a reply that has changed.
        WHEN other_reply IS NOT NULL AND NOT now.has_expect AND NOT (now.expected_status IS NOT NULL AND now.status <> base.status)
            THEN other_reply || CASE
                WHEN now.service IS NOT NULL
                    THEN '. If that is meant, give the route ' || if(now.status <> base.status, 'its `status`', 'an `expect`')
                WHEN now.status = base.status AND base.purpose = 'baseline' THEN '. If that is meant, take a new baseline'
                ELSE ''
            END
        WHEN now.method <> base.method
            THEN format('this is a {} and the baseline a {}. Keep them apart with --name', now.method, base.method)
        WHEN now.compressed <> base.compressed THEN 'only one of this check and its baseline used --compressed'
        WHEN now.bundle_bytes IS NOT NULL AND base.bundle_bytes IS NULL THEN 'the baseline has no bundle. Take one with --bundle'
        WHEN has_all_rules AND now.bundle_bytes IS NULL AND base.bundle_bytes > 0 THEN 'only the baseline has a bundle'
        WHEN now.skipped_scripts > 0 AND base.content_type IS NULL
            THEN 'the baseline may count scripts that browsers do not load, such as nomodule ones. Take a new one'
        WHEN now.ttfb_ms + now.total_ms + now.size_bytes + base.ttfb_ms + base.total_ms + base.size_bytes IS NULL
            THEN 'the log lacks a figure'
    END AS obstacle
FROM _pairs
JOIN measured AS now USING (measurement_id)
LEFT JOIN measured AS base ON base.measurement_id = baseline_id;
