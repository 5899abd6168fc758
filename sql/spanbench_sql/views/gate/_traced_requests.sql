-- One row per request that the server sent spans for, with what they say it did.
-- Reads: spans
CREATE VIEW _traced_requests AS
SELECT
    attributes['spanbench.http.measurement'] AS measurement_id,
    try(from_json(
        attributes['spanbench.http.server_work'],
        '[{"kind": "VARCHAR", "operation": "VARCHAR", "count": "UINTEGER", "self_ms": "DOUBLE"}]'
    )) AS work,
    coalesce(list_sum([entry.count FOR entry IN work IF entry.kind = 'db']), 0)::BIGINT AS db_queries,
    coalesce(list_sum([entry.count FOR entry IN work IF entry.kind = 'call']), 0)::BIGINT AS outgoing_calls
FROM spans
WHERE kind = 'http_request' AND work IS NOT NULL;
