-- Which tools take the most time?
SELECT
    tool_name, count(*) AS calls, round(sum(elapsed_ms), 1) AS total_ms,
    round(median(elapsed_ms), 3) AS median_ms, max(elapsed_ms) AS slowest_ms
FROM tool_events
WHERE is_counted AND elapsed_ms IS NOT NULL
GROUP BY tool_name
ORDER BY total_ms DESC, tool_name
LIMIT 20
