-- One row per scenario and mode that a check judged, with each side's runs and the rules that were in force.
-- Reads: spans
CREATE VIEW _run_checks AS
SELECT
    span_id AS report_id,
    start_ns,
    a['spanbench.http.service_report'] AS check_id,
    coalesce(a['spanbench.http.name'], 'unknown') AS name,
    coalesce(a['spanbench.scenario.id'], 'unknown') AS scenario_id,
    coalesce(a['spanbench.run.mode'], 'unknown') AS mode,
    text_list(a['spanbench.http.base_runs']) AS base_runs,
    text_list(a['spanbench.http.head_runs']) AS head_runs,
    text_list(a['spanbench.http.usual_base_runs']) AS usual_base_runs,
    text_list(a['spanbench.http.gone_tools']) AS gone_tools,
    a['spanbench.http.is_new'] IS NOT NULL AS is_new,
    a['spanbench.http.has_new_prices'] IS NOT NULL AS has_new_prices,
    present(coalesce(try(from_json(
        a['spanbench.http.reply_differences'], '[{"kind": "VARCHAR", "tool": "VARCHAR", "place": "VARCHAR"}]'
    )), [])) AS differences,
    logged_rules(a) AS rules,
    logged_acceptances(a) AS acceptances,
    logged_allowed(a) AS allowed
FROM (SELECT *, attributes AS a FROM spans WHERE kind = 'run_check');
