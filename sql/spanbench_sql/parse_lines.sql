-- One row per line of the file $path that is not blank. A line that cannot count has a `problem`.
-- Three passes by JSON path take a third of the time of from_json and a MAP, so attributes are two lists here.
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
    FROM read_ndjson_objects($path, ignore_errors = true, hive_partitioning = false)
), named AS (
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
)
SELECT
    * EXCLUDE (has_more_spans),
    attribute(keys, texts, 'spanbench.run.id') AS run_id,
    attribute(keys, texts, 'spanbench.kind') AS kind,
    coalesce(try_cast(attribute(keys, texts, 'spanbench.sequence') AS BIGINT), 0) AS sequence,
    coalesce(attribute(keys, texts, 'spanbench.retracted') = 'true', false) AS is_retracted,
    CASE WHEN attribute(keys, texts, 'spanbench.route') IN ('transcript', 'hook')
        THEN hash(coalesce(attribute(keys, texts, 'spanbench.import.fingerprint'), span_id))
    END AS call_key,  -- What a session's call has in common with its copy in a fork.
    CASE
        WHEN digest IS NULL THEN 'is cut short or is not JSON'
        WHEN has_more_spans THEN 'holds several spans; add such a file with `spanbench import`'
        WHEN coalesce(trace_id, span_id, name) IS NULL THEN 'holds no OTLP span'
        WHEN trace_id IS NULL OR span_id IS NULL THEN 'has a span with no id'
        WHEN (0 <= start_ns AND start_ns <= end_ns AND end_ns < 1::BIGINT << 62) IS NOT TRUE
            THEN 'has a span whose times are missing or impossible'
        -- The two lists would be out of step, and give one attribute another's value.
        WHEN len(keys) <> len(texts) THEN 'has an attribute with no key or no value'
    END AS problem
FROM named
