-- One row for each of a run's five largest results.
CREATE VIEW _largest_results AS
SELECT run_id, seq, tool_name, target, payload_chars
FROM tool_events
WHERE is_counted AND payload_chars > 0
QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY payload_chars DESC, seq) <= 5;
