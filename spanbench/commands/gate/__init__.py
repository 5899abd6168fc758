"""The HTTP gate's commands."""
