-- One row per run and file that it read successfully.
-- Reads: tool_events
CREATE VIEW file_reads AS
WITH reads AS (
    -- A call that read several files is shared evenly among them.
    SELECT run_id, seq, unnest(opened_files) AS file, payload_chars // len(opened_files) AS share
    FROM tool_events
    WHERE is_counted AND NOT is_error
)
SELECT
    run_id,                          -- The run.
    file,                            -- Relative to the repo.
    count(*) AS read_count,          -- How often it was read, in whole or in part.
    total(share) AS chars,           -- What all those reads handed the model.
    total(share) - arg_min(share, seq) AS repeat_chars  -- What those after the first did.
FROM reads
GROUP BY run_id, file;
