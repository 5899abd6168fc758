-- One row per HTTP request that the gate made, but for those of a load.
-- Reads: spans
CREATE VIEW http_samples AS
SELECT
    span_id AS sample_id,  -- The request's span.
    attributes['spanbench.http.measurement'] AS measurement_id,  -- The measurement that it belongs to.
    timestamp,  -- When it began.
    start_ns,  -- The same, in nanoseconds since 1970.
    attributes['spanbench.http.role'] AS role,  -- sample, warmup, traced, compared, redirect, or for a bundle page and asset.
    attributes['http.request.method'] AS method,  -- Such as GET.
    attributes['url.full'] AS url,  -- With credentials masked.
    whole_count(attributes['http.response.status_code']) AS status,  -- Null without a reply.
    amount(attributes['spanbench.http.ttfb_ms']) AS ttfb_ms,  -- To the first byte, redirects included.
    amount(attributes['spanbench.http.total_ms']) AS total_ms,  -- To the last byte; null if it never came.
    amount(attributes['spanbench.http.connect_ms']) AS connect_ms,  -- Name lookup and TCP handshake.
    amount(attributes['spanbench.http.tls_ms']) AS tls_ms,  -- The TLS handshake alone.
    whole_count(attributes['http.response.body.size']) AS size_bytes,  -- Body bytes received, not decompressed.
    attributes['spanbench.http.content_type'] AS content_type,  -- Such as text/html, or none.
    attributes['spanbench.http.content_encoding'] AS content_encoding,  -- Such as gzip.
    attributes['spanbench.http.asset'] AS asset,  -- An asset's path, with * for its content hash.
    attributes['error.type'] AS error_type,  -- timeout, connection, status, expect or bundle; null when all went well.
    attributes['spanbench.http.problem'] AS problem  -- The same, in words.
FROM spans
WHERE kind = 'http_request';
