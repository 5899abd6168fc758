-- One row per run that has setup blocks or commands, with their times.
-- Reads: _spans
CREATE VIEW _setup_blocks AS
SELECT run_id, list({'start_ns': start_ns, 'end_ns': end_ns}) AS blocks
FROM _spans
WHERE kind = 'setup'
GROUP BY run_id;
