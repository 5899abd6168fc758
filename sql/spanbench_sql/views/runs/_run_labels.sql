-- One row per run: what spending is grouped by. It takes far less work than the whole record.
-- Reads: _run_headers, _run_gaps
CREATE VIEW _run_labels AS
SELECT
    run_id,
    mode,
    regexp_replace(repo, '[/\\]\.claude[/\\]worktrees[/\\].*', '') AS project,
    nullif(split_part(attributes['spanbench.import.session'], ':', 1), '') AS agent,
    coalesce(lost, 0) AS lost_records,
    coalesce(has_unread, false) AS has_unread
FROM _run_headers LEFT JOIN _run_gaps USING (run_id);
