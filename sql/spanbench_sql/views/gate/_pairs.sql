-- One row per page or route that a check judged: what is to be judged against what.
-- Reads: spans
CREATE VIEW _pairs AS
SELECT
    span_id AS check_id,
    attributes['spanbench.http.measurement'] AS measurement_id,
    attributes['spanbench.http.baseline'] AS baseline_id,
    attributes['spanbench.http.baseline_file'] AS baseline_file
FROM spans
WHERE kind = 'http_check';
