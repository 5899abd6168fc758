"""Replays the log into run records, comparisons and reports."""
