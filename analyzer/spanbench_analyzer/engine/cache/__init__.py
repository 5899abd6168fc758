"""The disposable Parquet cache.

A segment holds the parsed spans of some byte ranges of the log. A part holds the derived rows of
some whole runs. Neither is ever changed: when what it came from changes, it is dropped and made anew.
"""
