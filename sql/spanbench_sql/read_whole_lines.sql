-- The same rows as read_any_lines, from one pass of the JSON parser in place of three. It fails on a file with any
-- line that is not a plain span. The parser does not hand over a line's text, so the digest takes a reader of its own.
WITH messages AS (
    SELECT
        resourceSpans[1].resource.attributes AS resource,
        resourceSpans[1].scopeSpans[1] AS scoped,
        len(resourceSpans) + len(resourceSpans[1].scopeSpans) + len(scoped['spans']) <> 3 AS has_more_spans
    FROM read_json($path, maximum_object_size = $longest, format = 'newline_delimited', auto_detect = false, records = true,
        hive_partitioning = false, columns = {'resourceSpans': 'STRUCT(
            resource STRUCT(attributes JSON),
            scopeSpans STRUCT(scope STRUCT(name VARCHAR), spans STRUCT(
                traceId VARCHAR, spanId VARCHAR, parentSpanId VARCHAR, name VARCHAR,
                startTimeUnixNano VARCHAR, endTimeUnixNano VARCHAR, status STRUCT(code VARCHAR),
                attributes STRUCT(key VARCHAR, value STRUCT(
                    stringValue VARCHAR, intValue VARCHAR, boolValue VARCHAR, doubleValue VARCHAR, arrayValue VARCHAR
                ))[]
            )[])[]
        )[]'})
), digests AS (
    SELECT if(starts_with(line, '{') AND ends_with(line, '}'), md5_number_lower(line), NULL) AS digest
    FROM read_csv($path, columns = {'line': 'VARCHAR'}, delim = chr(1), quote = '', escape = '', header = false, parallel = false,
        auto_detect = false, hive_partitioning = false, max_line_size = $longest, buffer_size = 4 * $longest + 8000000)
), lines AS (
    SELECT
        digest,
        span.traceId AS trace_id,
        span.spanId AS span_id,
        nullif(span.parentSpanId, '') AS parent_span_id,
        span.name AS name,
        try_cast(span.startTimeUnixNano AS BIGINT) AS start_ns,
        try_cast(span.endTimeUnixNano AS BIGINT) AS end_ns,
        coalesce(span.status.code IN ('2', 'STATUS_CODE_ERROR'), false) AS is_error,
        scope,
        resource::VARCHAR AS resource,
        has_more_spans,
        list_transform(span.attributes, lambda entry: entry.key) AS keys,
        list_transform(span.attributes, lambda entry: plain_value(coalesce(
            entry.value.stringValue, entry.value.intValue, entry.value.boolValue, entry.value.doubleValue, entry.value.arrayValue
        ))) AS texts
    FROM (SELECT resource, has_more_spans, scoped.scope.name AS scope, scoped.spans[1] AS span FROM messages)
    POSITIONAL JOIN digests
)
SELECT
    0::BIGINT AS line_index,  -- Only a line with a problem needs one.
    * REPLACE (if(
        digest IS NOT NULL AND NOT has_more_spans AND list_count(keys) + list_count(texts) = 2 * len(keys),
        digest, error('a line is no plain span')
    ) AS digest)
FROM lines
