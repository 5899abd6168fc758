-- One row per whole check: of a service, of scenarios, or of both.
-- Reads: _checks, _judged
CREATE VIEW service_verdicts AS
SELECT
    report_id,  -- That of its brain file, and the service_report_id of its routes' verdicts.
    timestamp,  -- When it began.
    start_ns,  -- The same, in nanoseconds since 1970.
    task,  -- The brain's task.
    service,  -- Its name.
    revision,  -- --label, else the git commit, with +dirty for changes that are not committed.
    base_name,  -- --base; null against stored baselines.
    base_revision,  -- The commit that it named.
    _judged.problem,  -- Why a part of it could not be judged at all.
    verdict,  -- The worst of its routes, assets and scenarios.
    output,  -- The last lines of a build or server that failed.
    _checks.caveats  -- Reasons for doubt that concern no one route.
FROM _checks JOIN _judged USING (report_id);
