-- One row per case that could be judged and metric that it knows, by the thresholds that were then in force.
-- Reads: _judged
CREATE VIEW metric_verdicts AS
WITH changes AS (
    SELECT report_id, unnest(metrics, recursive := true) FROM _judged
)
SELECT
    report_id AS check_id,  -- As in verdicts.
    metric,  -- ttfb, total, size, bundle, tail, errors, throughput, db_queries, outgoing_calls or assets; or a figure of a scenario.
    position,  -- Its place in that list.
    verdict,  -- ERROR where the replies vary too widely or fail too often to tell, or the figure is lost.
    baseline,  -- In the metric's unit; errors are a percentage.
    "current",  -- Likewise.
    delta_pct,  -- Null from a baseline of 0.
    "limit",  -- The value over which it regresses, or for throughput under which.
    hits,  -- For tail, the replies slower than that limit. For errors, those that failed.
    is_within_chance,  -- Past its limit, but by too few replies to be sure.
    accepted  -- The reason, where the settings accept a regression.
FROM changes;
