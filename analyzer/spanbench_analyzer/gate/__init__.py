"""The HTTP gate's results, and the files that report them."""

from spanbench_analyzer.gate.report import report_text
from spanbench_analyzer.gate.summary import HttpEntry, http_blocks, http_summary

__all__ = ["HttpEntry", "http_blocks", "http_summary", "report_text"]
