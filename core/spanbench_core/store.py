"""Where the store is, and what lies where inside it."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

STORE_VARIABLE = "SPANBENCH_STORE"
_FOLDER = ".spanbench"
CHECKS = "check"  # What the log file of an HTTP check is named after.
_NO_BASELINES = re.compile(rf"{CHECKS}|[0-9a-f]{{16}}")
_DRAFT = ".{}.tmp"
DRAFTS = _DRAFT.format("?" * 12)  # As a glob.


@dataclass(frozen=True)
class Store:
    root: Path

    @property
    def log(self) -> Path:
        return self.root / "log"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def brain(self) -> Path:
        return forge_brain() or self.root / "brain"

    def log_files(self) -> list[str]:
        """Every log file, as a sorted list of paths below `log` with forward slashes."""
        names = []
        for folder, _, files in os.walk(self.log, onerror=_raise_unless_missing, followlinks=True):
            below = os.path.relpath(folder, self.log).replace(os.sep, "/")
            prefix = "" if below == "." else below + "/"
            names += [prefix + name for name in files if name.endswith((".jsonl", ".jsonl.gz"))]
        return sorted(names)

    def make_cache(self) -> Path:
        self.cache.mkdir(parents=True, exist_ok=True)
        if not (self.cache / ".gitignore").exists():
            (self.cache / ".gitignore").write_text("*\n")
        return self.cache


def _raise_unless_missing(error: OSError) -> None:
    # Passing over a folder that we may not read would leave its runs out in silence.
    if not isinstance(error, FileNotFoundError):
        raise error


def subject_of(log_file: str) -> str:
    """What a log file is named after, which for a run's files is its id."""
    return log_file.rpartition("/")[2].rpartition("-")[0]


def may_hold_baselines(log_file: str) -> bool:
    """The files of runs and of checks do not, and they are nearly all that a store has."""
    return _NO_BASELINES.fullmatch(subject_of(log_file)) is None


def forge_brain() -> Path | None:
    named = os.environ.get("FORGE_BRAIN") or os.environ.get("FORGE_BRAIN_PATH")
    if named:
        return _absolute(named)
    usual = _absolute("~/forge/brain")
    return usual if usual.is_dir() else None


def find_store(given: str | os.PathLike[str] | None = None) -> Store:
    """Name the store; nothing is created until something is written."""
    named = given or os.environ.get(STORE_VARIABLE)
    if named:
        return Store(_absolute(named))
    if brain := forge_brain():
        return Store(brain / "spanbench")
    folders = (Path.cwd(), *Path.cwd().parents)
    home = next((folder for folder in folders if (folder / _FOLDER).is_dir()), None)
    home = home or next((folder for folder in folders if (folder / ".git").exists()), folders[0])
    return Store(home / _FOLDER)


def draft_beside(path: Path) -> Path:
    """Where a file is written before it takes its name."""
    return path.with_name(_DRAFT.format(os.urandom(6).hex()))


def replace_file(path: Path, content: bytes, durable: bool = False) -> None:
    """Write a file so that readers see the old one or the new one, never a part."""
    if (path.exists() and not path.is_file()) or path.parent.as_posix() in ("/dev", "/dev/fd"):
        try:
            with open(path, "ab") as stream:  # Such as /dev/stdout, whose file is the shell's to keep.
                stream.write(content)
        except OSError as error:
            error.filename = str(path)
            raise
        return
    path = Path(os.path.realpath(path))  # A link stays, and what it points to is replaced.
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(path)
    try:
        with open(draft, "wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):  # A failed write names no file, and the draft's name says nothing.
            error.filename = str(path)
        raise


def check_writable(path: Path | None) -> None:
    """Raise now, before any work is done, what writing this output file would raise later."""
    if path is not None and not path.is_char_device() and not path.is_fifo():
        path.parent.mkdir(parents=True, exist_ok=True)
        existed = path.exists()
        open(path, "ab").close()
        if not existed:
            os.unlink(os.path.realpath(path))


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
