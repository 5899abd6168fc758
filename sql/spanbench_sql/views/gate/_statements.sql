-- One row per route's measurement, with how often a request ran each statement: usually, and at most.
-- Its rows, blocks and time are the median for a request that ran it.
-- Reads: _traced_requests
CREATE VIEW _statements AS
WITH entries AS (
    SELECT measurement_id, span_id, requests, unnest(work, max_depth := 2)
    FROM (SELECT *, count(*) OVER (PARTITION BY measurement_id) AS requests FROM _traced_requests)
),
in_requests AS (
    SELECT measurement_id, requests, operation, sum(count)::BIGINT AS runs, min(caller) AS caller,
        sum("rows")::DOUBLE AS "rows", sum(blocks)::DOUBLE AS blocks, fsum(self_ms) AS ms,
        min(plan) AS plan, arg_min(access, plan) AS access
    FROM entries
    WHERE kind = 'db' AND operation IS NOT NULL AND count IS NOT NULL
    GROUP BY measurement_id, span_id, requests, operation
),
counted AS (
    SELECT measurement_id, operation, list_sort(list(runs), 'DESC')[requests // 2 + 1] AS usual, max(runs) AS most, min(caller) AS caller,
        quantile_disc("rows", 0.5) AS "rows", quantile_disc(blocks, 0.5) AS blocks, quantile_disc(ms, 0.5) AS ms,
        min(plan) AS plan, arg_min(access, plan) AS access
    FROM in_requests
    GROUP BY measurement_id, requests, operation
)
SELECT
    measurement_id,
    list({
        'operation': operation, 'usual': coalesce(usual, 0), 'most': most, 'caller': caller,
        'rows': "rows", 'blocks': blocks, 'plan': plan, 'access': access, 'ms': ms
    } ORDER BY operation) AS statements
FROM counted
GROUP BY measurement_id;
