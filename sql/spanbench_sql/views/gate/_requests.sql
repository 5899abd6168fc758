-- One row per measurement that made requests, with what they have in common and their sorted times.
-- Reads: http_samples
CREATE VIEW _requests AS
WITH marked AS (
    SELECT *, role = 'sample' AND error_type IS NULL AS is_good FROM http_samples
)
SELECT
    measurement_id,
    count(*) AS request_count,
    arg_min({'type': error_type, 'text': problem}, start_ns) FILTER (error_type IS NOT NULL) AS first_failure,
    arg_min({'type': error_type, 'text': problem}, start_ns) FILTER (error_type IS NOT NULL AND role = 'sample') AS failed_sample,
    -- A route's failures are counted, but these end its measurement as any failure ends a page's.
    arg_min({'type': error_type, 'text': problem}, start_ns)
        FILTER (error_type IS NOT NULL AND role NOT IN ('traced', 'metered') AND (error_type = 'timeout' OR role IN ('page', 'asset'))) AS fatal_failure,
    arg_max(status, start_ns) FILTER (role IN ('sample', 'warmup')) AS last_status,
    arg_max(status, start_ns) FILTER (is_good) AS good_status,
    count(*) FILTER (is_good) AS good_count,
    count(*) FILTER (role = 'sample') AS sent_count,
    list_sort(list(ttfb_ms) FILTER (is_good)) AS ttfbs,
    list_sort(list(total_ms) FILTER (is_good)) AS totals,
    list(size_bytes) FILTER (is_good) AS sizes,
    -- Of two middle values the lower, so that it is one that was served.
    quantile_disc(size_bytes, 0.5) FILTER (is_good) AS body_bytes,
    quantile_disc(content_type, 0.5) FILTER (is_good) AS body_type,
    quantile_disc(content_encoding, 0.5) FILTER (is_good) AS body_encoding,
    CASE WHEN bool_or(role = 'redirect') THEN quantile_disc(url, 0.5) FILTER (is_good) END AS final_url,
    CAST(sum(size_bytes) FILTER (role = 'asset') AS BIGINT) AS asset_bytes
FROM marked
GROUP BY measurement_id;
