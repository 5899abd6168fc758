"""The one error that users see, and remarks that are safe to print."""

import contextlib
import re
import sys

# Control characters, the bidirectional overrides, and what is no character at all.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_warned: set[str] = set()


class InputError(ValueError):
    """Bad input. The message says where, what and what next; commands print it and exit 2."""


class ExitCodes:
    cannot_judge = 2  # For bad input and our own faults too. `check --bisect` changes it.


def printable(text: str) -> str:
    """Keep text on one line and spell out whatever a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def remark(message: str) -> None:
    """Print one line on stderr. A closed stderr is no reason to fail."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError, ValueError):
            print(printable(message), file=sys.stderr, flush=True)


def warn_once(message: str, key: str | None = None) -> None:
    """Warn from inside someone else's process: once for each key, however often it happens."""
    if (key or message) not in _warned:
        _warned.add(key or message)
        remark(f"spanbench: {message}")
