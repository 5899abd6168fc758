"""Imports files into the log. A format is one module that follows `contract.Format`, listed here."""

from . import atif, claude_code, codex, gemini, otlp_file, run_record, swe_agent
from .contract import Format

# The first that recognises a file reads it. Those with the surest signs come first.
FORMATS: list[Format] = [
    otlp_file,
    claude_code,
    codex,
    gemini,
    atif,
    swe_agent,
    run_record,
]
