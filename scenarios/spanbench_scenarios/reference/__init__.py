"""The corpus's agent and index. Each is a script that is run by its path, never imported."""
