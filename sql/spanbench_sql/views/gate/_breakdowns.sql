-- One row per measurement, kind of breakdown and key.
-- Reads: spans, server_work, http_samples, _measurements
CREATE VIEW _breakdowns AS
WITH parts AS (
    SELECT measurement_id, kind, operation AS key, per_request AS value FROM server_work
    UNION ALL SELECT measurement_id, 'time', operation, self_ms FROM server_work
    UNION ALL SELECT measurement_id, 'assets', asset, size_bytes FROM http_samples WHERE role = 'asset'
    UNION ALL SELECT measurement_id, 'assets', unnest(map_entries(asset_sizes), recursive := true) FROM _measurements
    UNION ALL SELECT span_id, key, unnest(map_entries(try(from_json(value, '"MAP(VARCHAR, DOUBLE)"'))), recursive := true)
    FROM (
        SELECT span_id, unnest(prefixed(attributes, 'spanbench.breakdown.'), recursive := true) FROM spans WHERE kind = 'http_measurement'
    )
)
SELECT measurement_id, kind, key, sum(value) AS value FROM parts WHERE key IS NOT NULL AND isfinite(value) GROUP BY ALL;
