-- One row per outlier and metric: a run among its scenario's runs, or a scenario among a mode's scenarios.
-- Among five values or more, its modified z-score (Iglewicz and Hoaglin) is over 3.5, and it is more than
-- 25% from the median. Where the median absolute deviation is 0, the mean one takes its place.
-- Reads: _current_runs
CREATE VIEW outliers AS
WITH readings AS (
    UNPIVOT (
        SELECT scenario_id, mode, run_id, COLUMNS(lambda name: name IN outlier_metrics())::DOUBLE
        FROM _current_runs WHERE status = 'ok'
    ) ON COLUMNS(* EXCLUDE (scenario_id, mode, run_id)) INTO NAME metric VALUE value
), medians AS (
    SELECT scenario_id, mode, metric, median(value) AS value FROM readings GROUP BY ALL
), points AS (
    SELECT *, scenario_id AS peers, value AS x FROM readings
    UNION ALL BY NAME
    SELECT own.* REPLACE (own.value / base.value AS value), ln(own.value / base.value) AS x
    FROM medians AS own JOIN medians AS base USING (scenario_id, metric)
    WHERE base.mode = baseline_mode() AND own.mode <> base.mode AND own.value > 0 AND base.value > 0
), centred AS (
    SELECT *, median(x) OVER (PARTITION BY peers, mode, metric) AS centre FROM points
), spreads AS (
    SELECT
        peers, mode, metric,
        coalesce(
            nullif(median(abs(x - centre)), 0) / 0.6745,
            -- Summed in order, so that the last digit does not depend on threads.
            nullif(list_avg(list_sort(list(abs(x - centre)))), 0) * 1.253314
        ) AS spread
    FROM centred
    GROUP BY ALL
    HAVING count(*) >= 5
), scored AS (
    SELECT centred.*, (x - centre) / spread AS z, if(run_id IS NULL, exp(centre), centre) AS usual
    FROM centred JOIN spreads
        ON centred.peers IS NOT DISTINCT FROM spreads.peers AND centred.mode = spreads.mode AND centred.metric = spreads.metric
)
SELECT
    scenario_id,               -- The scenario.
    mode,                      -- The mode.
    run_id,                    -- The run; null when the scenario is the outlier.
    metric,                    -- A column of runs, such as token_proxy.
    round(value, 6) AS value,  -- The run's figure, or the scenario's ratio of candidate to baseline.
    round(usual, 6) AS median, -- The same for the middle of its peers.
    round(z, 2) AS score       -- The modified z-score; for a scenario, of the ratio's logarithm.
FROM scored
WHERE abs(z) > 3.5 AND abs(value - usual) > 0.25 * usual;
