"""Imports files into the log. A format is one module that follows `contract.Format`, listed here."""

from spanbench_collector.importers import run_record
from spanbench_collector.importers.contract import Format

FORMATS: list[Format] = [
    run_record,
]
