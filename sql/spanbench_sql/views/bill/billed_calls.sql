-- One row per model call that counts, with its cost at list prices. A run whose source states only its totals has
-- one row for those. A run that may have made calls, of which none could be read, has one with a call_count of 0.
-- A scripted run spent nothing, and has none.
-- Reads: _priced_calls
CREATE VIEW billed_calls AS
SELECT
    run_id,              -- The run.
    seq,                 -- As in llm_calls.
    timestamp,           -- When it began.
    model,               -- As the source names it.
    tier,                -- As in llm_calls.
    thread,              -- Likewise.
    call_count,          -- How many replies it stands for.
    is_total,            -- Whether its source gives only a total, so that its input is no one context.
    input_tokens,        -- Cache reads and writes included.
    cached_tokens,       -- Cache reads. Where this is null, all input is priced as uncached.
    cache_write_tokens,  -- Cache writes.
    hour_write_tokens,   -- Those of them that last an hour.
    output_tokens,       -- Reasoning included.
    cache_read_rate,     -- Dollars for a million cache reads; null if the model is unpriced.
    input_usd,           -- What its input cost.
    output_usd,          -- What its output cost, with the fees for its searches.
    cost_usd,            -- Both; null if the model is unpriced or a count is unknown.
    known_usd,           -- The part that is known and priced.
    is_cut,              -- As in llm_calls.
    branch               -- Likewise.
FROM _priced_calls
WHERE is_billed(is_scripted);
