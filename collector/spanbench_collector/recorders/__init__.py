"""The ways by which an agent's calls reach the log."""
