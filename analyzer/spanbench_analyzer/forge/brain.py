"""The brain: a folder per task, whose report files other programs find by their endings."""

import os
import re
import time
from pathlib import Path

from spanbench_core.errors import InputError
from spanbench_core.store import draft_beside


def task_folder(brain: Path, task: str | None = None) -> Path:
    """The given task's folder, else that of the task modified last, else that of `default`."""
    if task is not None:
        if task.strip() in ("", ".", "..") or re.search(r"[/\\\x00-\x1f]", task):
            raise InputError(
                f'--task "{task}" is not a folder name. Give the name of one in {brain / "prds"}.'
            )
        return brain / "prds" / task
    folders = [path for path in (brain / "prds").glob("[!.]*") if path.is_dir()]
    return max(folders, key=lambda path: (path.stat().st_mtime_ns, path), default=brain / "prds" / "default")


def write_report(task: Path, kind: str, text: str, time_ns: int | None = None) -> Path:
    """Write `benchmarks/<time>-<kind>.md`, whole or not at all, and never over another file.

    When the name is taken the next free second is used, so names keep their form and their order.
    """
    folder = task / "benchmarks"
    folder.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(folder / kind)
    second = (time.time_ns() if time_ns is None else time_ns) // 10**9
    try:
        draft.write_bytes(text.encode(errors="replace"))
        while not _claim(draft, path := folder / report_name(kind, second)):
            second += 1
    finally:
        draft.unlink(missing_ok=True)
    return path


def report_name(kind: str, second: int) -> str:
    return time.strftime(f"%Y%m%d-%H%M%S-{kind}.md", time.gmtime(second))


def _claim(draft: Path, path: Path) -> bool:
    try:
        try:
            os.link(draft, path)
        except OSError:  # The name is taken, or the file system has no hard links.
            path.touch(exist_ok=False)
            os.replace(draft, path)
    except FileExistsError:
        return False
    return True
