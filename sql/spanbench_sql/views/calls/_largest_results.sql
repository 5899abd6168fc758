-- One row for each of a run's five largest results.
-- Reads: tool_events
CREATE VIEW _largest_results AS
SELECT run_id, unnest(max_by({
    'seq': seq, 'tool_name': tool_name, 'target': target, 'payload_chars': payload_chars
}, (payload_chars, -seq), 5), recursive := true)
FROM tool_events
WHERE is_counted AND payload_chars > 0
GROUP BY run_id;
