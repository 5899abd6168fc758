-- One row per run of the newest revision of its scenario and mode.
-- Reads: runs
CREATE VIEW _current_runs AS
SELECT * FROM runs
QUALIFY revision IS NOT DISTINCT FROM first_value(revision) OVER (
    PARTITION BY scenario_id, mode ORDER BY is_base, started_at DESC NULLS LAST, run_id
);
