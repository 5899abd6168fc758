-- One row per span. A span that was logged twice counts once, and a correction replaces what it corrects.
CREATE VIEW spans AS
WITH repeated AS (
    -- Sorting whole rows is slow, so only the few that may repeat are sorted.
    SELECT hash(run_id, trace_id, span_id) AS ids FROM _log_spans GROUP BY ids HAVING count(*) > 1
), latest AS (
    FROM _log_spans ANTI JOIN repeated ON ids = hash(run_id, trace_id, span_id)
    UNION ALL
    FROM _log_spans SEMI JOIN repeated ON ids = hash(run_id, trace_id, span_id)
    QUALIFY row_number() OVER (
        PARTITION BY run_id, trace_id, span_id ORDER BY sequence DESC, end_ns DESC, digest
    ) = 1
)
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
    attributes,      -- Every attribute as text, lists as JSON: attributes['http.request.method'].
    resource,        -- The resource's attributes, likewise.
    digest           -- 64 bits of the MD5 of its log line.
FROM latest
WHERE NOT is_retracted;
