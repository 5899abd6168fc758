"""Brings transcripts into the log, and corrects what an earlier import logged."""
