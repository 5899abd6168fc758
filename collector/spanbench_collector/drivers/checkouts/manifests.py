"""Reads the packages that a program needs at run time from the files that list them."""

import ast
import configparser
import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from spanbench_core.reading import decode

T = TypeVar("T", bound=Hashable)
Needs = Iterator[tuple[str, str]]  # Each package's name, and what is asked of it, such as "==1.2".

# In the name of a file, a folder, an extra or a group.
DEVELOPMENT = re.compile(
    r"(?<![a-z])(?:dev|develop|development|tests?|testing|e2e|lint|linting|docs?|documentation|ci|typing|types|mypy"
    r"|examples?|fixtures|benchmarks?|coverage)(?![a-z])",
    re.I,
)
_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_NPM_KEYS = ("dependencies", "optionalDependencies", "peerDependencies")


def needs(path: Path, reader: Callable[[Path], Needs]) -> set[tuple[str, str]]:
    """A file that cannot be read stands for itself, so that any change to it is a difference."""
    if not path.is_file():
        return set()
    try:
        return {(str(name), str(asked)) for name, asked in reader(path)}
    except (ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError, OSError):
        pass
    except (yaml.YAMLError, configparser.Error):
        pass
    return {(path.name, _text(path))}


def included(path: Path) -> list[Path]:
    """A requirements file, and all that it includes."""

    def inner(file: Path) -> list[Path]:
        found = filter(None, map(_INCLUDE.match, _lines(file)))
        return list(filter(Path.is_file, ((file.parent / name[1]).resolve() for name in found)))

    return list(_reached([path.resolve()], inner)) if path.is_file() else []


def requirements(path: Path) -> Needs:
    for line in (line for file in included(path) for line in _lines(file)):
        if line.startswith(("-e", "--editable")) or not line.startswith("-"):
            yield _requirement(re.sub(r"^(?:-e|--editable)[ =]*|\s--.*", "", line))


def pyproject(path: Path) -> Needs:
    table = _toml(path)
    project, poetry = table.get("project", {}), table.get("tool", {}).get("poetry", {})
    yield from map(_requirement, [*project.get("dependencies", []), *_extras(project)])
    for name, asked in poetry.get("dependencies", {}).items():
        if name != "python":
            yield canonicalize_name(name), json.dumps(asked, sort_keys=True, default=str)


def setup_py(path: Path) -> Needs:
    """As far as it can be read without running it: a list, or the name of one."""
    nodes = list(ast.walk(ast.parse(_text(path))))
    named = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg == "install_requires":
            for part in ast.walk(named.get(ast.unparse(node.value), node.value)):
                if isinstance(part, ast.Constant) and isinstance(part.value, str):
                    yield _requirement(part.value)


def setup_cfg(path: Path) -> Needs:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=["#"])
    parser.read_string(_text(path))
    return map(_requirement, filter(None, parser.get("options", "install_requires", fallback="").split("\n")))


def uv_lock(path: Path) -> Needs:
    packages = _toml(path).get("package", [])
    by_name = _grouped((package["name"], number) for number, package in enumerate(packages))
    own = [number for number, p in enumerate(packages) if p["source"].keys() & {"editable", "virtual"}]

    def inner(node: tuple[int, str | None]) -> Iterator[tuple[int, str | None]]:
        package, extra = packages[node[0]], node[1]
        if extra:
            edges = package.get("optional-dependencies", {}).get(extra, [])
        else:
            edges = [*package.get("dependencies", []), *(_extras(package) if node[0] in own else [])]
        for edge in edges:
            yield from (
                (number, one) for number in by_name[edge["name"]] for one in [None, *edge.get("extra", [])]
            )

    starts: list[tuple[int, str | None]] = [(number, None) for number in own]
    for number, _ in _reached(starts, inner):
        if number not in own:
            package = packages[number]
            yield package["name"], f"=={package.get('version')}{package['source'].get('git', '')}"


def poetry_lock(path: Path) -> Needs:
    """Also PDM's. Poetry 1.5 to 1.8 name no groups, so there we follow the project's own dependencies."""
    packages = {canonicalize_name(p["name"]): p for p in _toml(path).get("package", [])}

    def inner(name: str) -> Iterable[str]:
        return map(canonicalize_name, packages.get(canonicalize_name(name), {}).get("dependencies", {}))

    groups = {name: p.get("groups") or [p.get("category")] for name, p in packages.items()}
    if [None] in groups.values():
        wanted = _reached([name for name, _ in pyproject(path.with_name("pyproject.toml"))], inner)
    else:
        wanted = {name for name, own in groups.items() if not all(map(DEVELOPMENT.search, own))}
    for name, package in packages.items():
        if name in wanted:
            yield name, f"=={package['version']}{package.get('source', {}).get('resolved_reference', '')}"


def pipfile_lock(path: Path) -> Needs:
    for name, package in json.loads(_text(path)).get("default", {}).items():
        yield canonicalize_name(name), package.get("version") or package.get("ref", "")


def package_json(path: Path) -> Needs:
    return _npm_needs(json.loads(_text(path)))


def package_lock(path: Path) -> Needs:
    """Where in the tree a package lies is no difference."""

    def nested(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:  # Version 1 of the format.
        for name, package in table.get("dependencies", {}).items():
            yield from [(f"node_modules/{name}", package), *nested(package)]

    table = json.loads(_text(path))
    for place, package in table["packages"].items() if "packages" in table else nested(table):
        if "node_modules/" in place and not (package.get("dev") or package.get("link")):
            commit = str(package.get("resolved", "")).partition("#")[2]
            yield place.rpartition("node_modules/")[2], f"{package.get('version')}{commit}"


def yarn_lock(path: Path) -> Needs:
    """Yarn 1's own format is close enough to the YAML of later ones to be read by the same patterns."""
    entries: dict[tuple[str, str], tuple[str, list[tuple[str, str]]]] = {}
    for block in re.split(r"\n(?=\S)", re.sub(r'["\r]|\bnpm:', "", _text(path))):
        if version := re.search(r"^  version:? (.*)", block, re.M):
            lists = re.findall(r"^  (?:optionalD|d)ependencies:((?:\n    .*)*)", block, re.M)
            edges = re.findall(r"^    (\S+?):? (.*)", "".join(lists), re.M)
            for name, asked in re.findall(r"(@?[^@ ]+)@([^,]*)", block.partition(":\n")[0]):
                if not asked.startswith("workspace:"):
                    entries[name, asked] = version[1], edges
    by_name = _grouped((key[0], key) for key in entries)

    def resolved(edges: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        # `resolutions` may have changed what is asked for.
        keys = ((name, asked.removeprefix("npm:")) for name, asked in edges)
        return [one for key in keys for one in ([key] if key in entries else by_name[key[0]])]

    manifest = json.loads(_text(path.with_name("package.json")))
    members = manifest.get("workspaces", [])
    patterns = members.get("packages", []) if isinstance(members, dict) else members
    files = [file for one in patterns for file in path.parent.glob(f"{one.strip('/')}/package.json")]
    own = [*_npm_needs(manifest), *(need for file in files for need in package_json(file))]
    return (
        (key[0], entries[key][0]) for key in _reached(resolved(own), lambda key: resolved(entries[key][1]))
    )


def pnpm_lock(path: Path) -> Needs:
    *_, table = yaml.load_all(_text(path), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    if "snapshots" in table:

        def inner(key: tuple[str, str]) -> Needs:
            graph = table["snapshots"]
            return _npm_needs(graph.get("@".join(key)) or graph.get(key[1]) or {})  # The second is an alias.

        own = [need for importer in table["importers"].values() for need in _npm_needs(importer)]
        found = _reached([(name, asked["version"]) for name, asked in own], inner)  # type: ignore[index]
        yield from ((name, version.partition("(")[0]) for name, version in found if "link:" not in version)
    else:  # Before version 9 of the format.
        for key, package in table.get("packages", {}).items():
            if not package.get("dev"):
                name, version = re.findall(r"/?(@?.+?)[@/](\d[^(_]*|\w+:.*)", key)[0]
                yield name, version


def bun_lock(path: Path) -> Needs:
    table = json.loads(re.sub(r",(?=\s*[}\]])", "", _text(path)))
    by_name = _grouped((f"{p[0][0]}{p[0][1:].partition('@')[0]}", p) for p in table["packages"].values())

    def inner(name: str) -> list[str]:
        tables = [part for package in by_name[name] for part in package if isinstance(part, dict)]
        return [other for table in tables for other, _ in _npm_needs(table)]

    own = [name for workspace in table["workspaces"].values() for name, _ in _npm_needs(workspace)]
    return ((name, package[0][len(name) + 1 :]) for name in _reached(own, inner) for package in by_name[name])


def _text(path: Path) -> str:
    return decode(path.read_bytes())


def _toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(_text(path))


def _lines(path: Path) -> Iterator[str]:
    lines = re.sub(r"\\\r?\n", " ", re.sub(r"(?:^|\s)#.*", "", _text(path), flags=re.M)).splitlines()
    return filter(None, map(str.strip, lines))


def _requirement(text: str) -> tuple[str, str]:
    try:
        asked = Requirement(text)
    except InvalidRequirement:  # A path or a URL.
        return text.strip(), ""
    more = [*sorted(asked.extras), asked.url, asked.marker]
    return canonicalize_name(asked.name), " ".join(map(str, [asked.specifier, *filter(None, more)]))


def _extras(table: Mapping[str, Any]) -> list[Any]:
    extras = table.get("optional-dependencies", {})
    return [need for name, own in extras.items() if not DEVELOPMENT.search(name) for need in own]


def _npm_needs(table: Mapping[str, Any]) -> Needs:
    return (need for key in _NPM_KEYS for need in (table.get(key) or {}).items())


def _grouped(pairs: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for name, value in pairs:
        groups[name].append(value)
    return groups


def _reached(starts: Iterable[T], inner: Callable[[T], Iterable[T]]) -> set[T]:
    found, waiting = set(), list(starts)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += inner(node)
    return found
