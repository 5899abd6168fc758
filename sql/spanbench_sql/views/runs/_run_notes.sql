-- One row per run and note, so that notes can be added up over runs and told apart without reading their words.
-- Reads: _run_facts
CREATE VIEW _run_notes AS
SELECT run_id, true AS is_reason, unnest(reasons, recursive := true) FROM _run_facts
UNION ALL
SELECT run_id, false, unnest(doubts, recursive := true) FROM _run_facts;
