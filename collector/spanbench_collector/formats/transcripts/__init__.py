"""Imports files into the log. A format is one module that follows `contract.Format`, listed here."""

from . import (
    atif,
    claude_code,
    codex,
    copilot,
    gemini,
    jaeger,
    opencode,
    otlp_file,
    pi,
    run_record,
    swe_agent,
)
from .contract import Format

# The first that recognises a file reads it. Those with the surest signs come first.
FORMATS: list[Format] = [
    otlp_file,
    jaeger,
    opencode,
    copilot,
    pi,
    claude_code,
    codex,
    gemini,
    atif,
    swe_agent,
    run_record,
]
