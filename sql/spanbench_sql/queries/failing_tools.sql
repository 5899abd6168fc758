-- Which tools fail, and how much text do their failures cost?
SELECT
    tool_name, sum(call_count) AS calls, sum(error_count) AS errors,
    round(100 * errors / calls, 1) AS error_pct, total(error_chars) AS error_chars
FROM tool_usage
GROUP BY tool_name
HAVING errors > 0
ORDER BY errors DESC, tool_name
