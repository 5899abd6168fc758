"""Finds the absolute paths in a text: a command's word, a variable's value, a URL or a whole .env file."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, unquote

# Not inside another path, and not a URL's host or path. But sqlite:////a, file:///a and -I/a hold one.
_START = r"(?:(?<![\w.~*/\\})\]-])|(?<=://)|(?<=:///)|(?<=(?<!\w)-[A-Za-z])|(?<=:-))"
_HOME = r"~|\$HOME|\$\{HOME\}"
_REST = r"""[^\s:;,'"`=?&|<>(){}\[\]$#\0]*"""


def with_paths(text: str, origin: Path, own: Callable[[Path], Path]) -> str:
    """Each path is replaced by what `own` makes of it. Only in the name of `origin` may it have a space."""

    def replaced(found: re.Match[str]) -> str:
        is_quoted = found["quoted"] is not None
        name = re.sub(f"^(?:{_HOME})", lambda _: os.path.expanduser("~"), found[0])
        path = Path(unquote(name) if is_quoted else name)
        if (new := own(path)) == Path(os.path.normpath(path)) or new == path:
            return found[0]
        return (quote(str(new)) if is_quoted else str(new)) + "/" * found[0].endswith("/")

    return _pattern(origin).sub(replaced, text)


@functools.cache
def _pattern(origin: Path) -> re.Pattern[str]:
    plain, quoted = re.escape(str(origin)), re.escape(quote(str(origin)))
    return re.compile(rf"{_START}(?:{plain}|(?P<quoted>{quoted})|(?:{_HOME})?/(?!/)){_REST}")
