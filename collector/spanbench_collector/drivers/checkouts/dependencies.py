"""Where two sides need different packages, and whether some commands install each side's own."""

import contextlib
import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from spanbench_core.reading import decode
from . import listing, manifests
from .checkout import Checkout

_MAX_SCRIPT_BYTES = 100_000
_MAX_NAMED = 3
_ARGUMENTS = r"(?: [^\n;&|]*?)? "
_PIP = rf"\b(?:pip[\d.]*{_ARGUMENTS}(?:install|sync)|pip-sync)\b"
_UV = rf"\buv{_ARGUMENTS}(?:sync|export|run(?!.*--no-sync))\b"
_POETRY, _PDM, _PIPENV = (
    rf"\b{tool}{_ARGUMENTS}(?:install|sync|export|requirements)\b" for tool in ("poetry", "pdm", "pipenv")
)
_PYTHON = "|".join([_PIP, _UV, _POETRY, _PDM, _PIPENV])
_NODE = rf"\b(?:p?npm|yarn|bun){_ARGUMENTS}(?:ci|i|install|clean-install)(?![\w:-])|\byarn(?: --[\w-]+)* *(?:$|[\n;&|])"
_IMAGE = re.compile(rf"\b(?:docker|podman)(?:-compose)?{_ARGUMENTS}(?:--)?build\b")


class Kind(NamedTuple):
    """A kind of file that lists dependencies."""

    name: str  # A pattern for the end of its path.
    read: Callable[[Path], manifests.Needs]
    installer: str  # A pattern for the commands that install from it.
    advice: str
    is_python: bool = True


_REQUIREMENTS = Kind(
    r"[^/]*requirements[^/]*\.txt|requirements/[^/]*\.txt",
    manifests.requirements,
    _PIP,
    "pip install -r {file}",
)
# Those that pin versions come first.
KINDS = (
    Kind(r"uv\.lock", manifests.uv_lock, _UV, "uv sync --active --project {folder}"),
    Kind(r"poetry\.lock", manifests.poetry_lock, _POETRY, "poetry install --directory {folder}"),
    Kind(r"pdm\.lock", manifests.poetry_lock, _PDM, "pdm sync --project {folder}"),
    Kind(
        r"Pipfile\.lock", manifests.pipfile_lock, _PIPENV, "env PIPENV_PIPFILE={folder}/Pipfile pipenv sync"
    ),
    _REQUIREMENTS,
    Kind(r"pyproject\.toml", manifests.pyproject, _PYTHON, "pip install -e {folder}"),
    Kind(r"setup\.py", manifests.setup_py, _PYTHON, "pip install -e {folder}"),
    Kind(r"setup\.cfg", manifests.setup_cfg, _PYTHON, "pip install -e {folder}"),
    Kind(
        r"(?:package-lock|npm-shrinkwrap)\.json",
        manifests.package_lock,
        _NODE,
        "npm ci --prefix {folder}",
        False,
    ),
    Kind(r"yarn\.lock", manifests.yarn_lock, _NODE, "yarn --cwd {folder} install", False),
    Kind(r"pnpm-lock\.yaml", manifests.pnpm_lock, _NODE, "pnpm install --dir {folder}", False),
    Kind(r"bun\.lock", manifests.bun_lock, _NODE, "bun install --cwd {folder}", False),
    Kind(r"package\.json", manifests.package_json, _NODE, "npm install --prefix {folder}", False),
)
_LISTS = re.compile("(?:^|/)(?:" + "|".join(f"({kind.name})" for kind in KINDS) + ")$")


@dataclass
class DependencyChange:
    """Between the sides' dependencies in one project. Paths are those of the user's checkout."""

    project: Path
    files: dict[Path, Kind]  # Those that differ, in the order of KINDS.
    shared: list[Path]  # Those of them that both sides have.
    packages: dict[str, list[set[str]]]  # What each side asks of each.

    @property
    def file(self) -> Path:
        """The one to install from."""
        return [*self.shared, *self.files][0]

    def is_installed(self, side: Checkout, folder: Path, commands: Sequence[Sequence[str]]) -> bool:
        """By commands that run in `folder`, or by the scripts that they call."""
        text = _spelled_out(side.place(folder), commands)
        kind = self.files[self.file]
        is_lock = kind.installer != _PYTHON and self.file.name != "package.json" and bool(self.shared)
        if _IMAGE.search(text) or not is_lock:
            return bool(_IMAGE.search(text) or re.search(_PYTHON if kind.is_python else _NODE, text))
        for path in self.shared:
            kind = self.files[path]
            if kind is _REQUIREMENTS:
                named = (side.place(home) / word for word in _words(text) for home in (folder, self.project))
                files = (
                    manifests.included(file)
                    for file in named
                    if file.suffix == ".txt" and os.path.isfile(file)
                )
                is_meant = any(side.place(path).resolve() in own for own in files)
            else:
                is_meant = folder.is_relative_to(self.project) or self.project.name in re.split(
                    r"[^\w.-]", text
                )
            if is_meant and kind.installer != _PYTHON and re.search(kind.installer, text):
                return True
        return False

    def advice(self, folder: Path) -> list[str]:
        """The command that installs them, when it runs in `folder`."""
        file, project = (Path(os.path.relpath(path, folder)).as_posix() for path in (self.file, self.project))
        advice = self.files[self.file].advice
        if project == ".":
            advice = re.sub(r" --\w+ \{folder\}|env \S+ ", "", advice)
        elif not project.startswith("."):
            project = f"./{project}"  # Or pip takes it for the name of a package.
        return [word.format(file=file, folder=project) for word in advice.split()]

    def told(self, origin: Path) -> str:
        """Without the versions, which may be URLs with passwords."""
        names = [name for name in sorted(self.packages) if re.fullmatch(r"@?[\w.-]+(?:/[\w.-]+)?", name)]
        listed = ", ".join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * bool(
            names[_MAX_NAMED:]
        )
        return self.file.relative_to(origin).as_posix() + f" ({listed})" * bool(names)


def differences(
    sides: Sequence[Checkout], folder: Path, commands: Sequence[Sequence[str]]
) -> list[DependencyChange]:
    """In the projects that matter to commands that run in `folder`. The others are its neighbours in a monorepo."""
    origin, words = sides[0].origin, set(re.split(r"[^\w.-]", " ".join(map(" ".join, commands))))
    projects: dict[tuple[Path, bool], dict[Path, Kind]] = defaultdict(dict)
    names = {path.relative_to(side.root).as_posix() for side in sides for path in listing.files(side.root)}
    found = [
        (match.lastindex - 1, name) for name in names if (match := _LISTS.search(name)) and match.lastindex
    ]
    for number, name in sorted(found):
        path, kind = origin / name, KINDS[number]
        project = path.parent.parent if path.parent.name == "requirements" else path.parent
        below = path.relative_to(os.path.commonpath([path, folder]))
        if not manifests.DEVELOPMENT.search(str(below)) and not {"node_modules", "site-packages"} & {
            *path.parts
        }:
            projects[project, kind.is_python][path] = kind

    def matters(project: Path, is_python: bool) -> bool:
        homes = [home for home in (project, *project.parents) if home.is_relative_to(origin)]
        if not is_python and not any((home / "node_modules").exists() for home in homes):
            return False  # Nothing is installed that the sides could share.
        if project.is_relative_to(folder) or folder.is_relative_to(project) or project.name in words:
            return True
        sides[-1].environment(folder)
        return project in sides[-1].pythons.projects or project in sides[-1].copies.linked

    changed = ((key, _difference(sides, key[0], files)) for key, files in projects.items())
    return [difference for key, difference in changed if difference and matters(*key)]


def keep_apart(sides: Sequence[Checkout], found: Sequence[DependencyChange]) -> None:
    """Or pip would leave a package that a side has dropped, and any version that is in a range."""
    for number, side in enumerate(sides):
        for difference in found:
            if difference.files[difference.file].is_python:
                pins = {
                    name: {text[2:].partition(" ")[0] for text in asked[number] if text.startswith("==")}
                    for name, asked in difference.packages.items()
                }
                side.pythons.hide(pins)


def with_installs(command: Sequence[str], installs: Sequence[Sequence[str]]) -> list[str]:
    """One command that runs the installs, then the given one."""
    steps = [list(words) for words in (*installs, command) if words]
    lines = [
        words[2] if words[:2] == ["sh", "-c"] and len(words) == 3 else shlex.join(words) for words in steps
    ]
    return ["sh", "-c", " && ".join(lines)] if steps[1:] else steps[0]


def _difference(sides: Sequence[Checkout], project: Path, files: dict[Path, Kind]) -> DependencyChange | None:
    def is_same(path: Path) -> bool:
        base, head = (side.place(path) for side in sides)
        return base.is_file() and head.is_file() and base.read_bytes() == head.read_bytes()

    # A lock file can be large. A requirements file may include one that has changed.
    if all(map(is_same, files)) and _REQUIREMENTS not in files.values():
        return None
    read = {
        path: [manifests.needs(side.place(path), kind.read) for side in sides] for path, kind in files.items()
    }
    files = {path: kind for path, kind in files.items() if read[path][0] != read[path][1]}
    packages: dict[str, list[set[str]]] = defaultdict(lambda: [set(), set()])
    for path in files:  # Together, since to move a package to another file changes nothing.
        for number, needs in enumerate(read[path]):
            for name, asked in needs:
                packages[name][number].add(asked)
    packages = {name: asked for name, asked in packages.items() if asked[0] != asked[1]}
    shared = [path for path in files if all(side.place(path).is_file() for side in sides)]
    return DependencyChange(project, files, shared, packages) if packages else None


def _words(text: str) -> list[str]:
    return re.findall(r"[\w./-]+", text)


def _spelled_out(folder: Path, commands: Sequence[Sequence[str]]) -> str:
    text = "\n".join(map(" ".join, commands))
    return "\n".join([text, *_scripts(folder, _words(text))])


def _scripts(folder: Path, words: Sequence[str]) -> Iterator[str]:
    """The shell scripts, make's targets and npm's scripts that the words name."""
    for word in set(words):
        with contextlib.suppress(OSError, ValueError):
            if (path := folder / word).is_file() and path.stat().st_size < _MAX_SCRIPT_BYTES:
                text = decode(path.read_bytes())
                if path.suffix in (".sh", ".bash") or re.match(r"#!.*sh\b", text):
                    yield re.sub(r"(?m)^\s*#.*", "", text).replace("\\\n", " ")
    with contextlib.suppress(OSError, ValueError, AttributeError):
        scripts = json.loads((folder / "package.json").read_bytes()).get("scripts", {})
        yield from (
            str(text) for name, text in scripts.items() if {name, name.removeprefix("pre")} & {*words}
        )
    for tool, file in (("make", "Makefile"), ("just", "justfile")):
        with contextlib.suppress(OSError):
            text = decode((folder / file).read_bytes()).replace("\\\n", " ") if tool in words else ""
            rules = dict(re.findall(r"(?m)^(\w[\w./-]*) *:(?!=)(.*(?:\n[\t ].*)*)", text))
            targets = [word for word in words if word in rules] or [*rules][:1]
            for target in targets:
                yield rules[target].replace("$(PIP)", "pip")
                targets += [name for name in _words(rules[target]) if name in rules and name not in targets]
