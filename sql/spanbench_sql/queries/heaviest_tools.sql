-- Which tools hand the model the most text?
SELECT mode, tool_name, sum(call_count) AS calls, total(chars) AS chars, total(chars) // calls AS chars_per_call
FROM tool_usage JOIN runs USING (run_id)
GROUP BY mode, tool_name
ORDER BY sum(tool_usage.chars) DESC NULLS LAST, mode, tool_name
LIMIT 20
