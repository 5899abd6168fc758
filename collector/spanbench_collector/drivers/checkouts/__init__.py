"""Temporary git worktrees of a ref and of the working tree, so that nothing is built or run in the user's checkout."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from spanbench_collector.children.processes import Child
from spanbench_collector.drivers.leftovers import Owned, owned_folder
from spanbench_collector.privacy.given import ENV_FILES, env_file_values
from spanbench_core.errors import InputError
from spanbench_core.git import OTHER_REPOSITORY, commit_of, git

DIRTY = "+dirty"
_ALWAYS_COPIED = ("node_modules", *ENV_FILES)
_LOCK_FILE = re.compile(
    r"(?:^|/)(?:package-lock\.json|(?:yarn|bun|uv|poetry|Pipfile|Gemfile)\.lock|pnpm-lock\.yaml|requirements[^/]*\.txt)$"
)
_INSTALLS = re.compile(r"\b(?:install|ci|sync|uv|docker)\b")
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_GIT_SECONDS = 600


@dataclass(frozen=True)
class Checkout:
    """One side's files."""

    name: str  # For messages.
    revision: str | None
    root: Path
    origin: Path  # The user's own checkout, which `root` stands for.
    owned: Owned | None = None  # The temporary folder that holds `root`.

    @functools.cached_property
    def env_values(self) -> list[tuple[str, str]]:
        """What the .env files hold, here and in the user's checkout, but for the files of installed packages."""
        folders = {self.root, self.origin, Path.cwd()}
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            for which in (["--cached", "--others"], ["--others", "--ignored", "--directory"]):
                names = _names("ls-files", *which, "--exclude-standard", folder=self.origin)
                folders |= {(self.origin / name).parent for name in names if _is_copied(name)}
        return list(env_file_values(folders | set(map(self.place, folders))))

    def place(self, path: Path) -> Path:
        """This side's own of a path in the user's checkout."""
        return self.root / path.relative_to(self.origin) if path.is_relative_to(self.origin) else path

    def own_text(self, text: str) -> str:
        """Every path into the user's checkout becomes this side's."""
        return re.sub(re.escape(str(self.origin)) + r"(?![\w.-])", lambda _: str(self.root), text)

    def watch(self, child: Child) -> None:
        """So that it does not outlive the next check, if we are killed."""
        if self.owned:
            self.owned.watch(child)

    def command(self, words: Sequence[str], folder: Path) -> list[str]:
        """With this side's own files where it has them, and else the checkout's, such as a program in .venv."""
        program = os.path.normpath(folder / words[0]) if os.path.dirname(words[0]) else words[0]
        return [self._own(word) for word in (program, *words[1:])]

    def environment(self, folder: Path) -> dict[str, str]:
        given = {name: value for name, value in os.environ.items() if name not in OTHER_REPOSITORY}
        if self.root == self.origin:
            return given
        # An editable install leads to the user's checkout, and both sides would run the same code.
        homes = [self.place(home) for home in (folder, *folder.parents) if home.is_relative_to(self.origin)]
        packages = [
            home for home in homes if (home / "pyproject.toml").exists() or (home / "setup.py").exists()
        ]
        paths = [str(path) for home in packages for path in (home / "src", home) if path.is_dir()]
        paths += map(self._own, filter(None, given.get("PYTHONPATH", "").split(os.pathsep)))
        return (
            given
            | (self.owned.mark if self.owned else {})
            | {"PWD": str(self.place(folder))}
            | ({"PYTHONPATH": os.pathsep.join(paths)} if paths else {})
        )

    def _own(self, word: str) -> str:
        if not os.path.isabs(word):
            return word
        path = Path(os.path.realpath(os.path.dirname(word)), os.path.basename(word))
        return str(own) if path != (own := self.place(path)) and os.path.exists(own) else word


def working_tree(folder: Path, store: Path, label: str | None) -> Checkout:
    """The user's checkout itself. Its revision says so when it holds changes that are not committed."""
    try:
        root = Path(os.fsdecode(git("rev-parse", "--show-toplevel", folder=folder)).rstrip("\n"))
        status = _names("--no-optional-locks", "status", "--porcelain", "--no-renames", "-uall", folder=root)
    except (OSError, subprocess.SubprocessError):
        return Checkout("the working tree", label, folder, folder)
    is_dirty = any(not (root / entry[3:]).is_relative_to(store.resolve()) for entry in status)
    commit = commit_of()
    return Checkout("the working tree", label or (commit and commit + DIRTY * is_dirty), root, root)


def base_commit(ref: str) -> str:
    if (commit := commit_of(ref)) is None:
        if commit_of() is None:
            raise InputError("--base needs a git repository with a commit. Run it inside one.")
        others = [f"origin/{ref}", *{"main": ["master"], "master": ["main"]}.get(ref, [])]
        remedy = next(
            (f"Did you mean {name}?" for name in others if commit_of(name)), "In CI, fetch it first."
        )
        raise InputError(f'--base: git knows no commit "{ref}". {remedy}')
    return commit


def is_behind(commit: str) -> bool:
    """Whether it has commits that HEAD lacks."""
    return git("rev-list", "--max-count=1", f"HEAD..{commit}") != b""


def uninstalled_lock(commit: str, root: Path, commands: Sequence[str]) -> str | None:
    """A lock file that has changed since the commit, unless the commands install packages."""
    changed = _names("--no-optional-locks", "diff", "--name-only", commit, folder=root)
    return None if _INSTALLS.search(" ".join(commands)) else next(filter(_LOCK_FILE.search, changed), None)


def copy_to(sides: Sequence[Checkout], paths: Iterable[Path]) -> None:
    for path in map(Path, map(os.path.abspath, paths)):
        for side in sides:
            _copy(path, side.place(path))


@contextlib.contextmanager
def side_by_side(ref: str, own: Checkout, store: Path) -> Iterator[tuple[Checkout, Checkout]]:
    """A worktree of the ref, and one with the working tree's files."""
    commit, origin = base_commit(ref), own.origin
    with owned_folder() as owned:
        # Equally long paths, since an app may print or serve its own.
        base = Checkout(ref, commit, owned.path / "base" / origin.name, origin, owned)
        head = Checkout(own.name, own.revision, owned.path / "head" / origin.name, origin, owned)
        try:
            _add(origin, commit, base.root, owned)
            _add_working_tree(head, store.resolve(), owned)
            ignored = _names(
                "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", folder=origin
            )
            copy_to([base, head], [origin / name for name in ignored if _is_copied(name)])
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it hangs").decode(errors="replace").strip()
            raise InputError(
                f"--base: git cannot make a worktree of {ref} ({said}). Mend that first."
            ) from None
        yield base, head


def _is_copied(name: str) -> bool:
    return any(fnmatch(Path(name).name, pattern) for pattern in _ALWAYS_COPIED)


def _add(repository: Path, commit: str, path: Path, owned: Owned) -> None:
    """With the submodules that the user has checked out, so that nothing is fetched."""
    owned.watch_worktree(repository, path)
    git(*_NO_HOOKS, "worktree", "add", "--detach", path, commit, folder=repository, timeout_s=_GIT_SECONDS)
    for entry in _names("ls-files", "--stage", folder=path):
        mode, inner, name = entry.split(" ", 2)
        name = name.partition("\t")[2]
        if mode == "160000" and (repository / name / ".git").exists():
            _add(repository / name, inner, path / name, owned)


def _add_working_tree(side: Checkout, store: Path, owned: Owned) -> None:
    owned.watch_worktree(side.origin, side.root)
    git(*_NO_HOOKS, "worktree", "add", "--detach", "--no-checkout", side.root, "HEAD", folder=side.origin)
    git(*_NO_HOOKS, "read-tree", "HEAD", folder=side.root)
    _copy_files(side.origin, side, store)


def _copy_files(repository: Path, side: Checkout, store: Path) -> None:
    for name in _names("ls-files", "--cached", "--others", "--exclude-standard", folder=repository):
        if (path := repository / name).is_relative_to(store):
            continue
        if not path.is_symlink() and (path / ".git").exists():
            _copy_files(path, side, store)
        else:
            _copy(path, side.place(path))


def _copy(source: Path, target: Path) -> None:
    """A copy and not a link, which `npm ci` would follow to empty the user's folder."""
    if os.path.lexists(source) and not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target, follow_symlinks=False)


def _names(*words: str, folder: Path) -> list[str]:
    return [os.fsdecode(name) for name in git(*words, "-z", folder=folder).split(b"\0") if name]
