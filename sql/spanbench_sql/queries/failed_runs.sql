-- Which runs failed or never ended, and why?
SELECT started_at, run_id, scenario_id, mode, status, caveats
FROM runs
WHERE status <> 'ok'
ORDER BY started_at DESC, run_id
