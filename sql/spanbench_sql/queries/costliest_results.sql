-- Which single tool results cost the most, over all the turns that carried them?
SELECT run_id, tool_seq, tool_name, target, tokens, turns, carried_tokens, cost_usd
FROM context_items
WHERE source = 'tool'
ORDER BY cost_usd DESC NULLS LAST, carried_tokens DESC, run_id, tool_seq
LIMIT 20
