-- One row per span that another run holds too, and counts there. An import leaves such copies out, so they come
-- from merging stores. As in an import, the original keeps a call, then the older fork, then the run that ended first.
WITH parts AS (
    SELECT
        run_id,
        attribute(keys, texts, 'spanbench.import.part') AS part,
        try_cast(attribute(keys, texts, 'spanbench.import.part_state') AS JSON) AS state,
        if(coalesce(state ->> 'is_fork', state ->> 'is_excerpt') = 'true', coalesce(try_cast(state ->> 'born_ns' AS BIGINT), 0), -1) AS age,
        end_ns AS last_ns
    FROM _spans
    WHERE state IS NOT NULL
), calls AS (
    SELECT
        run_id, span_id,
        first_value(run_id) OVER (PARTITION BY call_key ORDER BY age NULLS FIRST, last_ns, run_id) AS owner
    FROM (SELECT run_id, span_id, call_key, attribute(keys, texts, 'spanbench.import.part') AS part FROM _spans WHERE call_key IS NOT NULL)
    LEFT JOIN parts USING (run_id, part)
), emptied AS (
    -- A fork that made no call of its own is no run.
    SELECT run_id, min(owner) AS owner FROM calls GROUP BY run_id HAVING bool_and(owner <> run_id)
)
SELECT run_id, span_id, owner FROM calls WHERE owner <> run_id
UNION
SELECT run_id, span_id, owner FROM _spans JOIN emptied USING (run_id)
WHERE call_key IS NULL AND list_contains(keys, 'spanbench.import.session')
ORDER BY ALL
