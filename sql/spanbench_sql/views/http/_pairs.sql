-- One row per check: what is to be judged against what. `analyze compare` and periods put their own pairs here.
-- Reads: spans
CREATE VIEW _pairs AS
SELECT
    span_id AS check_id,
    attributes['spanbench.http.measurement'] AS measurement_id,
    attributes['spanbench.http.baseline'] AS baseline_id,
    attributes['spanbench.http.baseline_file'] AS baseline_file
FROM spans
WHERE kind = 'http_check';
