-- One row per run: its record as JSON, and its events as JSON, one a line.
-- Reads: tool_events, runs
CREATE VIEW _record_texts AS
WITH events AS (
    SELECT run_id, string_agg(to_json({
        'seq': seq, 'timestamp': iso_time(timestamp), 'tool_name': tool_name, 'kind': kind, 'target': target,
        'elapsed_ms': elapsed_ms, 'payload_chars': payload_chars, 'opened_files': opened_files,
        'surfaced_files': surfaced_files, 'is_error': is_error, 'is_setup': is_setup
    })::VARCHAR, ',' || chr(10) || '    ' ORDER BY seq) AS events
    FROM tool_events
    GROUP BY run_id
)
SELECT run_id, to_json(record)::VARCHAR AS record, events
FROM (SELECT * REPLACE (iso_time(started_at) AS started_at) FROM runs) AS record
LEFT JOIN events USING (run_id);
