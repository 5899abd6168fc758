-- One row per request whose work the server's spans or its database told us, with that work.
-- Reads: _spans
CREATE VIEW _traced_requests AS
SELECT
    span_id,
    attribute(keys, texts, 'spanbench.http.measurement') AS measurement_id,
    try(from_json(
        attribute(keys, texts, 'spanbench.http.server_work'),
        '[{"kind": "VARCHAR", "operation": "VARCHAR", "count": "UINTEGER", "self_ms": "DOUBLE", "caller": "VARCHAR",
            "rows": "UBIGINT", "blocks": "UBIGINT", "plan": "VARCHAR", "access": "MAP(VARCHAR, VARCHAR)"}]'
    )) AS work,
    coalesce(list_sum([entry.count FOR entry IN work IF entry.kind = 'db']), 0)::BIGINT AS db_queries,
    CASE WHEN attribute(keys, texts, 'spanbench.http.has_no_spans') IS NULL
        THEN coalesce(list_sum([entry.count FOR entry IN work IF entry.kind = 'call']), 0)::BIGINT END AS outgoing_calls
FROM _spans
WHERE kind = 'http_request' AND work IS NOT NULL;
