"""Commits the files that a command wrote to a brain that is its own git repository."""

import os
import subprocess
from pathlib import Path

from spanbench_core.errors import remark

# Inside a git hook these name the project's repository, not the brain's.
_OTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def commit_files(brain: Path, written: list[Path], message: str) -> None:
    """Whatever else is staged or changed stays so. A failure is a remark, and never changes the verdict."""
    root = brain.resolve()
    inside = [path.resolve() for path in written if path.resolve().is_relative_to(root)]
    if not inside or not (root / ".git").exists():
        return
    try:
        # This leaves out what the brain ignores, which `git add` would refuse.
        names = _git(root, "ls-files", "-z", "--others", "--modified", "--exclude-standard", "--", *inside)
        if files := [os.fsdecode(name) for name in names.split(b"\0") if name]:
            _git(root, "add", "--", *files)
            _git(root, "commit", "--quiet", "--message", message, "--", *files)
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        remark(f"{brain}: the files are written but not committed ({reason}). Commit them yourself.")
    except (OSError, subprocess.TimeoutExpired):
        remark(f"{brain}: the files are written but not committed, as git is missing or hangs.")


def _git(root: Path, *arguments: str | Path) -> bytes:
    return subprocess.run(
        ["git", "--literal-pathspecs", *arguments],
        cwd=root,
        env={name: value for name, value in os.environ.items() if name not in _OTHER_REPOSITORY},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=60,
    ).stdout
