-- One row per thing that entered a context, with what carrying it cost. The warm_ figures leave out the turns in
-- which the cache lost it, since those are a finding of their own.
-- Reads: _turns, _arrivals, billed_calls
CREATE VIEW _items AS
WITH weighed AS (
    SELECT *, is_selected(timestamp, branch)::INTEGER AS own, own * scale AS kept, kept / nullif(old_tokens, 0) AS per_token FROM _turns
), onward AS (
    SELECT
        run_id, thread, turn, seq, timestamp,
        own + coalesce(sum(own) OVER later, 0) AS turns,
        own + coalesce(sum(kept) OVER later, 0) / scale AS carry,
        coalesce(sum(per_token * missed_tokens) OVER later, 0) / scale AS missed_carry,
        own * new_usd / nullif(new_tokens, 0) AS first_usd,
        sum(per_token * old_usd) OVER later / scale AS later_usd,
        coalesce(sum(per_token * missed_usd) OVER later, 0) / scale AS lost_usd
    FROM weighed
    WINDOW later AS (PARTITION BY run_id, thread, epoch ORDER BY turn DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), carried AS (
    SELECT
        *,
        sum(tokens * carry) OVER (PARTITION BY run_id ORDER BY seq, source, tool_seq ROWS UNBOUNDED PRECEDING) AS so_far,
        round(tokens * coalesce(first_usd + later_usd, first_usd, later_usd), 10) AS cost_usd
    FROM _arrivals JOIN onward USING (run_id, thread, turn)
    WHERE turns > 0
)
SELECT
    run_id, thread, seq, timestamp, source, tool_seq, tool_name, target, opened_files, fault, tokens, turns::BIGINT AS turns, cost_usd,
    -- Rounding the running sum loses no token.
    (round(so_far) - round(lag(so_far, 1, 0) OVER (PARTITION BY run_id ORDER BY seq, source, tool_seq)))::BIGINT AS carried_tokens,
    floor(tokens * (carry - missed_carry) + 1e-6)::BIGINT AS warm_tokens,
    cost_usd - tokens * lost_usd AS warm_usd
FROM carried
UNION ALL BY NAME
SELECT
    run_id, thread, seq, timestamp, 'unexplained' AS source, input_tokens AS tokens, 1 AS turns, input_tokens AS carried_tokens,
    round(input_usd, 10) AS cost_usd
FROM billed_calls
WHERE is_total AND input_tokens > 0 AND is_selected(timestamp, branch);
