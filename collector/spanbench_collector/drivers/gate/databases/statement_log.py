"""Statements as they were sent to a server of our own.

pg_stat_statements drops their constants, and without those no index on an expression or on some of the rows applies.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import IO

import psycopg

from spanbench_core.reading import decode
from .plans import Connection

SETTINGS = {"log_line_prefix": "%Q ", "log_parameter_max_length": "0"}  # PostgreSQL 13 has no %Q.
_ENTRY = re.compile(rb"^(-?\d+) LOG:  duration: \S+ ms  \w+[^:\n]*: (.*(?:\n\t.*)*)", re.M)


@contextlib.contextmanager
def logging_statements(link: Connection, output: IO[bytes]) -> Iterator[Callable[[], dict[int, str]]]:
    """A function that gives, by query id, a text of each that ran since it was last called."""
    position = output.seek(0, os.SEEK_END)

    def since_last() -> dict[int, str]:
        nonlocal position
        output.seek(position)
        position += len(logged := output.read())
        return {int(number): decode(text) for number, text in _ENTRY.findall(logged)}

    _set_least_ms(link, 0)
    try:
        yield since_last
    finally:
        _set_least_ms(link, -1)


def _set_least_ms(link: Connection, ms: int) -> None:
    with contextlib.suppress(psycopg.Error):
        link.execute(f"ALTER SYSTEM SET log_min_duration_statement = {ms}")
        link.execute("SELECT pg_reload_conf()")
