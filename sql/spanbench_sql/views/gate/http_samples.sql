-- One row per HTTP request that the gate made, but for those of a load.
-- Reads: _spans
CREATE VIEW http_samples AS
SELECT
    span_id AS sample_id,  -- The request's span.
    attribute(keys, texts, 'spanbench.http.measurement') AS measurement_id,  -- The measurement that it belongs to.
    make_timestamp(start_ns // 1000) AS timestamp,  -- When it began.
    start_ns,  -- The same, in nanoseconds since 1970.
    attribute(keys, texts, 'spanbench.http.role') AS role,  -- sample, warmup, traced, compared, redirect, or for a bundle page and asset.
    attribute(keys, texts, 'http.request.method') AS method,  -- Such as GET.
    attribute(keys, texts, 'url.full') AS url,  -- With credentials masked.
    whole_count(attribute(keys, texts, 'http.response.status_code')) AS status,  -- Null without a reply.
    amount(attribute(keys, texts, 'spanbench.http.ttfb_ms')) AS ttfb_ms,  -- To the first byte, redirects included.
    amount(attribute(keys, texts, 'spanbench.http.total_ms')) AS total_ms,  -- To the last byte; null if it never came.
    amount(attribute(keys, texts, 'spanbench.http.connect_ms')) AS connect_ms,  -- Name lookup and TCP handshake.
    amount(attribute(keys, texts, 'spanbench.http.tls_ms')) AS tls_ms,  -- The TLS handshake alone.
    whole_count(attribute(keys, texts, 'http.response.body.size')) AS size_bytes,  -- Body bytes received, not decompressed.
    attribute(keys, texts, 'spanbench.http.content_type') AS content_type,  -- Such as text/html, or none.
    attribute(keys, texts, 'spanbench.http.content_encoding') AS content_encoding,  -- Such as gzip.
    attribute(keys, texts, 'spanbench.http.asset') AS asset,  -- An asset's path, with * for its content hash.
    attribute(keys, texts, 'error.type') AS error_type,  -- timeout, connection, status, expect or bundle; null when all went well.
    attribute(keys, texts, 'spanbench.http.problem') AS problem  -- The same, in words.
FROM _spans
WHERE kind = 'http_request';
