-- What was each URL's time to first byte at each commit?
SELECT
    coalesce(name, url) AS page, revision, min(timestamp) AS first_measured, count(*) AS measurements,
    round(median(ttfb_ms), 3) AS ttfb_ms, round(median(total_ms), 3) AS total_ms, median(size_bytes) AS size_bytes
FROM measurements
WHERE purpose <> 'against' AND error_type IS NULL  -- The other URL of a check serves another commit.
GROUP BY page, revision
ORDER BY page, first_measured
