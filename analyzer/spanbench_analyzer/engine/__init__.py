"""Replays the log: the database, its cache, and which part of the log a question covers."""
