"""Masks credentials and drops content, before anything is written."""
