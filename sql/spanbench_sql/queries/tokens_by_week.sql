-- How many tokens did each mode use, week by week?
SELECT
    date_trunc('week', started_at)::DATE AS week, mode, count(*) AS runs,
    total(token_proxy) AS token_proxy, total(input_tokens) AS input_tokens, total(output_tokens) AS output_tokens
FROM runs
GROUP BY week, mode
ORDER BY week, mode
