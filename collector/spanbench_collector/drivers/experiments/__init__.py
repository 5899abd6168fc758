"""Runs commands as recorded runs: one agent in the foreground, or a whole experiment."""
