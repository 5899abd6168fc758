-- One row per span. A span that was logged twice counts once, and a correction replaces what it corrects.
-- Reads: _spans
CREATE VIEW spans AS
SELECT
    run_id,          -- The run it belongs to; null for HTTP measurements and spans outside any run.
    kind,            -- What it stands for, such as tool, llm, mark or run; null for a span that is only kept.
    trace_id,        -- In hex.
    span_id,         -- In hex.
    parent_span_id,  -- Null for a root.
    name,            -- As its source named it.
    scope,           -- The instrumentation that made it.
    make_timestamp(start_ns // 1000) AS timestamp,  -- Its start, in UTC like every time here.
    start_ns,        -- Nanoseconds since 1970. A stand-in where the attribute spanbench.timing says so.
    end_ns,          -- Likewise.
    is_error,        -- Whether its status is an error.
    attribute_map(keys, texts) AS attributes,  -- Every attribute as text, lists as JSON: attributes['http.request.method'].
    attribute_map(
        json_extract_string(coalesce(try_cast(resource AS JSON), '[]'), '$[*].key'),
        list_transform(json_extract(coalesce(try_cast(resource AS JSON), '[]'), '$[*]'), lambda entry: plain_value(json_extract_string(entry, '$.value.*')[1]))
    ) AS resource,   -- The resource's attributes, likewise.
    digest           -- 64 bits of the MD5 of its log line.
FROM _spans;
