-- What did each day cost, at list prices?
SELECT timestamp::DATE AS day, known(call_count) AS calls, known(input_tokens) AS input_tokens, usd(cost_usd) AS cost_usd
FROM billed_calls
GROUP BY day
ORDER BY day
