-- One row per model in the log and price that it has had, in dollars for a million tokens. Of those that apply to
-- a call, the one of the highest rank counts. A model without a row is unpriced.
-- Reads: nothing
CREATE VIEW prices AS
SELECT
    rank,                      -- Its place among all rows.
    model,                     -- As the log names it.
    nullif(tier, '') AS tier,  -- As in llm_calls.
    since::DATE AS since,      -- The day from which it holds.
    from_minute,               -- It holds from this minute of the day, in UTC.
    to_minute,                 -- And before this one.
    above_tokens,              -- It holds for a call with more input than this.
    input,                     -- For input that is neither read from the cache nor written to it.
    cache_read,                -- For cache reads.
    cache_write,               -- For cache writes.
    cache_write_1h,            -- For cache writes that last an hour.
    output,                    -- For output.
    source,                    -- settings, free, or the version of genai-prices and its name for the model.
    nullif(provider, '') AS provider,  -- As in llm_calls.
    nullif(region, '') AS region,      -- Likewise.
    surcharges                 -- What a million of each of the units in llm_calls, or of calls, add to the above.
FROM rate_rows();
