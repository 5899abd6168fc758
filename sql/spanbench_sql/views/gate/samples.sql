-- One row per sample that a page or route was judged by.
-- Reads: _measurements
CREATE VIEW samples AS
WITH lists AS (
    SELECT *, unnest(map_entries(samples), recursive := true) FROM _measurements WHERE source_file IS NULL
)
SELECT
    service_report_id AS check_id,  -- The check or baseline of the whole service; null for a page.
    if(purpose = 'check', 'head', 'base') AS side,  -- base or head.
    coalesce(name, url) AS case_name,  -- The page, the route, or assets.
    measurement_id,  -- That side's measurement of it.
    key AS metric,  -- Such as total_ms or db_queries.
    generate_subscripts(lists.value, 1) AS seq,  -- Tells a metric's samples apart. Times and counts are sorted.
    unnest(lists.value) AS value  -- In the metric's unit. For error_pct, 1 is a reply that failed and 0 one that did not.
FROM (SELECT * REPLACE (present(value) AS value) FROM lists) AS lists;
