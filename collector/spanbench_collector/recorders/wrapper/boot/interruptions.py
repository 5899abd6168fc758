"""Tells the agent's own exceptions from ours, where its signal handler raised one in the middle of our code."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


def is_from_signal_handler(error: BaseException) -> bool:
    """A handler is the one kind of function that is handed the frame that it interrupted."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        interrupted, entry = entry.tb_frame, entry.tb_next
        for value in list(entry.tb_frame.f_locals.values()):
            if value is interrupted or (type(value) is tuple and any(item is interrupted for item in value)):
                return True
    return False


@contextmanager
def ignoring(kind: type[Exception]) -> Iterator[None]:
    """Like `suppress`, which would also swallow an alarm's TimeoutError, since that is an OSError."""
    try:
        yield
    except kind as error:
        if is_from_signal_handler(error):
            raise
