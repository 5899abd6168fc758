-- One row per line of the file $path that is not blank. A line that cannot count has a `problem`.
-- It is found before anything is unnested, which would hide it.
WITH lines AS (
    SELECT
        row_number() OVER () AS line_index,
        md5_number_lower(json) AS digest,
        from_json(json, '{"resourceSpans": [{
            "resource": {"attributes": [{"key": "VARCHAR", "value": {
                "stringValue": "VARCHAR", "intValue": "VARCHAR", "doubleValue": "VARCHAR", "boolValue": "VARCHAR",
                "arrayValue": "JSON"}}]},
            "scopeSpans": [{"scope": {"name": "VARCHAR"}, "spans": [{
                "traceId": "VARCHAR", "spanId": "VARCHAR", "parentSpanId": "VARCHAR", "name": "VARCHAR",
                "startTimeUnixNano": "BIGINT", "endTimeUnixNano": "BIGINT", "status": {"code": "VARCHAR"},
                "attributes": [{"key": "VARCHAR", "value": {
                    "stringValue": "VARCHAR", "intValue": "VARCHAR", "doubleValue": "VARCHAR", "boolValue": "VARCHAR",
                    "bytesValue": "VARCHAR", "kvlistValue": "VARCHAR",
                    "arrayValue": {"values": [{
                        "stringValue": "VARCHAR", "intValue": "VARCHAR", "doubleValue": "VARCHAR", "boolValue": "VARCHAR"
                    }]}}}]}]}]}]}').resourceSpans AS batches
    FROM read_ndjson_objects($path, ignore_errors = true, hive_partitioning = false)
), batches AS (
    SELECT line_index, digest, len(batches) AS batch_count, batches[1] AS batch FROM lines
), scopes AS (
    SELECT
        line_index, digest, batch_count * len(batch.scopeSpans) AS scope_count,
        batch.resource.attributes AS resource, batch.scopeSpans[1] AS scope
    FROM batches
), bodies AS (
    SELECT
        line_index, digest, scope_count * len(scope.spans) AS span_count,
        resource, scope.scope.name AS scope, scope.spans[1] AS span
    FROM scopes
), flat AS (
    SELECT
        * EXCLUDE (resource, span),
        span.traceId AS trace_id,
        span.spanId AS span_id,
        nullif(span.parentSpanId, '') AS parent_span_id,
        span.name AS name,
        span.startTimeUnixNano AS start_ns,
        span.endTimeUnixNano AS end_ns,
        coalesce(span.status.code IN ('2', 'STATUS_CODE_ERROR'), false) AS is_error,
        -- A map refuses a missing or repeated key.
        try(map_from_entries(list_transform(coalesce(span.attributes, []), lambda a: (a.key, coalesce(
            a.value.stringValue, a.value.intValue, a.value.doubleValue, a.value.boolValue,
            CASE WHEN a.value.arrayValue IS NOT NULL THEN to_json(list_transform(
                coalesce(a.value.arrayValue.values, []),
                lambda item: coalesce(item.stringValue, item.intValue, item.doubleValue, item.boolValue)
            ))::VARCHAR END,
            a.value.bytesValue, a.value.kvlistValue
        ))))) AS attributes,
        try(map_from_entries(list_transform(coalesce(resource, []), lambda a: (a.key, coalesce(
            a.value.stringValue, a.value.intValue, a.value.doubleValue, a.value.boolValue,
            json_extract(a.value.arrayValue, '$.values[*].*')::JSON::VARCHAR
        ))))) AS resource
    FROM bodies
)
SELECT
    * EXCLUDE (span_count),
    attributes['spanbench.run.id'] AS run_id,
    attributes['spanbench.kind'] AS kind,
    coalesce(try_cast(attributes['spanbench.sequence'] AS BIGINT), 0) AS sequence,
    coalesce(attributes['spanbench.retracted'] = 'true', false) AS is_retracted,
    try_cast(resource['spanbench.format'] AS BIGINT) AS format_version,
    CASE
        WHEN digest IS NULL THEN 'is cut short or is not JSON'
        WHEN span_count > 1 THEN 'holds several spans; add such a file with `spanbench import`'
        WHEN span_count IS DISTINCT FROM 1 THEN 'holds no OTLP span'
        WHEN trace_id IS NULL OR span_id IS NULL THEN 'has a span with no id'
        WHEN (0 <= start_ns AND start_ns <= end_ns AND end_ns < 1::BIGINT << 62) IS NOT TRUE
            THEN 'has a span whose times are missing or impossible'
        WHEN attributes IS NULL OR resource IS NULL THEN 'has an attribute whose key is missing or repeated'
    END AS problem
FROM flat
