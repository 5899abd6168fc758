-- Where did the billed input come from?
SELECT source, tool_name, known(carried_tokens) AS carried_tokens, usd(cost_usd) AS cost_usd
FROM context_items
GROUP BY source, tool_name
ORDER BY 3 DESC, source, tool_name
