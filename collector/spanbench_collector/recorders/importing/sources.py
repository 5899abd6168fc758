"""Finds the files to import, and tells their formats."""

import functools
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spanbench_collector.formats.transcripts import FORMATS, FileFormat
from spanbench_collector.formats.transcripts.heads import from_head, seen
from spanbench_collector.formats.transcripts.records import Lines, read_head, typed_file
from spanbench_core.errors import InputError
from spanbench_core.reading import is_json_lines
from spanbench_core.store import Store

Skip = Literal["empty", "foreign", "idle"]  # The last is of a known format, with no call of its own.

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

    @property
    def state(self) -> str:
        return " ".join(seen(path)[1] for path in (self.path, *self.members))

    @property
    def format(self) -> FileFormat:
        return _BY_NAME[self.format_name]


def find_sources(paths: Iterable[Path], store: Store, report: PassedOver) -> list[Source]:
    found: dict[str, Source] = {}
    faults: dict[str, str] = {}
    for given in paths:
        for path in _files_below(given, store, report) if given.is_dir() else [given]:
            try:
                if path is given and path.exists() and not path.is_file():
                    raise InputError(
                        f"{path}: import reads a file more than once, so it cannot take a pipe. Save it first."
                    )
                name, first_time = from_head(path, _format_and_time)
                if name in _BY_NAME:
                    source = _source(path, name, first_time)
                    found.setdefault(source.key, source)
                elif name == "empty":
                    report.skipped[path] = "empty"
                elif path is given:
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
            taken.update(seen(member)[0] for member in source.members)
    report.errors += faults.values()
    return sorted(sources, key=lambda source: (source.first_time, source.modified_ns, source.key))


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
        own = {store.root.name} if os.path.abspath(parent) == os.fspath(store.root.parent) else set()
        folders[:] = sorted({*folders} - _NEVER_SEARCHED - own)
        base = Path(parent)
        for path in map(base.joinpath, sorted(files)):
            if (status := seen(path)[2]) and stat.S_ISREG(status.st_mode):
                yield path


def _format_and_time(head: str) -> list[str]:
    name = next(
        (known.NAME for known in FORMATS if known.detect(head)), "foreign" if head.strip() else "empty"
    )
    return [name, found[1] if (found := _TIME.search(head)) else ""]


def _source(path: Path, name: str, first_time: str) -> Source:
    known, (key, _, status) = _BY_NAME[name], seen(path)
    members = known.members(path) if hasattr(known, "members") else []
    return Source(
        path, name, members, first_time, *((status.st_mtime_ns, status.st_size) if status else (0, 0)), key
    )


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


@functools.cache
def reader_version() -> int:
    """Another version of this package may read the same file differently."""
    return max(path.stat().st_mtime_ns for path in Path(__file__).parents[2].rglob("*.py"))
