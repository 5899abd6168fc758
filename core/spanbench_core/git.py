"""Runs git, and names the commit that a measurement is made at."""

import contextlib
import os
import subprocess
from pathlib import Path

# Inside a git hook these name the project's repository, whichever folder git is run in.
OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def git(*words: str | Path, folder: Path | None = None, timeout_s: float = 60) -> bytes:
    """Its stdout. Raises OSError or a SubprocessError."""
    given = {name: value for name, value in os.environ.items() if not folder or name not in OTHER_REPOSITORY}
    command: list[str | Path] = ["git", "--literal-pathspecs", *words]
    return subprocess.check_output(
        command, cwd=folder, env=given, input=b"", stderr=subprocess.PIPE, timeout=timeout_s
    )


def branch_name() -> str | None:
    """The one that is checked out. GitHub checks a pull request out on none, and names its branch instead."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return git("symbolic-ref", "--short", "HEAD", timeout_s=10).decode(errors="replace").strip()
    return os.environ.get("GITHUB_HEAD_REF") or None


def commit_of(ref: str = "HEAD") -> str | None:
    """The commit that a ref names in the current folder's repository; None when there is none."""
    try:
        named = git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}", timeout_s=10)
        return named.decode().strip()
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
