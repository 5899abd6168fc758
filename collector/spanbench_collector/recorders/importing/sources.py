"""Finds the files to import, and tells their formats."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spanbench_collector.formats.transcripts import FORMATS, FileFormat
from spanbench_collector.formats.transcripts.records import Lines, read_head, typed_file
from spanbench_core.errors import InputError
from spanbench_core.reading import is_json_lines
from spanbench_core.store import Store

Skip = Literal["empty", "foreign", "idle"]  # The last is of a known format, with no call of its own.
Heads = dict[str, tuple[str, str, str]]  # As the index holds them.

_BY_NAME = {known.NAME: known for known in FORMATS}
_JSON_ENDINGS = (".json", ".jsonl", ".ndjson", ".traj")
_NEVER_SEARCHED = {".git", "node_modules", "__pycache__", ".venv"}
_TIME = re.compile(r'"(\d{4}-\d\d-\d\dT[\d:.]+)')


@dataclass
class PassedOver:
    skipped: dict[Path, Skip] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)


@dataclass
class Source:
    path: Path
    format_name: str
    members: list[Path]
    first_time: str
    modified_ns: int
    size: int
    key: str  # Its path in the index.
    state: str  # Changes with the file, and with the code that reads it.

    @property
    def format(self) -> FileFormat:
        return _BY_NAME[self.format_name]


def find_sources(paths: Iterable[Path], store: Store, heads: Heads, report: PassedOver) -> list[Source]:
    found: dict[str, Source] = {}
    faults: dict[str, str] = {}
    for given in paths:
        for path in _files_below(given, store, report) if given.is_dir() else [given]:
            try:
                if source := _recognise(path, heads):
                    found.setdefault(os.path.abspath(path), source)
                elif not read_head(path).strip():
                    report.skipped[path] = "empty"
                elif path == given:
                    _check_whole(path)
                    names = ", ".join(known.NAME for known in FORMATS)
                    raise InputError(f"{path}: not a format that import knows ({names}).")
                else:
                    report.skipped[path] = "foreign"
            except InputError as error:
                faults[os.path.abspath(path)] = str(error)
    # Originals before their forks and subagents, which begin later or were written to later.
    taken: set[str] = set()
    sources = []
    for name, source in sorted(found.items(), key=lambda item: -len(item[1].members)):
        if name not in taken:
            sources.append(source)
            taken.update(map(os.path.abspath, source.members))
    report.errors += faults.values()
    return sorted(sources, key=lambda source: (source.first_time, source.modified_ns, source.path))


def usual_places() -> dict[str, list[Path]]:
    """By each agent's name, those of its usual folders that exist."""
    return {
        known.NAME: list(dict.fromkeys(path for folder in known.FOLDERS for path in folder.found()))
        for known in FORMATS
        if hasattr(known, "FOLDERS")
    }


def _files_below(folder: Path, store: Store, report: PassedOver) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        report.errors.append(f"{error.filename}: cannot read it ({error.strerror}). Check its permissions.")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(
            name
            for name in folders
            if name not in _NEVER_SEARCHED and Path(os.path.abspath(os.path.join(parent, name))) != store.root
        )
        yield from (path for name in sorted(files) if (path := Path(parent, name)).is_file())


def _recognise(path: Path, heads: Heads) -> Source | None:
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path}: import reads a file more than once, so it cannot take a pipe. Save it first."
        )
    key, state = ascii(os.path.abspath(path)), f"{file_state(path)} {_reader_version()}"
    earlier, name, first_time = heads.get(key, ("", "", ""))
    if earlier != state:
        head = read_head(path)
        name = next((known.NAME for known in FORMATS if known.detect(head)), "")
        first_time = found[1] if (found := _TIME.search(head)) else ""
    if (known := _BY_NAME.get(name)) is None:
        return None
    members, status = known.members(path) if hasattr(known, "members") else [], path.stat()
    return Source(path, name, members, first_time, status.st_mtime_ns, status.st_size, key, state)


def _check_whole(path: Path) -> None:
    """A transcript that was cut before it showed its format is broken, not foreign."""
    if not path.name.lower().removesuffix(".gz").endswith(_JSON_ENDINGS):
        return
    head = read_head(path)
    first_line = head.strip().partition("\n")[0].strip()
    if is_json_lines(head) or ("jsonl" in path.name.lower() and len(first_line) > 1):
        lines = Lines(path, object)
        for _ in lines:
            pass
        if lines.first_fault:
            raise InputError(lines.first_fault)
    else:
        typed_file(path, object)


def file_state(path: Path) -> str:
    try:
        state = path.stat()
    except (OSError, ValueError):
        return f"{path} absent"
    return f"{path.name} {state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}"


@functools.cache
def _reader_version() -> int:
    """Another version of this package may read the same file differently."""
    return max(path.stat().st_mtime_ns for path in Path(__file__).parents[2].rglob("*.py"))
