-- One row per run: the run record. A mode named warm or *_warm leaves setup out of every time and count.
-- Reads: _run_facts, _run_labels
CREATE VIEW runs AS
SELECT
    run_id,                                                          -- Sixteen hex digits.
    coalesce(attributes['spanbench.scenario.id'], 'unknown') AS scenario_id,  -- The scenario.
    attributes['spanbench.scenario.name'] AS scenario_name,          -- Its title.
    text_list(attributes['spanbench.scenario.tags']) AS tags,        -- Its tags.
    mode,                                                            -- Such as manual, m1nd_cold or m1nd_warm.
    attributes['spanbench.run.revision'] AS revision,                -- The label, else the git commit.
    attributes['vcs.ref.head.revision'] AS commit,                   -- The git commit it was made at.
    if(start_is_known, make_timestamp(start_ns // 1000), NULL) AS started_at,  -- When it began.
    status,                                                          -- ok, failed or incomplete.
    origin,                                                          -- live, imported or declared (typed-in times).
    coalesce(amount(attributes['spanbench.stated.wall_ms']), wall_ms) AS wall_ms,     -- From start to end.
    coalesce(amount(attributes['spanbench.stated.setup_ms']), setup_ms) AS setup_ms,  -- Time in setup, in any mode; null if none was seen.
    answer_ms AS time_to_first_good_answer_ms,                       -- To its mark, else to the end of the first call that surfaced expected evidence.
    proof_ms AS time_to_full_proof_ms,                               -- To its mark, else to the end of the call that completed the evidence.
    quality AS answer_quality,                                       -- low, medium, high or very_high: as marked, else from expect.answer, or from the evidence that a plan reached.
    coalesce(marked_plan_change OR attributes['spanbench.plan_changed'] = 'true', false
    ) AS plan_changed,                                               -- Whether that was marked or given.
    tool_calls,                                                      -- Each real call once.
    tool_errors,                                                     -- Those that failed.
    coalesce(whole_count(attributes['spanbench.stated.llm_calls']), llm_calls) AS llm_calls,  -- Replies of a model.
    files_opened,                                                    -- Distinct files read successfully.
    repeat_reads,                                                    -- Successful reads, minus that number.
    files_surfaced,                                                  -- Distinct files read or named in a result.
    repeat_surfaces,                                                 -- All such entries, minus that number.
    search_iterations,                                               -- Calls of kind search.
    chars_surfaced,                                                  -- Code points that tools handed the model, errors included.
    (chars_surfaced + 3) // 4 AS token_proxy,                        -- A quarter of that, rounded up.
    coalesce(whole_count(attributes['spanbench.stated.input_tokens']), input_tokens) AS input_tokens,  -- As reported, cache reads and writes included.
    coalesce(whole_count(attributes['spanbench.stated.cached_tokens']), cached_tokens) AS cached_tokens,  -- Cache reads.
    coalesce(whole_count(attributes['spanbench.stated.output_tokens']), output_tokens) AS output_tokens,  -- As reported, reasoning included.
    tool_schema_chars,                                               -- Size of all the tools that were offered; no part of chars_surfaced.
    if(len(reasons) = 0, 'public-claim-worthy', 'internal-only') AS claim,  -- public-claim-worthy or internal-only.
    worded(reasons) AS claim_reasons,                                -- Why it is internal.
    attributes['spanbench.stated.claim'] AS declared_claim,          -- What the source itself claimed.
    internal,                                                        -- The user's reason to keep it internal.
    nullif(concat_ws(chr(10), attributes['spanbench.notes'], marked_notes), '') AS notes,  -- As given or marked.
    list_sort(list_distinct(worded(doubts))) AS caveats,             -- What was missing, redacted, cut short or merged.
    instruction_chars,                                               -- Size of the MCP servers' instructions.
    CASE WHEN chars_surfaced IS NOT NULL THEN
        try_cast(((tool_calls::HUGEINT + 1) * (tool_schema_chars + instruction_chars) + resent_chars + 3) // 4 AS BIGINT)
    END AS context_proxy,                                            -- Tokens that a model reads over the run, if each turn resends the schemas, instructions and results so far.
    empty_results,                                                   -- Calls that succeeded and returned nothing.
    round(100 * evidence_share, 2) AS evidence_pct,                  -- How much of the expected evidence it surfaced.
    driver,                                                          -- plan or model where spanbench made the calls, script where it played the model.
    attributes['spanbench.run.plan_digest'] AS plan_digest,          -- Changes with the planned calls or the answer key.
    coalesce(servers, []) AS servers,                                -- The MCP servers' names and versions, as they gave them.
    coalesce(models, []) AS models,                                  -- The models that replied.
    attributes['spanbench.run.problem'] AS problem,                  -- Why it failed, where spanbench ran it.
    attributes['spanbench.run.is_base'] IS NOT NULL AS is_base,      -- Whether it was made at the ref of --base, only to be compared with.
    coalesce(whole_count(attributes['spanbench.stated.input_tokens']), input_tokens, known_input) AS known_input_tokens,  -- The sum of the parts that are known: a lower bound where input_tokens is null.
    coalesce(whole_count(attributes['spanbench.stated.output_tokens']), output_tokens, known_output) AS known_output_tokens,  -- Likewise.
    known_chars AS known_chars_surfaced,                             -- Likewise.
    (known_chars + 3) // 4 AS known_token_proxy,                     -- Likewise.
    coalesce(unsized, tool_calls) AS unsized_calls,                  -- Tool calls whose result has no known size.
    unmetered AS unmetered_calls,                                      -- Model calls that lack their usage, or a part of it.
    coalesce(lost, 0) AS lost_records,                               -- Records that were lost on the way, or could not be read.
    coalesce(has_unread, false) AS has_unread,                       -- Whether its source holds calls that are not read, or lacks their usage.
    cache_write_tokens,                                              -- The part of the input that was written to the cache.
    project,                                                         -- The folder that it worked in; for an agent's worktree, the checkout that holds it.
    agent,                                                           -- The program that wrote its transcript.
    if(is_all_priced AND lost IS NULL AND has_unread IS NOT TRUE, known_cost, NULL) AS cost_usd,  -- What its model calls cost at list prices.
    known_cost AS known_cost_usd,                                    -- The sum of the parts that are known and priced.
    missed_evidence,                                                 -- The expected files and facts that it did not surface.
    structured_proxy,                                                -- The token proxy for a client that hands the model structuredContent in place of the text.
    round(whole_count(attributes['spanbench.run.server_memory_bytes']) / 1e6, 1) AS server_memory_mb,  -- What the MCP server that spanbench started held after the calls.
    amount(attributes['spanbench.run.server_start_ms']) AS server_start_ms,  -- How long that server took to start and list its tools, in any mode.
    CASE WHEN server_memory_mb + before_mb IS NOT NULL THEN round(greatest(server_memory_mb - before_mb, 0), 1)
    END AS server_growth_mb  -- How much of that memory the run's calls added.
FROM _run_facts JOIN (SELECT run_id, project, agent FROM _run_labels) USING (run_id);
