"""Runs gathered, and set side by side: what the other findings are built from."""
