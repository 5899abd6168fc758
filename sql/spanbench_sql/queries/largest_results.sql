-- Which single results were the largest?
SELECT payload_chars, tool_name, target, scenario_id, mode, run_id, seq
FROM tool_events JOIN runs USING (run_id)
WHERE is_counted AND payload_chars IS NOT NULL
ORDER BY payload_chars DESC, run_id, seq
LIMIT 20
