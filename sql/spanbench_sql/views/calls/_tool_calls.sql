-- One row per real tool call. Sightings of one tool whose times overlap form a cluster. No observer reports
-- a call twice, so a cluster holds as many calls as its busiest observer saw, and the nth of each is one call.
-- Reads: _tool_sightings
CREATE VIEW _tool_calls AS
WITH layered_runs AS (
    SELECT run_id FROM _tool_sightings GROUP BY run_id HAVING min(observer) <> max(observer)
), layered AS (
    FROM _tool_sightings SEMI JOIN layered_runs USING (run_id)
), shared_names AS (
    -- A client may put its name for an MCP server in front of the tool's: mcp__files__read, files_read.
    SELECT
        seen.run_id, seen.tool_name,
        coalesce(
            arg_max(served.tool_name, len(served.tool_name)),
            regexp_replace(seen.tool_name, '^mcp__.+__', '')
        ) AS shared_name
    FROM (SELECT DISTINCT run_id, tool_name FROM layered) AS seen
    LEFT JOIN (SELECT DISTINCT run_id, tool_name FROM layered WHERE route IN ('proxy', 'mcp')) AS served
        ON seen.run_id = served.run_id
        AND ends_with('_' || translate(seen.tool_name, '.-/:', '____'), '_' || translate(served.tool_name, '.-/:', '____'))
    GROUP BY seen.run_id, seen.tool_name
), hinted AS (
    SELECT
        own.*,
        shared_name,
        -- The MCP SDK's spans have no arguments, but they sit under a span that does.
        coalesce(own.target, parent.target, grandparent.target) AS hint,
        -- JavaScript's clock has whole milliseconds.
        own.end_ns + if(own.route = 'framework', 1000000, 0) AS reach_ns
    FROM layered AS own
    JOIN shared_names USING (run_id, tool_name)
    LEFT JOIN layered AS parent
        ON parent.run_id = own.run_id AND parent.span_id = own.parent_span_id AND own.route = 'mcp'
    LEFT JOIN layered AS grandparent
        ON grandparent.run_id = own.run_id AND grandparent.span_id = parent.parent_span_id
), gaps AS (
    SELECT *, start_ns > max(reach_ns) OVER (by_time ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS is_gap
    FROM hinted
    WINDOW by_time AS (PARTITION BY run_id, shared_name ORDER BY start_ns, span_id)
), clustered AS (
    SELECT *, count(*) FILTER (is_gap) OVER (PARTITION BY run_id, shared_name ORDER BY start_ns, span_id) AS cluster
    FROM gaps
), compared AS (
    SELECT
        *,
        bool_and(hint IS NOT NULL) OVER (PARTITION BY run_id, shared_name, cluster) AS has_hints,
        count(DISTINCT observer) OVER (PARTITION BY run_id, shared_name, cluster, hint) AS observers_of_hint,
        count(*) FILTER (is_error) OVER (PARTITION BY run_id, shared_name, cluster, observer) AS errors_seen
    FROM clustered
), agreed AS (
    SELECT *, min(errors_seen) OVER layers = max(errors_seen) OVER layers AS errors_agree
    FROM compared
    WINDOW layers AS (PARTITION BY run_id, shared_name, cluster)
), numbered AS (
    SELECT
        *,
        -- Calls in flight together are paired by target where all have one, else by time. Layers may see them
        -- start in another order, so where all saw as many failures, those are paired with each other.
        row_number() OVER (
            PARTITION BY run_id, shared_name, cluster, observer
            ORDER BY if(has_hints, observers_of_hint, 0) DESC, if(has_hints, hint, ''),
                errors_agree AND is_error, start_ns, position, span_id
        ) AS nth,
        -- The layer nearest the agent has the best clock; the wire has what the model was really handed.
        (coalesce(list_position(['api', 'framework', 'proxy', 'mcp', 'wire'], route), 9), start_ns, span_id) AS by_clock,
        (coalesce(list_position(['wire', 'api', 'framework', 'proxy'], route), 9), start_ns, span_id) AS by_size,
        (NOT files_are_known, payload_chars IS NULL, by_clock) AS by_files
    FROM agreed
)
SELECT * EXCLUDE (parent_span_id, observer), 1 AS sightings
FROM _tool_sightings ANTI JOIN layered_runs USING (run_id)
UNION ALL BY NAME
SELECT
    run_id,
    arg_min(span_id, by_clock) AS span_id,
    arg_min(start_ns, by_clock) AS start_ns,
    arg_min(end_ns, by_clock) AS end_ns,
    arg_min(route, by_clock) AS route,
    arg_min(timing, by_clock) AS timing,
    arg_min(tool_name, by_clock) AS tool_name,
    arg_min(kind, by_files) AS kind,
    arg_min(action, by_files) AS action,
    arg_min(thread, by_size) AS thread,
    arg_min(target, by_clock) AS target,
    arg_min(payload_chars, by_size) AS payload_chars,
    arg_min_null(opened_files, by_files) AS opened_files,
    arg_min_null(surfaced_files, by_files) AS surfaced_files,
    arg_min(facts_found, by_size) AS facts_found,
    -- A layer that has the arguments, or the whole MCP result, knows better than one that lacks them.
    arg_min(echoed, by_size) AS echoed,
    arg_min(text_only, by_size) AS text_only,
    max(structured_chars) AS structured_chars,
    arg_min(is_empty, by_size) AS is_empty,
    any_value(missed) AS missed,
    arg_min_null(position, by_clock) AS position,
    bool_or(files_are_known) AS files_are_known,
    bool_or(is_error) AS is_error,
    bool_or(is_setup) AS is_setup,
    count(*) AS sightings
FROM numbered
GROUP BY run_id, shared_name, cluster, nth;
