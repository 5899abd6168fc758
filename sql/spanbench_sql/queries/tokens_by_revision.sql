-- What did each scenario cost at each revision?
SELECT
    scenario_id, mode, revision, count(*) AS runs, median(token_proxy) AS token_proxy,
    round(median(time_to_full_proof_ms), 3) AS time_to_full_proof_ms
FROM runs
WHERE status = 'ok'
GROUP BY scenario_id, mode, revision
ORDER BY scenario_id, mode, min(started_at), revision
