"""One spelling for each file, so that two reads of it count as one file read twice."""

import functools
import posixpath
import re
import unicodedata

_DRIVE = re.compile(r"/?([A-Za-z]):/")


@functools.lru_cache(maxsize=4096)
def repo_path(path: str, repo: str | None = None, cwd: str | None = None) -> str:
    """A path relative to the repo where it lies inside it, with forward slashes.

    A relative path starts at `cwd` when that is known. It is all text: an imported run's files
    are on another machine.
    """
    path = _tidy(path)
    if cwd and not _is_absolute(path):
        path = _tidy(f"{cwd}/{path}")
    if repo and path.startswith(root := _tidy(repo).rstrip("/") + "/"):
        return path[len(root) :]
    return path


def _tidy(path: str) -> str:
    path = unicodedata.normalize("NFC", path)  # macOS may list "é" as two characters.
    path = path.strip().removeprefix("file://").replace("\\", "/")
    if drive := _DRIVE.match(path):
        path = f"{drive[1].upper()}:/{path[drive.end() :]}"
    return posixpath.normpath(path)


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "~")) or _DRIVE.match(path) is not None
