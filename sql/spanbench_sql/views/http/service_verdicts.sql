-- One row per check of a whole service.
-- Reads: _service_reports, verdicts
CREATE VIEW service_verdicts AS
WITH parts AS (
    SELECT
        service_report_id AS report_id,
        count(*) AS part_count,
        bool_or(is_compared) AS any_compared,
        list(verdict) AS found
    FROM verdicts
    GROUP BY service_report_id
)
SELECT
    report_id,  -- That of its brain file, and the service_report_id of its routes' verdicts.
    timestamp,  -- When it began.
    start_ns,  -- The same, in nanoseconds since 1970.
    task,  -- The brain's task.
    service,  -- Its name.
    revision,  -- --label, else the git commit, with +dirty for changes that are not committed.
    base_name,  -- --base; null against stored baselines.
    base_revision,  -- The commit that it named.
    coalesce(breakdown, CASE
        WHEN coalesce(part_count, 0) IS DISTINCT FROM check_count THEN 'the log has lost some of the routes'
        WHEN NOT any_compared THEN 'no route could be compared'
    END) AS problem,  -- Why the service as a whole could not be judged.
    CASE
        WHEN problem IS NOT NULL THEN 'ERROR'
        WHEN list_contains(found, 'REGRESSION') THEN 'REGRESSION'
        WHEN list_contains(found, 'ERROR') THEN 'ERROR'
        WHEN list_contains(found, 'IMPROVEMENT') THEN 'IMPROVEMENT'
        ELSE 'PASS'
    END AS verdict,  -- The worst of its routes and assets.
    output,  -- The last lines of a build or server that failed.
    caveats  -- Reasons for doubt that concern no one route.
FROM _service_reports
LEFT JOIN parts USING (report_id)
WHERE purpose = 'check';
