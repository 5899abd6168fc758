"""Commits the files that a command wrote to a brain that is its own git repository, and says what git holds."""

import os
import subprocess
from pathlib import Path

from spanbench_core.errors import remark
from spanbench_core.git import git


def commit_files(brain: Path, written: list[Path], message: str) -> None:
    """Whatever else is staged or changed stays so. A failure is a remark, and never changes the verdict."""
    root = brain.resolve()
    inside = [path.resolve() for path in written if path.resolve().is_relative_to(root)]
    if not inside or not (root / ".git").exists():
        return
    try:
        # This leaves out what the brain ignores, which `git add` would refuse.
        changed = "--others", "--modified", "--exclude-standard"
        names = git("ls-files", "-z", *changed, "--", *inside, folder=root)
        if files := [os.fsdecode(name) for name in names.split(b"\0") if name]:
            git("add", "--", *files, folder=root)
            git("commit", "--quiet", "--message", message, "--", *files, folder=root)
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        remark(f"{brain}: the files are written but not committed ({reason}). Commit them yourself.")
    except (OSError, subprocess.TimeoutExpired):
        remark(f"{brain}: the files are written but not committed, as git is missing or hangs.")


def committed_below(folder: Path) -> set[Path]:
    """The files of a folder that git has in its index or in any commit. Empty outside a repository."""
    try:
        names = git("ls-files", "-z", folder=folder)
        names += git("log", "--all", "-z", "--name-only", "--format=", "--relative", "--", ".", folder=folder)
    except (OSError, subprocess.CalledProcessError):
        return set()
    except subprocess.TimeoutExpired:
        remark(f"{folder}: git hangs, so check yourself whether its history holds these runs.")
        return set()
    return {folder / os.fsdecode(name) for name in names.split(b"\0") if name}
