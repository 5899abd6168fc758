"""A side's own Python environments: thin ones, which show the user's packages and take what `build` installs."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .layers import INTERPRETER, VENV_FILE, Layer, Python, installed_from

if TYPE_CHECKING:
    from .checkout import Checkout

_ASK_SECONDS = 30
_QUESTION = """
import glob, json, os, site, sys, sysconfig
sites = site.getsitepackages() + [site.getusersitepackages()]
wheels = [sysconfig.get_config_var("WHEEL_PKG_DIR") or "/usr/share/python-wheels",
          os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled")]
pips = [os.path.join(home, "pip") for home in site.getsitepackages([sys.base_prefix])]
pips += [wheel for home in wheels for wheel in glob.glob(os.path.join(home, "pip-*.whl"))]
print("\\n" + json.dumps(dict(
    program=os.path.realpath(sys.executable),
    prefix=sys.prefix,
    version="%d.%d.%d" % sys.version_info[:3],
    packages=sysconfig.get_path("purelib", "posix_prefix", dict(base=".", platbase=".")),
    sites=[home for home in sys.path if home in sites and os.path.isdir(home)],
    scripts=[sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.path.join(site.getuserbase(), "bin")],
    pip=next(filter(os.path.exists, pips), None),
)))
"""
# These send an installer past the environment that it runs in.
_ELSEWHERE = ("PIP_USER", "PIP_TARGET", "PIP_PREFIX", "PIP_PYTHON", "UV_SYSTEM_PYTHON")
# A new environment goes with the side, and may take the place of ours.
_IN_THE_SIDE = {"POETRY_VIRTUALENVS_IN_PROJECT": "true", "PIPENV_VENV_IN_PROJECT": "1", "UV_VENV_CLEAR": "1"}


def is_venv(folder: Path) -> bool:
    return os.path.isfile(os.path.join(folder, VENV_FILE))


class Pythons:
    def __init__(self, side: "Checkout") -> None:
        self._side = side
        self._layers: dict[Path, Layer | None] = {}  # By the user's program.
        self._hidden: dict[str, set[str]] = {}

    @property
    def projects(self) -> set[Path]:
        """The folders of the user's checkout that packages were installed from."""
        return {folder for layer in self._layers.values() if layer for folder in layer.projects}

    def has_project(self, venv: Path) -> bool:
        records = venv.glob("lib/*/site-packages/*.dist-info") if is_venv(venv) else ()
        return any(
            folder.is_relative_to(self._side.origin) for folder in filter(None, map(installed_from, records))
        )

    def over_venv(self, venv: Path) -> Path:
        """This side's own of a virtual environment. One in the checkout is at the same place in the side."""
        real, place = Path(os.path.realpath(venv)), self._side.place(venv)
        if not (layer := self._layer(real / "bin" / "python", real)):
            return venv
        if place != venv and not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(layer.folder)
        return layer.folder

    def over_program(self, program: Path) -> Path:
        """This side's own of a Python that is in no virtual environment. Any other path stays as it is."""
        is_python = INTERPRETER.fullmatch(program.name) and program.parent.name in ("bin", "shims")
        layer = self._layer(program) if is_python else None
        return layer.folder / "bin" / "python" if layer else program

    def hide(self, packages: dict[str, set[str]]) -> None:
        """The side must install these itself, unless the user has one of the versions given."""
        self._hidden |= packages
        for layer in filter(None, self._layers.values()):
            layer.hide(packages)

    def activated(self, given: dict[str, str], homes: Sequence[Path]) -> dict[str, str]:
        """With the side's own of the active environment, else of the one in `homes`, else of the Python on PATH."""
        given = _IN_THE_SIDE | {name: text for name, text in given.items() if name not in _ELSEWHERE}
        program = shutil.which("python") or shutil.which("python3")
        venvs = [home / name for home in homes for name in (".venv", "venv")]
        if program and is_venv(Path(program).parent.parent):
            venvs = [Path(program).parent.parent.absolute()]
        elif os.environ.get("CONDA_DEFAULT_ENV", "base") != "base":
            venvs = []
        folder = None
        if venv := next(filter(is_venv, venvs), None):
            folder = self.over_venv(venv)
        elif program and (layer := self._layer(Path(program), home=homes[0])):
            folder = layer.folder
        path = given.get("PATH", os.defpath).split(os.pathsep)
        if folder and str(folder / "bin") not in path:
            given["PATH"] = os.pathsep.join([str(folder / "bin"), *path])
        if not venv:  # In case `build` makes one.
            given["PATH"] = os.pathsep.join(
                [str(self._side.place(homes[0]) / ".venv" / "bin"), given.get("PATH", os.defpath)]
            )
        if folder and "CONDA_PREFIX" in given:  # Else uv and Poetry would install into conda's.
            given.setdefault("VIRTUAL_ENV", str(folder))
        if sources := [*self._sources(homes), *filter(None, [given.get("PYTHONPATH")])]:
            given["PYTHONPATH"] = os.pathsep.join(sources)
        return given

    def _sources(self, homes: Iterable[Path]) -> Iterable[str]:
        """The project's own code comes first, however it was installed."""
        for home in map(self._side.place, homes):
            if (home / "pyproject.toml").exists() or (home / "setup.py").exists():
                yield from (str(path) for path in (home / "src", home) if path.is_dir())

    def _layer(self, program: Path, venv: Path | None = None, home: Path | None = None) -> Layer | None:
        """In the folder `home`, pyenv may choose another Python for each side."""
        side = self._side
        if program not in self._layers:
            self._layers[program] = None
            if python := _ask(program, side.place(home or side.origin)):
                own = Path(python.prefix, "bin", f"python{python.version}")  # It may have several names.
                if not self._layers.get(own):
                    room = side.annex / f"python-{len(self._layers)}"
                    folder = (
                        side.place(venv) if venv and not os.path.lexists(side.place(venv)) else room / "venv"
                    )
                    layer = self._layers[own] = Layer(folder, room, side)
                    layer.make(python)
                    layer.hide(self._hidden)
                self._layers[program] = self._layers[own]
        return self._layers[program]


def _ask(program: Path, folder: Path) -> Python | None:
    """None if it does not work, or is Python 2. On Windows a venv's scripts are programs, which we cannot rewrite."""
    with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError, IndexError):
        if os.name == "posix":
            given = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
            question = f"import sys; sys.path[:] = filter(None, sys.path){_QUESTION}"
            done = subprocess.run(
                [program, "-B", "-c", question],
                env=given,
                cwd=folder if folder.is_dir() else None,
                input=b"",
                capture_output=True,
                timeout=_ASK_SECONDS,
            )
            return Python(**json.loads(done.stdout.splitlines()[-1]))
    return None
