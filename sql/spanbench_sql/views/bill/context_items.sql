-- One row per thing that entered a model's context. In every run, carried_tokens add up to known_input_tokens.
-- Reads: _items
CREATE VIEW context_items AS
SELECT
    run_id,                 -- The run.
    thread,                 -- main, or a subagent's conversation.
    seq AS call_seq,        -- The first model call that carried it, as seq in llm_calls.
    timestamp,              -- That call's time.
    source,                 -- start, prompt, output, tool, summary or unexplained.
    tool_seq,               -- For a tool's result, its seq in tool_events.
    tool_name,              -- Its tool.
    target,                 -- Its query, file or command.
    opened_files,           -- The files that it read.
    tokens,                 -- Its size: its share of how much the input grew.
    turns,                  -- The model calls that carried it.
    carried_tokens,         -- Its tokens in all of those.
    cost_usd                -- What they cost, with the cache; null if the model is unpriced.
FROM _items;
