"""The commands that put an agent's runs into the log."""
