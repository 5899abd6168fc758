-- Which searches did a run make more than once?
SELECT run_id, tool_name, target, count(*) AS times, total(payload_chars) AS chars
FROM tool_events
WHERE is_counted AND kind = 'search' AND target IS NOT NULL
GROUP BY run_id, tool_name, target
HAVING times > 1
ORDER BY times DESC, run_id, tool_name, target
LIMIT 20
