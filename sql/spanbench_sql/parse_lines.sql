-- One row per line that $lines has read. A line that cannot count has a `problem`. Attributes are two lists,
-- which take a third of the time of a MAP.
SELECT
    * EXCLUDE (has_more_spans),
    attribute(keys, texts, 'spanbench.run.id') AS run_id,
    attribute(keys, texts, 'spanbench.kind') AS kind,
    coalesce(try_cast(attribute(keys, texts, 'spanbench.sequence') AS BIGINT), 0) AS sequence,
    coalesce(attribute(keys, texts, 'spanbench.retracted') = 'true', false) AS is_retracted,
    CASE WHEN attribute(keys, texts, 'spanbench.route') IN ('transcript', 'hook')
        THEN hash(coalesce(attribute(keys, texts, 'spanbench.import.fingerprint'), span_id))
    END AS call_key,  -- What a session's call has in common with its copy in a fork.
    list_has_any(keys, ['spanbench.caveats', 'spanbench.lost', 'spanbench.unread']) AS has_doubts,
    CASE WHEN kind = 'llm' THEN attribute(keys, texts, 'gen_ai.request.model') END AS model_name,
    CASE WHEN kind = 'llm' THEN attribute(keys, texts, 'spanbench.llm.tier') END AS model_tier,
    CASE WHEN kind = 'llm' THEN attribute(keys, texts, 'spanbench.llm.provider') END AS model_provider,
    CASE WHEN kind = 'llm' THEN attribute(keys, texts, 'spanbench.llm.region') END AS model_region,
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
FROM ($lines
)
