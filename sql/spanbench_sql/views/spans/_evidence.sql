-- One row per run, and per trace outside any run: how far its log went, and a digest of it.
-- Reads: _log_spans
CREATE VIEW _evidence AS
SELECT
    unit,
    any_value(run_id) AS run_id,
    max(sequence) AS last_sequence,
    max(end_ns) AS last_end_ns,
    bit_xor(DISTINCT digest) AS digest
FROM (SELECT coalesce(run_id, trace_id) AS unit, run_id, sequence, end_ns, digest FROM _log_spans)
GROUP BY unit;
