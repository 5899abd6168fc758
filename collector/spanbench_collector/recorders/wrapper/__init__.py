"""Captures an unchanged agent that spanbench starts."""
