"""Temporary folders that take their processes and worktrees with them, at the latest when the next one is made."""

import contextlib
import json
import os
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from spanbench_collector.children.processes import GRACE_S, Child
from spanbench_collector.children.signals import undisturbed
from spanbench_core.git import git

if TYPE_CHECKING:
    import psutil

_PREFIX, _SUFFIX = "spanbench-", ".owner"
_OPEN_TO_ALL = "/tmp"
_MARK = "SPANBENCH_OWNER"
_CLOCK_SLACK_S = 1.5  # A start time counts from the time of boot, which moves when the clock is corrected.


@dataclass(frozen=True)
class Owned:
    """What belongs to the folder is noted beside it, so the folder itself may be given to another user."""

    path: Path

    @property
    def mark(self) -> dict[str, str]:
        """A process with this in its environment is ours, also once it has left its parent and its group."""
        return {_MARK: str(self.path)}

    def watch(self, child: "Child | psutil.Process") -> None:
        """It is ended with its group and its descendants, whatever it does to its environment."""
        import psutil

        with contextlib.suppress(psutil.Error):
            self._note("process", child.pid, psutil.Process(child.pid).create_time())

    def watch_children(self) -> None:
        """Those that work in this folder, for when a library has started one and keeps it to itself."""
        import psutil

        for child in psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                if Path(child.cwd()).is_relative_to(self.path):
                    self.watch(child)

    def watch_worktree(self, repository: Path, path: Path) -> None:
        self._note("worktree", str(repository), str(path))

    @property
    def _records(self) -> Path:
        return self.path.with_name(self.path.name + _SUFFIX)

    def _note(self, *entry: object) -> None:
        with open(self._records / "notes", "a") as notes:
            notes.write(json.dumps(entry) + "\n")

    def _noted(self, kind: str) -> list[Any]:
        lines = (self._records / "notes").read_text().split("\n")[:-1]  # The last may be cut short.
        return [rest for first, *rest in map(json.loads, lines) if first == kind]

    def _clear(self) -> None:
        _end(self._processes())
        _remove(self.path)  # First, since git refuses a worktree whose build replaced its .git.
        for repository, path in reversed(self._noted("worktree")):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                git("worktree", "remove", "--force", "--force", path, folder=Path(repository))

    def _processes(self) -> set["psutil.Process"]:
        import psutil

        started, found = dict(self._noted("process")), set()
        everyone, leaders = set(psutil.pids()), set()
        for pid in started.keys() & everyone:
            with contextlib.suppress(psutil.Error):
                if abs(psutil.Process(pid).create_time() - started[pid]) < _CLOCK_SLACK_S:
                    leaders.add(pid)
        for pid in everyone:
            with contextlib.suppress(psutil.Error, OSError):
                process, group = psutil.Process(pid), os.getpgid(pid) if hasattr(os, "getpgid") else pid
                if (
                    {pid, group} & leaders
                    # With its leader gone, the number of a group proves nothing by itself.
                    or (group in started.keys() - everyone and Path(process.cwd()).is_relative_to(self.path))
                    or process.environ().get(_MARK) == str(self.path)
                ):
                    found |= {process, *process.children(recursive=True)}
        return found - {psutil.Process(), *psutil.Process().parents()}


@contextlib.contextmanager
def owned_folder(is_for_other_user: bool = False) -> Iterator[Owned]:
    """A new private folder. Its owner holds a lock, which the system releases however the owner ends."""
    sweep()
    home = Path(tempfile.gettempdir()).resolve()
    is_closed = is_for_other_user and not all(
        path.stat().st_mode & stat.S_IXOTH for path in (home, *home.parents)
    )
    records = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, _OPEN_TO_ALL if is_closed else home)).resolve()
    owned = Owned(records.with_suffix(""))
    try:
        with FileLock(records / "lock"):
            owned._note("locked")  # No sweep looks at a folder that has no notes.
            owned.path.mkdir(0o700)
            try:
                yield owned
            finally:
                with undisturbed():
                    owned._clear()
    finally:
        _remove(records)


def sweep() -> None:
    """Clear away what this user's killed checks have left."""
    homes = {Path(home).resolve() for home in (tempfile.gettempdir(), _OPEN_TO_ALL)}
    for records in (found for home in homes for found in home.glob(f"{_PREFIX}*{_SUFFIX}")):
        with contextlib.suppress(OSError, ValueError):  # A lock that is held raises a TimeoutError.
            about = records.lstat()
            is_ours = stat.S_ISDIR(about.st_mode) and (os.name != "posix" or about.st_uid == os.getuid())
            if is_ours and (records / "notes").exists():
                with FileLock(records / "lock", timeout=0), contextlib.suppress(FileNotFoundError):
                    Owned(records.with_suffix(""))._clear()
                _remove(records)


def _end(processes: set["psutil.Process"]) -> None:
    """Asks first, since a database that is killed leaves its shared memory behind."""
    import psutil

    def is_alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    for end in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                end(process)
        deadline = time.monotonic() + GRACE_S
        while any(map(is_alive, processes)) and time.monotonic() < deadline:
            time.sleep(0.02)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.is_dir() and not folder.is_symlink():  # Go, for one, makes the folders of its cache read-only.
        for home, names, _ in os.walk(folder):
            for path in (Path(home, name) for name in names):
                with contextlib.suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)
