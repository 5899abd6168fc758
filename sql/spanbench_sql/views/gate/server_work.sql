-- One row per route's measurement and thing that the server did for it, by its spans and its database.
-- Reads: _traced_requests
CREATE VIEW server_work AS
WITH entries AS (
    SELECT measurement_id, requests, unnest(work, max_depth := 2)
    FROM (SELECT *, count(*) OVER (PARTITION BY measurement_id) AS requests FROM _traced_requests)
)
SELECT
    measurement_id,  -- The measurement.
    kind,  -- db for a query, call for an outgoing call, or other.
    operation,  -- The statement or address without its values, else the span's name.
    round(sum(count) / requests, 1) AS per_request,  -- How often, as a mean.
    round(sum(self_ms ORDER BY self_ms) / requests, 3) AS self_ms,  -- Its mean time in a request, less that of the spans inside it.
    min(caller) AS caller  -- The file and line that ran a query, where that is known.
FROM entries
WHERE kind IS NOT NULL AND operation IS NOT NULL
GROUP BY measurement_id, kind, operation, requests;
