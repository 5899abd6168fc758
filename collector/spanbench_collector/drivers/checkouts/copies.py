"""Copies the user's files to a side, so that no link or path among them leads back to the user's."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

from spanbench_collector.privacy.given import ENV_FILES
from .pythons import is_venv

if TYPE_CHECKING:
    from .checkout import Checkout

_CODE = (".js", ".mjs", ".cjs", ".py", ".pyz", ".jar", ".war", ".dll", ".so", ".wasm")
_MAX_TEXT_BYTES = 2**20
# Of what a link leads to outside the checkout, unless `copy` asks for it. More is a data set, or a disk.
_MAX_OUTSIDE_FILES, _MAX_OUTSIDE_BYTES = 10_000, 2**30


def is_env_file(path: Path) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in (*ENV_FILES, "*.env", ".flaskenv"))


class SideCopies:
    def __init__(self, side: "Checkout") -> None:
        self.changes_own: frozenset[Path] = frozenset()  # The working tree's files, which are not the base's.
        self.linked: set[Path] = set()  # What the links in node_modules lead to.
        self._side = side
        self._led: set[tuple[Path, bool]] = set()  # Links may go round in a circle.

    def bring(self, source: Path, but: frozenset[Path] = frozenset()) -> None:
        """What the side lacks of a file or folder, whatever its links lead to. `but` are left out."""
        target = self._side.place(source)
        if source != target:
            self._copy_data(source, target, but)
            self.lead(source, target, is_asked=True)
            self._rewrite(target)

    def bring_data(self, source: Path) -> None:
        """A file that a path names and git ignores, such as dev.db. What was built, each side must build."""
        target = self._side.place(source)
        is_data = os.path.isfile(source) and source.suffix not in _CODE and not _is_program(source)
        if is_data and not os.path.lexists(target) and source not in self.changes_own:
            self.bring(source)

    def copy(self, source: Path, target: Path, but: frozenset[Path] = frozenset()) -> None:
        """A copy and not a link, which `npm ci` would follow to empty the user's folder."""
        if source in but or is_venv(source) or not self._is_inside(target):
            return
        if not source.is_symlink() and source.is_dir() and not os.path.lexists(target):
            target.mkdir(parents=True)
        if source.is_dir() and target.is_dir() and not target.is_symlink():
            self._copy_within(source, target, but)
        elif (source.is_symlink() or source.is_file()) and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)

    def lead(self, source: Path, target: Path, is_asked: bool = False) -> None:
        """Make the links and .env files at or below `target`, which stands for `source`, lead into the side."""
        for path in _links_and_settings(target):
            if path.is_symlink() and (path, is_asked) not in self._led:
                self._led.add((path, is_asked))
                self._relink(source / path.relative_to(target), path, is_asked)
            if is_env_file(path) or (path.parent.name == ".bin" and not path.is_symlink()):  # As pnpm's are.
                self._rewrite(path)

    def _copy_data(self, source: Path, target: Path, but: frozenset[Path] = frozenset()) -> None:
        for end in ("", "-wal"):  # SQLite keeps its newest rows in the second.
            self.copy(Path(f"{source}{end}"), Path(f"{target}{end}"), but)

    def _copy_within(self, source: Path, target: Path, but: frozenset[Path]) -> None:
        """Without the checks of `copy`, since node_modules has many files."""
        for entry in os.scandir(source):
            inner, own = source / entry.name, target / entry.name
            if entry.is_dir(follow_symlinks=False):
                self.copy(inner, own, but)
            elif (entry.is_symlink() or entry.is_file()) and inner not in but and not os.path.lexists(own):
                shutil.copy2(inner, own, follow_symlinks=False)

    def _is_inside(self, target: Path) -> bool:
        """Else a link that was left as it is lies on the way."""
        real = Path(os.path.realpath(target.parent))
        return real.is_relative_to(self._side.root.parent) or real.is_relative_to(self._side.annex)

    def _relink(self, source: Path, link: Path, is_asked: bool) -> None:
        side = self._side
        # One step at a time, since the next link on the way may differ between the sides.
        aim = Path(os.path.normpath(Path(os.path.realpath(source.parent), os.readlink(link))))
        if side.owned and aim.is_relative_to(side.owned.path):
            return
        is_package = "node_modules" in source.parts[:-1]
        self.linked |= {aim} if is_package else set()
        if (own := side.own_path(aim)) != aim:
            if is_asked and not is_package and aim.is_relative_to(side.origin):
                self.bring(aim, self.changes_own)
        elif not is_package and self._is_worth_copying(real := Path(os.path.realpath(aim)), is_asked):
            own = side.annex / "outside" / real.relative_to(real.anchor)
            own.parent.mkdir(parents=True, exist_ok=True)
            self._copy_data(real, own)
            self.lead(real, own)
        if Path(os.path.normpath(link.parent / os.readlink(link))) != own:
            link.unlink()
            link.symlink_to(own)

    def _is_worth_copying(self, real: Path, is_asked: bool) -> bool:
        """A file that does not exist yet is, since the side may make it. A program needs the files around it."""
        if self._side.origin.is_relative_to(real) or self._side.root.is_relative_to(real):
            return False
        if not os.path.isdir(real):
            return not os.path.exists(real) or (real.is_file() and not _is_program(real))
        paths = (Path(home, name) for home, _, names in os.walk(real) for name in names)
        sizes = [path.lstat().st_size for path in itertools.islice(paths, _MAX_OUTSIDE_FILES + 1)]
        return is_asked or (len(sizes) <= _MAX_OUTSIDE_FILES and sum(sizes) <= _MAX_OUTSIDE_BYTES)

    def _rewrite(self, path: Path) -> None:
        """The paths in a text file."""
        real = Path(os.path.realpath(path))
        with contextlib.suppress(OSError):
            if real.is_file() and self._is_inside(real) and real.stat().st_size < _MAX_TEXT_BYTES:
                text = real.read_bytes().decode(errors="surrogateescape")
                if "\0" not in text and (own := self._side.own_text(text)) != text:
                    mode = real.stat().st_mode
                    real.unlink()  # It may be read-only.
                    real.write_bytes(own.encode(errors="surrogateescape"))
                    real.chmod(mode)


def _is_program(path: Path) -> bool:
    """On some disks every file may be executed."""
    return os.access(path, os.X_OK) and path.suffix in ("", ".exe", ".sh") and not is_env_file(path)


def _links_and_settings(path: Path) -> Iterator[Path]:
    if path.is_symlink() or not path.is_dir():
        yield path
    elif not is_venv(path):
        for entry in list(os.scandir(path)):
            if not entry.is_file(follow_symlinks=False) or "env" in entry.name or path.name == ".bin":
                yield from _links_and_settings(path / entry.name)
