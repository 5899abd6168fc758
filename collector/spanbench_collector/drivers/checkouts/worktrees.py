"""Temporary git worktrees of a ref and of the working tree, so that nothing is built or run in the user's checkout."""

import contextlib
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from spanbench_collector.drivers.leftovers import Owned, owned_folder
from spanbench_core.errors import InputError
from spanbench_core.git import commit_of, git
from .checkout import Checkout
from .copies import is_env_file
from .layers import VENV_FILE
from .listing import files, ignored, names
from .pythons import is_venv

DIRTY = "+dirty"
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_GIT_SECONDS = 600


def working_tree(folder: Path, store: Path, label: str | None) -> Checkout:
    """The user's checkout itself. Its revision says so when it holds changes that are not committed."""
    try:
        root = Path(os.fsdecode(git("rev-parse", "--show-toplevel", folder=folder)).rstrip("\n"))
        status = names("--no-optional-locks", "status", "--porcelain", "--no-renames", "-uall", folder=root)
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


def copy_to(sides: Sequence[Checkout], paths: Iterable[Path], but: Iterable[Path] = ()) -> None:
    """What git ignores of them. Each side keeps its own version of the rest."""
    left_out = frozenset(Path(os.path.abspath(path)) for path in but)
    for path in map(Path, map(os.path.abspath, paths)):
        for side in sides:
            # A folder or a file that is asked for, and that only the change has, goes to the base whole.
            is_new = not os.path.lexists(side.place(path))
            with _naming_failure():
                side.copies.bring(path, left_out if is_new else left_out | side.copies.changes_own)


@contextlib.contextmanager
def side_by_side(ref: str, own: Checkout, store: Path) -> Iterator[tuple[Checkout, Checkout]]:
    """A worktree of the ref, and one with the working tree's files."""
    commit, origin = base_commit(ref), own.origin
    with owned_folder() as owned:
        # Equally long paths, since an app may print or serve its own.
        base = Checkout(ref, commit, owned.path / "base" / origin.name, origin, owned)
        head = Checkout(own.name, own.revision, owned.path / "head" / origin.name, origin, owned)
        try:
            with _naming_failure():
                _add(origin, commit, base.root, owned)
                changes_own = frozenset(_working_files(origin, store.resolve()))
                _add_working_tree(head, changes_own, owned)
                _furnish([base, head], changes_own)
        except subprocess.SubprocessError as error:
            said = (getattr(error, "stderr", None) or b"it hangs").decode(errors="replace").strip()
            raise InputError(
                f"--base: git cannot make a worktree of {ref} ({said}). Mend that first."
            ) from None
        yield base, head


@contextlib.contextmanager
def _naming_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"--base: cannot give each side its own files ({error}). Mend that first.") from None


def _add(repository: Path, commit: str, path: Path, owned: Owned) -> None:
    """With the submodules that the user has checked out, so that nothing is fetched."""
    owned.watch_worktree(repository, path)
    git(*_NO_HOOKS, "worktree", "add", "--detach", path, commit, folder=repository, timeout_s=_GIT_SECONDS)
    for entry in names("ls-files", "--stage", folder=path):
        mode, inner, name = entry.split(" ", 2)
        name = name.partition("\t")[2]
        if mode == "160000" and (repository / name / ".git").exists():
            _add(repository / name, inner, path / name, owned)


def _add_working_tree(side: Checkout, paths: Iterable[Path], owned: Owned) -> None:
    owned.watch_worktree(side.origin, side.root)
    git(*_NO_HOOKS, "worktree", "add", "--detach", "--no-checkout", side.root, "HEAD", folder=side.origin)
    git(*_NO_HOOKS, "read-tree", "HEAD", folder=side.root)
    for path in paths:
        side.copies.copy(path, side.place(path))


def _working_files(repository: Path, store: Path) -> Iterator[Path]:
    paths = files(repository)
    left_out = (f"{store}{os.sep}", *(f"{path.parent}{os.sep}" for path in paths if path.name == VENV_FILE))
    for path in (path for path in paths if not str(path).startswith(left_out)):
        if not path.is_symlink() and (path / ".git").exists():
            yield from _working_files(path, store)
        else:
            yield path


def _furnish(sides: Sequence[Checkout], changes_own: frozenset[Path]) -> None:
    """With what git does not hold, and every side needs."""
    origin = sides[0].origin
    untracked = [origin / name for name in names("ls-files", "--others", "--directory", folder=origin)]
    others = ignored(origin)
    needed = [p for p in others if is_env_file(p) or p.name == "node_modules" or p.suffix == ".egg-info"]
    for side in sides:
        side.copies.changes_own = changes_own
        side.copies.lead(origin, side.root)
        for venv in filter(is_venv, {*untracked, *others}):
            side.pythons.over_venv(venv)
        for path in needed:
            side.copies.bring(path)
