-- One row per run: what its own span says. That is its end, or its start if it never ended.
-- Reads: _spans
CREATE VIEW _run_headers AS
WITH own AS (
    SELECT run_id, kind, start_ns, end_ns, attribute_map(keys, texts) AS attributes
    FROM _spans
    WHERE kind IN ('run', 'run_start') AND run_id IS NOT NULL
    QUALIFY row_number() OVER (PARTITION BY run_id ORDER BY kind = 'run' DESC, end_ns DESC, digest) = 1
)
SELECT
    run_id,
    start_ns,
    end_ns,
    attributes,
    kind = 'run' AS has_ended,
    coalesce(attributes['spanbench.timing'], 'start') = 'start' AS start_is_known,
    kind = 'run' AND attributes['spanbench.timing'] IS NULL AS end_is_known,
    coalesce(attributes['spanbench.run.mode'], 'unknown') AS mode,
    mode = 'warm' OR ends_with(mode, '_warm') AS is_warm,
    attributes['spanbench.run.repo'] AS repo,
    text_list(attributes['spanbench.expect.files']) AS expected_files,
    text_list(attributes['spanbench.expect.facts']) AS expected_facts
FROM own;
