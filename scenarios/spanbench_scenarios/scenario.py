"""A scenario: one question, its answer key, and the modes that try it."""

import functools
import importlib.util
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from spanbench_core.errors import InputError, warn_once
from spanbench_core.fields import Name, convert, fold, is_slip, mode_name
from spanbench_core.reading import read_table
from spanbench_core.settings.modes import Mode

SUFFIXES = (".toml", ".json")
_NOT_SCENARIOS = ("spanbench.toml", "pyproject.toml", "package.json")
# The keys that switch a check on, and where each belongs. In TOML, a line that is too low lands in another table.
_CHECKS = {
    **dict.fromkeys(("files", "facts", "answer"), "under [expect]"),
    "expect": "in a call, or as the scenario's table [expect]",
    "internal": "at the top, above every table",
}


class Expect(Struct):
    files: list[Name] = []  # Evidence: must be surfaced.
    facts: list[Name] = []  # Evidence: must appear in a tool's result.
    answer: list[Name] = []  # Must appear in the final answer.
    extra: dict[str, Any] = {}


class Scenario(Struct):
    scenario_id: Name
    scenario_name: str | None = None
    question: str | None = None
    repo_path: str | None = None
    tags: list[str] = []
    internal: str | None = None  # Why results of this scenario must not be published.
    expect: Expect = field(default_factory=Expect)
    modes: dict[str, Mode] = {}
    extra: dict[str, Any] = {}

    def repo(self) -> Path:
        """The folder that file paths are relative to; `python:NAME` is an installed package's."""
        path = (self.repo_path or ".").replace("\\", "/")
        if not path.startswith("python:"):
            return Path(os.path.abspath(os.path.expanduser(path)))
        package = path.removeprefix("python:")
        spec = importlib.util.find_spec(package) if package.isidentifier() else None
        if spec is None or spec.origin is None:
            raise InputError(f'scenario "{self.scenario_id}": repo_path {path} is not an installed package.')
        return Path(spec.origin).parent


def load_scenario(path: Path) -> Scenario:
    scenario = convert(read_table(path), Scenario, str(path), functools.partial(_check_key, path))
    for name in (scenario.repo_path or "", *scenario.expect.files):
        # In double quotes, the \t of "src\tests.py" is a tab, and the file would never be found.
        if re.search(r"[\x00-\x1f]", name):
            raise InputError(f"{path}: the path {name!r} holds a control character. Write it with /, not \\.")
    if not all(map(str.strip, scenario.modes)):
        raise InputError(f'{path}: a mode has no name. Give it one, such as "manual".')
    modes = {mode_name(name): mode for name, mode in scenario.modes.items()}
    if len(modes) < len(scenario.modes):
        raise InputError(f"{path}: two modes differ only in letter case. Rename one.")
    scenario.modes = modes
    scenario.scenario_id = scenario.scenario_id.strip()
    return scenario


def _check_key(file: Path, key: str, likely: str | None) -> None:
    """Refuse an unknown key that was meant as a known one, since what it says would silently not hold."""
    place, _, own = key.rpartition(".")
    hint = f' Did you mean "{likely}"?' if likely else ""
    if re.fullmatch(r"modes\..+\.calls", place):
        raise InputError(
            f'{file}: unknown key "{key}".{hint} A call has tool, arguments, expect and capture.'
        )
    if re.fullmatch(r"modes\..+\.replies", place):
        raise InputError(f'{file}: unknown key "{key}".{hint} A reply has text, tool, arguments and calls.')
    if likely and is_slip(own, likely):
        raise InputError(f'{file}: unknown key "{key}".{hint} If it is your own, give it another name.')
    for check, home in _CHECKS.items():
        if re.fullmatch(rf"(?:expect(?:ed)?)?{check.removesuffix('s')}(?:s|ed|ations?)?", fold(own)):
            raise InputError(f'{file}: unknown key "{key}". Did you mean "{check}" {home}?')
    if likely:
        warn_once(f'{file}: kept the unknown key "{key}".{hint}')


def resolve_scenario(given: str | os.PathLike[str]) -> Scenario:
    """Load a scenario file, or take a bare scenario id."""
    text = os.fspath(given)
    if not isinstance(given, str) or text.lower().endswith(SUFFIXES) or text.endswith(("/", os.sep)):
        return load_scenario(Path(text))
    if not text.strip():
        raise InputError("the scenario id is empty. Give an id, or a .toml or .json file.")
    return Scenario(text.strip())


def find_scenarios(given: Sequence[str]) -> list[tuple[Scenario, Path | None]]:
    """Each scenario with its file. A folder stands for every scenario file in or below it."""
    found: dict[str, tuple[Scenario, Path | None]] = {}
    for name in (file for text in given for file in _scenario_files(text)):
        scenario = resolve_scenario(name)
        path = Path(name) if name.lower().endswith(SUFFIXES) else None
        _, other = found.setdefault(scenario.scenario_id, (scenario, path))
        if other != path:
            raise InputError(f'{path} and {other} are both scenario "{scenario.scenario_id}". Change one id.')
    return list(found.values())


def _scenario_files(text: str) -> list[str]:
    folder = Path(text)
    if not text or not folder.is_dir():
        return [text]
    files = [
        str(path)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in SUFFIXES and path.name not in _NOT_SCENARIOS
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise InputError(f"{folder}: holds no .toml or .json scenario. `spanbench init` writes one.")
    return files
