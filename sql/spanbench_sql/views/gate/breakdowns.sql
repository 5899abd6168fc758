-- One row per part of a figure that a page or route was measured with. A cause is the difference of two sides' parts.
-- Reads: _breakdowns, _measurements
CREATE VIEW breakdowns AS
SELECT
    service_report_id AS check_id,  -- The check or baseline of the whole service; null for a page.
    if(purpose = 'check', 'head', 'base') AS side,  -- base or head.
    coalesce(name, url) AS case_name,  -- The page, the route, or assets.
    measurement_id,  -- That side's measurement of it.
    kind,  -- db, call and other are counts for one request, time is its milliseconds, and assets are bytes.
    key,  -- The statement, span or file.
    value  -- Its part.
FROM _breakdowns JOIN _measurements USING (measurement_id);
