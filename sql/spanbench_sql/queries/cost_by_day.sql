-- What did each day cost, at list prices?
SELECT
    timestamp::DATE AS day, known(call_count) AS calls, known(input_tokens) AS input_tokens, usd(known_usd) AS cost_usd,
    bool_or(billed_calls.cost_usd IS NULL OR is_short) AS is_lower_bound
FROM billed_calls JOIN (SELECT run_id, has_unread OR lost_records > 0 AS is_short FROM runs) USING (run_id)
GROUP BY day
ORDER BY day
