-- How much of each model's input came from its cache?
SELECT
    model, count(*) AS calls, total(input_tokens) AS input_tokens, total(cached_tokens) AS cached_tokens,
    round(100 * total(cached_tokens) / nullif(total(input_tokens), 0), 1) AS cached_pct
FROM llm_calls
WHERE is_counted
GROUP BY model
ORDER BY calls DESC, model
