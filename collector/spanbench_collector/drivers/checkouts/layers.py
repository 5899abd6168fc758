"""One virtual environment over a Python of the user's.

The user's packages are shown through a folder of links outside it, so no installer takes them for its own to remove.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

if TYPE_CHECKING:
    from .checkout import Checkout

VENV_FILE = "pyvenv.cfg"
_LEADS_ON = re.compile(
    r".*\.(?:pth|egg-link)|.*editable.*\.py"
)  # How each backend makes an editable install.
INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*t?")
_SHEBANG = re.compile(rb"#!(/.*/(?:python|pypy)[\d.]*t?)( .*)?\n|#!/bin/sh\n'''exec' .*\n' '''\n")
_LONGEST_SHEBANG = 127
_PIP = b"import runpy\nrunpy.run_module('pip', run_name='__main__')\n"
_START = """\
import os, site
from importlib.machinery import SourceFileLoader


def set_data(self, path, data, *, _write=SourceFileLoader.set_data, **options):
    if os.path.realpath(path).startswith({own!r}):  # No bytecode is written among the user's files.
        _write(self, path, data, **options)


SourceFileLoader.set_data = set_data
for folder in {views!r}:
    site.addsitedir(folder)
"""


class Python(NamedTuple):
    program: str
    prefix: str
    version: str
    packages: str  # Where a virtual environment has them, from its top.
    sites: list[str]
    scripts: list[str]
    pip: str | None  # A package or a wheel, for an environment that has none.


def installed_from(record: Path) -> Path | None:
    """The local folder that a .dist-info says its package came from."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        about = json.loads((record / "direct_url.json").read_bytes())
        if "dir_info" in about:
            return Path(os.path.realpath(unquote(urlsplit(about["url"]).path)))
    return None


@dataclass
class Layer:
    folder: Path
    room: Path  # For the folders of links.
    side: "Checkout"
    projects: set[Path] = field(default_factory=set)

    def make(self, python: Python) -> None:
        packages, cfg = self.folder / python.packages, Path(python.prefix, VENV_FILE)
        packages.mkdir(parents=True)
        (self.folder / "bin").mkdir()
        # A venv that was made with --copies has a program of its own, and only its settings lead to the real one.
        home = re.search(r"^home *=.*", cfg.read_text(), re.M) if cfg.exists() else None
        (self.folder / VENV_FILE).write_text(
            f"{home[0] if home else f'home = {os.path.dirname(python.program)}'}\n"
            f"include-system-site-packages = false\nversion = {python.version}\n"
        )
        versions = ("", "3", python.version.rpartition(".")[0])
        for version in versions:
            (self.folder / "bin" / f"python{version}").symlink_to(python.program)
            # Else the next pip on PATH would install into its own Python.
            self._write_script(f"pip{version}", _PIP)
        views = [self._show(Path(site), str(number)) for number, site in enumerate(python.sites)]
        if python.pip and not any((view / "pip").exists() for view in views):
            views.append(self._lend(Path(python.pip)))
        own = f"{self.side.annex.parent}{os.sep}"
        start = _START.format(own=own, views=list(map(str, views)))
        (packages / "_spanbench_side.py").write_text(start, "utf-8")
        # Last, so that what an editable install of `build` adds to the path comes before the user's packages.
        (packages / "zz_spanbench_side.pth").write_text("import _spanbench_side\n")
        for folder in (
            [Path(python.prefix, "bin")] if cfg.exists() else map(Path, dict.fromkeys(python.scripts))
        ):
            for script in folder.glob("*"):
                with contextlib.suppress(OSError):
                    if not os.path.lexists(self.folder / "bin" / script.name):
                        self._take_script(script, python, cfg.exists())

    def hide(self, packages: Mapping[str, set[str]]) -> None:
        """Unless the version is among those given."""
        records = list(self.room.glob("*/site-packages/*-info")) if packages else []
        hidden = [r for r in records if _named(r)[1] not in packages.get(_named(r)[0], [_named(r)[1]])]
        hidden = [record for record in hidden if installed_from(record) not in self.projects]
        # A namespace such as `google` also holds the modules of other packages.
        kept = {name for record in records if hidden and record not in hidden for name in _top_names(record)}
        for record in hidden:
            for name in {*_top_names(record), record.name} - kept:
                (record.parent / name).unlink(missing_ok=True)

    def _show(self, site: Path, number: str) -> Path:
        """A folder that shows its packages, with the side's own code for those that came from the checkout."""
        view = self.room / number / "site-packages"
        view.mkdir(parents=True)
        for entry in site.iterdir():
            if _LEADS_ON.fullmatch(entry.name) and entry.is_file():
                (view / entry.name).write_bytes(os.fsencode(self._led(entry)))
            elif entry.name != "__pycache__":
                (view / entry.name).symlink_to(entry)
        for record in site.glob("*.dist-info"):
            if (project := installed_from(record)) and project.is_relative_to(self.side.origin):
                self.projects.add(project)
                self._lead_copies(record, project, view)
        return view

    def _lead_copies(self, record: Path, project: Path, view: Path) -> None:
        """After `pip install .`, its modules are copies of the change's code."""
        inside = f"{project}{os.sep}"
        files = [path for path in self.side.copies.changes_own if str(path).startswith(inside)]
        sources = {home for path in files if path.suffix == ".py" for home in (path, *path.parents)}
        for name in (name for name in _top_names(record) if (view / name).is_symlink()):
            found = [path for path in sources if path.name == name and str(path).startswith(inside)]
            if found:  # A folder of tests may be named after the package, but has other files.
                own = {path.name for path in (view / name).glob("*.py")}
                source = min(
                    found, key=lambda path: (len(own - {p.name for p in path.glob("*")}), len(path.parts))
                )
                (view / name).unlink()
                (view / name).symlink_to(self.side.place(source))

    def _led(self, file: Path) -> str:
        lines = os.fsdecode(file.read_bytes()).split("\n")
        for number, line in enumerate(lines):
            is_path = (
                file.suffix == ".pth" and line.strip() and not line.startswith(("#", "import ", "import\t"))
            )
            lines[number] = (
                str(self.side.own_path(file.parent / line.rstrip())) if is_path else self.side.own_text(line)
            )
        return "\n".join(lines)

    def _lend(self, pip: Path) -> Path:
        if pip.is_file():
            return pip
        (view := self.room / "pip").mkdir(parents=True)
        (view / "pip").symlink_to(pip)
        return view

    def _take_script(self, script: Path, python: Python, is_in_venv: bool) -> None:
        with open(script, "rb") as file:
            start = file.read(2048)
        shebang, own = _SHEBANG.match(start), self.folder / "bin" / script.name
        if not is_in_venv:  # The folder also holds the programs of others, and PATH may prefer a namesake.
            is_ours = shebang and shebang[1] and os.path.realpath(os.fsdecode(shebang[1])) == python.program
            found = Path(shutil.which(script.name) or os.devnull) if is_ours else None
            if not found or (found.parent != script.parent and found.parent.name != "shims"):
                return
        if shebang:
            self._write_script(
                script.name, script.read_bytes()[shebang.end() :], os.fsdecode(shebang[2] or b"")
            )
        elif INTERPRETER.fullmatch(script.name):
            own.symlink_to(python.program)
        elif b"\0" in start:  # No link, which an installer might write through.
            own.write_text(f'#!/bin/sh\nexec {shlex.quote(str(script))} "$@"\n')
            own.chmod(0o755)
        else:  # Such as `activate`.
            own.write_bytes(os.fsencode(self.side.own_text(os.fsdecode(script.read_bytes()))))
            shutil.copymode(script, own)

    def _write_script(self, name: str, code: bytes, flags: str = "") -> None:
        program, script = str(self.folder / "bin" / "python"), self.folder / "bin" / name
        start = f"#!{program}{flags}\n"
        if " " in program or len(start) > _LONGEST_SHEBANG:
            start = f"#!/bin/sh\n'''exec' {shlex.quote(program)}{flags} \"$0\" \"$@\"\n' '''\n"
        script.write_bytes(os.fsencode(start) + code)
        script.chmod(0o755)


def _named(record: Path) -> tuple[str, str]:
    name, version, *_ = *record.stem.split("-"), ""
    return canonicalize_name(name), version


def _top_names(record: Path) -> set[str]:
    """What the package has put into site-packages."""
    with contextlib.suppress(OSError):
        lines = (record / "RECORD").read_text(errors="replace").splitlines()
        return {re.split("[/,]", line)[0] for line in lines} - {"", "..", "__pycache__"}
    return set()
