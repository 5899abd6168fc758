"""Blocks for usage, the profile and the difference between two runs."""
