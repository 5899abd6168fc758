-- The fields of each line of the file $path that is not blank, whatever it holds.
WITH lines AS (
    SELECT
        row_number() OVER () AS line_index,
        json,
        json_extract_string(json, [
            '$.resourceSpans[0].scopeSpans[0].spans[0].traceId',
            '$.resourceSpans[0].scopeSpans[0].spans[0].spanId',
            '$.resourceSpans[0].scopeSpans[0].spans[0].parentSpanId',
            '$.resourceSpans[0].scopeSpans[0].spans[0].name',
            '$.resourceSpans[0].scopeSpans[0].spans[0].startTimeUnixNano',
            '$.resourceSpans[0].scopeSpans[0].spans[0].endTimeUnixNano',
            '$.resourceSpans[0].scopeSpans[0].spans[0].status.code',
            '$.resourceSpans[0].scopeSpans[0].scope.name',
            '$.resourceSpans[0].resource.attributes',
            '$.resourceSpans[1]',
            '$.resourceSpans[0].scopeSpans[1]',
            '$.resourceSpans[0].scopeSpans[0].spans[1]'
        ]) AS field,
        json_extract_string(json, '$.resourceSpans[0].scopeSpans[0].spans[0].attributes[*].key') AS keys,
        json_extract_string(json, '$.resourceSpans[0].scopeSpans[0].spans[0].attributes[*].value.*') AS given
    FROM read_ndjson_objects($path, maximum_object_size = $longest, ignore_errors = true, hive_partitioning = false)
)
SELECT
    line_index,
    md5_number_lower(json) AS digest,
    field[1] AS trace_id,
    field[2] AS span_id,
    nullif(field[3], '') AS parent_span_id,
    field[4] AS name,
    try_cast(field[5] AS BIGINT) AS start_ns,
    try_cast(field[6] AS BIGINT) AS end_ns,
    coalesce(field[7] IN ('2', 'STATUS_CODE_ERROR'), false) AS is_error,
    field[8] AS scope,
    field[9] AS resource,  -- As JSON: it is the same on most lines, and seldom asked for.
    coalesce(field[10], field[11], field[12]) IS NOT NULL AS has_more_spans,
    keys,
    list_transform(given, lambda text: plain_value(text)) AS texts
FROM lines
