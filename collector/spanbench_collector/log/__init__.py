"""Spans, and their way in and out of the log's files."""
