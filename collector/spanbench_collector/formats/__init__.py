"""Readers of what others write: span dialects, model APIs and transcripts. None touches the store."""
