"""One side: its files, and the commands and the environment that lead into those."""

import contextlib
import functools
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spanbench_collector.children.processes import Child
from spanbench_collector.drivers.leftovers import Owned
from spanbench_collector.privacy.given import env_file_values
from spanbench_core.git import OTHER_REPOSITORY
from spanbench_core.store import STORE_VARIABLE
from . import listing
from .copies import SideCopies, is_env_file
from .paths import with_paths
from .programs import own_programs
from .pythons import Pythons, is_venv


@dataclass(frozen=True)
class Checkout:
    name: str  # For messages.
    revision: str | None
    root: Path
    origin: Path  # The user's own checkout, which `root` stands for.
    owned: Owned | None = None  # The temporary folder that holds `root`, unless that is the user's checkout.

    @functools.cached_property
    def env_values(self) -> list[tuple[str, str]]:
        """What the .env files hold, here and in the user's checkout, but for the files of installed packages."""
        folders = {self.root, self.origin, Path.cwd()}
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            paths = [*listing.files(self.origin), *listing.ignored(self.origin)]
            folders |= {path.parent for path in paths if is_env_file(path)}
        return list(env_file_values(folders | set(map(self.place, folders))))

    @functools.cached_property
    def copies(self) -> SideCopies:
        return SideCopies(self)

    @functools.cached_property
    def pythons(self) -> Pythons:
        return Pythons(self)

    @property
    def annex(self) -> Path:
        """For what is this side's own, and has no place among its files."""
        return self.root.parent.with_suffix(".annex")

    def place(self, path: Path) -> Path:
        """This side's own of a path in the user's checkout."""
        return self.root / path.relative_to(self.origin) if path.is_relative_to(self.origin) else path

    def own_path(self, path: Path) -> Path:
        """As `place`, also where a link leads into the checkout, and for a virtual environment and its programs."""
        if self.owned is None or path.is_relative_to(self.owned.path):
            return path
        path = Path(os.path.normpath(path))
        for start in (*reversed(path.parents), path):
            real, rest = Path(os.path.realpath(start)), path.relative_to(start)
            if is_venv(start):
                is_program = rest.parts[:1] in ((), ("bin",))
                return self.pythons.over_venv(start) / rest if is_program else path
            if start != real and not start.is_relative_to(self.origin) and real.is_relative_to(self.origin):
                return self.own_path(real / rest)
            if not os.path.exists(start):
                break
        if path not in self.copies.changes_own and (own := self.pythons.over_program(path)) != path:
            return own
        self.copies.bring_data(path)
        return self.place(path)

    def own_text(self, text: str) -> str:
        """Every path into the user's checkout becomes this side's."""
        return with_paths(text, self.origin, self.own_path) if self.owned else text

    def watch(self, child: Child) -> None:
        """So that it does not outlive the next check, if we are killed."""
        if self.owned:
            self.owned.watch(child)

    def command(self, words: Sequence[str], folder: Path) -> list[str]:
        program = str(self.own_path(folder / words[0])) if os.path.dirname(words[0]) else words[0]
        return [program, *map(self.own_text, words[1:])]

    def environment(self, folder: Path) -> dict[str, str]:
        given = {name: value for name, value in os.environ.items() if name not in OTHER_REPOSITORY}
        if self.owned is None:
            return given
        given = {
            name: text if name == STORE_VARIABLE else self.own_text(text) for name, text in given.items()
        }
        homes = [home for home in (folder, *folder.parents) if home.is_relative_to(self.origin)]
        given = self.pythons.activated(given, homes)
        given["PATH"] = os.pathsep.join([str(self._programs), given.get("PATH", os.defpath)])
        return given | self.owned.mark | {"PWD": str(self.place(folder))}

    @functools.cached_property
    def _programs(self) -> Path:
        return own_programs(self)
