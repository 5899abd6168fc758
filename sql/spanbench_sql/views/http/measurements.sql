-- One row per URL that a baseline or check measured, or per baseline file that a check used.
-- Reads: spans, http_samples
CREATE VIEW measurements AS
WITH requests AS (
    SELECT
        measurement_id,
        count(*) AS request_count,
        arg_min(error_type, start_ns) AS error_type,
        arg_min(problem, start_ns) AS problem,
        arg_max(status, start_ns) FILTER (role IN ('sample', 'warmup')) AS status,
        count(*) FILTER (role = 'sample' AND error_type IS NULL) AS sample_count,
        list_sort(list(ttfb_ms) FILTER (role = 'sample')) AS ttfbs,
        list_sort(list(total_ms) FILTER (role = 'sample')) AS totals,
        -- Of two middle sizes the lower, so that it is a size that was served.
        quantile_disc(size_bytes, 0.5) FILTER (role = 'sample') AS size_bytes,
        CAST(sum(size_bytes) FILTER (role = 'asset') AS BIGINT) AS bundle_bytes
    FROM http_samples
    GROUP BY measurement_id
),
checked AS (
    SELECT
        spans.span_id,
        spans.timestamp,
        spans.start_ns,
        spans.attributes AS a,
        requests.* EXCLUDE (measurement_id, error_type, problem),
        -- A median of whatever the log still holds would be a wrong number.
        coalesce(request_count, 0)
            <> coalesce(whole_count(a['spanbench.http.request_count']), 0) AS is_partial,
        if(is_partial, 'log', requests.error_type) AS failure,
        if(is_partial, 'the log has lost some of the requests', requests.problem) AS failure_text,
        whole_count(a['spanbench.http.interval_rank']) AS interval_rank,
        amount(a['spanbench.http.precision_pct']) AS precision_pct,
        -- Nearest rank. Below 20 samples that is just the slowest request.
        CASE WHEN sample_count >= 20 THEN (sample_count * 95 + 99) // 100 END AS p95_rank,
        CASE WHEN failure IS NULL THEN ttfbs END AS good_ttfbs,
        CASE WHEN failure IS NULL THEN totals END AS good_totals,
        -- Times are logged in whole microseconds, so rounding only removes binary error.
        round(coalesce(list_median(good_ttfbs), amount(a['spanbench.http.stated.ttfb_ms'])), 6) AS ttfb,
        round(coalesce(list_median(good_totals), amount(a['spanbench.http.stated.total_ms'])), 6) AS total,
        greatest(ttfb - good_ttfbs[interval_rank], good_ttfbs[-interval_rank] - ttfb) > ttfb * precision_pct / 100
            OR greatest(total - good_totals[interval_rank], good_totals[-interval_rank] - total)
                > total * precision_pct / 100 AS is_wide,
        coalesce(sample_count, whole_count(a['spanbench.http.stated.sample_count'])) AS samples,
        {
            'ttfb_ratio': amount(a['spanbench.http.threshold.ttfb_ratio']),
            'total_ratio': amount(a['spanbench.http.threshold.total_ratio']),
            'size_ratio': amount(a['spanbench.http.threshold.size_ratio']),
            'bundle_ratio': amount(a['spanbench.http.threshold.bundle_ratio']),
            'ttfb_ms': amount(a['spanbench.http.threshold.ttfb_ms']),
            'total_ms': amount(a['spanbench.http.threshold.total_ms']),
            'noise_floor_ms': amount(a['spanbench.http.threshold.noise_floor_ms'])
        } AS thresholds
    FROM spans
    LEFT JOIN requests ON requests.measurement_id = spans.span_id
    WHERE spans.kind = 'http_measurement'
)
SELECT
    span_id AS measurement_id,  -- For a baseline, also the report_id of its brain file.
    timestamp,  -- When it began.
    start_ns,  -- The same, in nanoseconds since 1970.
    a['spanbench.http.purpose'] AS purpose,  -- baseline, check, or against for the other URL of a check.
    a['spanbench.http.task'] AS task,  -- The brain's task.
    a['spanbench.http.name'] AS name,  -- --name.
    a['url.full'] AS url,  -- With credentials masked.
    a['spanbench.http.url_key'] AS url_key,  -- Equal for two spellings of one URL.
    a['spanbench.http.url_fingerprint'] AS url_fingerprint,  -- Changes with a masked part of the URL.
    a['spanbench.http.revision'] AS revision,  -- --label, else the git commit.
    a['http.request.method'] AS method,  -- Such as GET.
    page_key(name, method, url_key) AS page_key,  -- Equal for measurements that share a baseline: the name, else method and URL.
    try_cast(a['spanbench.http.compressed'] AS BOOLEAN) AS compressed,  -- Whether compression was asked for.
    a['spanbench.http.source_file'] AS source_file,  -- The baseline file that stated the figures; null if measured.
    coalesce(status, whole_count(a['spanbench.http.stated.status'])) AS status,  -- Of the last reply.
    samples AS sample_count,  -- Without warm-ups and failures.
    ttfb AS ttfb_ms,  -- The median. Every figure is null when the measurement failed.
    good_ttfbs[interval_rank] AS ttfb_low_ms,  -- The median's 95% interval; null below 6 samples.
    good_ttfbs[-interval_rank] AS ttfb_high_ms,  -- Its other end.
    good_ttfbs[p95_rank] AS ttfb_p95_ms,  -- By nearest rank; null below 20 samples.
    total AS total_ms,  -- The median.
    good_totals[interval_rank] AS total_low_ms,  -- The median's 95% interval; null below 6 samples.
    good_totals[-interval_rank] AS total_high_ms,  -- Its other end.
    good_totals[p95_rank] AS total_p95_ms,  -- By nearest rank; null below 20 samples.
    CASE WHEN failure IS NULL THEN coalesce(
        size_bytes, whole_count(a['spanbench.http.stated.size_bytes'])
    ) END AS size_bytes,  -- The median size of the body.
    CASE WHEN failure IS NULL THEN coalesce(
        bundle_bytes, whole_count(a['spanbench.http.stated.bundle_bytes'])
    ) END AS bundle_bytes,  -- The sum of the assets; null without --bundle.
    failure AS error_type,  -- timeout, connection, status, bundle or log; null when all went well.
    failure_text AS problem,  -- The same, in words.
    thresholds,  -- Those in force when it was made.
    list_filter([
        CASE WHEN ttfb > thresholds.ttfb_ms THEN 'ttfb' END,
        CASE WHEN total > thresholds.total_ms THEN 'total' END
    ], lambda metric: metric IS NOT NULL) AS over_ceiling,  -- The medians that are over their ceilings.
    list_filter([
        CASE WHEN is_wide THEN format(
            'After {} samples the median''s 95% interval was still wider than ±{:g}%.', samples, precision_pct
        ) END,
        CASE WHEN failure IS NULL AND samples < 6 THEN format(
            'With {} sample{} there is no interval, and noise may decide.', samples, if(samples = 1, '', 's')
        ) END,
        CASE WHEN status BETWEEN 300 AND 399 AND status <> 304 THEN format(
            'Status {} is a redirect. Add --follow to measure the page that it leads to.', status
        ) END
    ], lambda caveat: caveat IS NOT NULL)
        || text_list(a['spanbench.caveats']) AS caveats  -- Reasons for doubt.
FROM checked;
