"""Report files, users' queries, and the check of a report against the log."""
