-- One row per tool call, however many layers saw it.
-- Reads: _run_headers, _setup_blocks, _tool_calls
CREATE VIEW tool_events AS
WITH placed AS (
    SELECT
        calls.*,
        coalesce(is_warm, false) AS is_warm,
        coalesce(is_setup, is_within(blocks, calls.start_ns, calls.end_ns)) AS in_setup,
        has_positions,
        text_list(echoed) || text_list(text_only) AS no_evidence,
        coalesce(ruled_kind(action), ruled_kind(tool_name), kind) AS mended_kind,
        CASE
            WHEN mended_kind = kind THEN if(files_are_known, text_list(opened_files), NULL)
            WHEN mended_kind <> 'read' THEN []
            WHEN target IS NOT NULL THEN [regexp_replace(target, '^(\./|' || regexp_escape(coalesce(repo, '.')) || '/)', '')]
        END AS mended_files
    FROM _tool_calls AS calls
    JOIN (SELECT run_id, count(position) = count(*) AS has_positions FROM _tool_calls GROUP BY run_id) USING (run_id)
    LEFT JOIN _run_headers USING (run_id)
    LEFT JOIN _setup_blocks USING (run_id)
)
SELECT
    run_id,                                          -- The run.
    row_number() OVER (
        PARTITION BY run_id ORDER BY if(has_positions, position, 0), start_ns, position, span_id
    ) AS seq,                                        -- Its place in the run, from 1.
    CASE WHEN timing IN ('both', 'start') THEN make_timestamp(start_ns // 1000)
    END AS timestamp,                                -- When it began; null where the source has no times.
    tool_name,                                       -- As the agent called it.
    mended_kind AS kind,                             -- read, search, edit or other, by today's tool rules.
    target,                                          -- The query, file or command.
    CASE WHEN timing IN ('both', 'elapsed') THEN (end_ns - start_ns) / 1e6
    END AS elapsed_ms,                               -- How long it took.
    payload_chars,                                   -- Code points of the text that the model was handed.
    mended_files AS opened_files,                    -- Files it read, relative to the repo.
    CASE WHEN files_are_known THEN text_list(surfaced_files)
    END AS surfaced_files,                           -- Files that its result names.
    is_error,                                        -- Whether any layer saw it fail.
    is_empty AND NOT is_error AS is_empty,           -- Whether it succeeded with no text, or only such as [] or null.
    if(missed IS NULL, NULL, text_list(missed)
    ) AS missed,                                     -- What its plan expected and its result lacked; null if it expected nothing.
    in_setup AS is_setup,                            -- Whether it is setup.
    NOT (in_setup AND is_warm) AS is_counted,        -- False for setup in a warm mode.
    list_filter(text_list(facts_found), lambda fact: NOT list_contains(no_evidence, fact)
    ) AS facts_found,                                -- The scenario's expected facts that its result proved.
    route,                                           -- How it was seen: api, framework, proxy, wire, and so on.
    sightings,                                       -- How many layers saw it.
    span_id,                                         -- The span that its times come from.
    start_ns,                                        -- As in spans.
    end_ns,                                          -- As in spans.
    coalesce(thread, 'main') AS thread,              -- main, or a subagent's conversation.
    position,                                        -- Its place among its transcript's records.
    structured_chars,                                -- The size of its structuredContent: 0 if it had none, null if no layer saw a whole MCP result.
    no_evidence                                      -- Facts and files in its result that its own arguments held, or its structuredContent lacked.
FROM placed;
