"""Imports files and folders. One file's fault is named, and the rest go on."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spanbench_collector.formats.transcripts import FORMATS
from spanbench_collector.formats.transcripts.contract import Format, ImportOptions
from spanbench_collector.formats.transcripts.records import Lines, read_head, typed_file
from spanbench_collector.formats.transcripts.transcript import Transcript
from spanbench_collector.log.spans import derived_id
from spanbench_core.errors import InputError
from spanbench_core.reading import is_json_lines
from spanbench_core.store import Store
from .ledger import Ledger
from .merge import NO_RUN, merge_spans, merge_transcript, subject_of

Outcome = Literal["new", "updated", "unchanged"]
Skip = Literal["empty", "foreign", "idle"]  # The last is of a known format, with no call of its own.

_JSON_ENDINGS = (".json", ".jsonl", ".ndjson", ".traj")
_NEVER_SEARCHED = {".git", "node_modules", "__pycache__", ".venv"}
_TIME = re.compile(r'"(\d{4}-\d\d-\d\dT[\d:.]+)')


@dataclass
class ImportReport:
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # By run id.
    skipped: dict[Path, Skip] = field(default_factory=dict)
    formats: Counter[str] = field(default_factory=Counter)  # How many files of each held a run.
    errors: list[str] = field(default_factory=list)

    @property
    def runs(self) -> Counter[Outcome]:
        return Counter(outcome for run_id, outcome in self.outcomes.items() if run_id != NO_RUN)


@dataclass
class Source:
    path: Path
    format: Format
    members: list[Path]
    first_time: str
    modified_ns: int


def import_paths(
    paths: Iterable[Path],
    store: Store,
    options: ImportOptions,
    track: Callable[[Sequence[Source]], Iterable[Source]] = iter,
    patience_s: float = 600,
) -> ImportReport:
    """`track` can show progress. `patience_s` is how long to wait for another import into the store."""
    report = ImportReport()
    sources = _find_sources(paths, store, report)
    settings = repr((options.scenario, options.mode, options.label, options.rules, _reader_version()))
    ledger = Ledger(store, patience_s)
    options = dataclasses.replace(options, ledger=ledger)
    done: list[tuple[Path, str, list[str]]] = []
    finished = False
    try:
        if sources and not ledger.is_empty:
            _ = ledger.index  # Waits for another import, or gives up once rather than for every file.
        for source in track(sources):
            signature = derived_id(settings, *map(_file_state, [source.path, *source.members]))
            try:
                run_ids = _import(source, signature, ledger, options, report)
            except InputError as error:
                report.errors.append(str(error))
            else:
                report.formats.update([source.format.NAME] if run_ids else [])
                done += [(source.path.absolute(), signature, run_ids)] if run_ids else []
        for path, signature, run_ids in done:
            ledger.index.note_source(path, signature, {run_id: ledger.version(run_id) for run_id in run_ids})
        finished = True
    finally:
        ledger.close(keep_index=finished)
    return report


def _import(
    source: Source, signature: str, ledger: Ledger, options: ImportOptions, report: ImportReport
) -> list[str]:
    """Import one file with its members, and name its runs."""
    was_empty = ledger.is_empty
    earlier = None if was_empty else ledger.index.source(source.path.absolute(), signature)
    if earlier and all(ledger.version(run_id) == version for run_id, version in earlier.items()):
        for run_id in earlier:
            report.outcomes.setdefault(run_id, "unchanged")
        return list(earlier)
    run_ids = []
    try:  # Read to the end before writing, so that an invalid file writes nothing.
        readings = list(source.format.read(source.path, options))
    except RecursionError:
        raise InputError(f"{source.path}: the JSON nests too deeply. Mend it, or copy it again.") from None
    if was_empty and ledger.was_overtaken():
        return _import(source, signature, ledger, options, report)
    for reading in readings:
        run_id = reading.run.run_id if isinstance(reading, Transcript) else subject_of(reading)
        was_logged = bool(ledger.run(run_id).spans)
        if isinstance(reading, Transcript):
            changed = merge_transcript(ledger, reading)
        else:
            changed = merge_spans(ledger, reading, options)
        if changed or was_logged:
            run_ids.append(run_id)
            if report.outcomes.get(run_id, "unchanged") == "unchanged":
                report.outcomes[run_id] = "unchanged" if not changed else "updated" if was_logged else "new"
    if not run_ids:
        report.skipped[source.path] = "idle"
    return run_ids


def _find_sources(paths: Iterable[Path], store: Store, report: ImportReport) -> list[Source]:
    found: dict[str, Source] = {}
    faults: dict[str, str] = {}
    for given in paths:
        for path in _files_below(given, store, report) if given.is_dir() else [given]:
            try:
                if source := _recognise(path):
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
        known.NAME: [path for folder in known.FOLDERS for path in folder.found()]
        for known in FORMATS
        if hasattr(known, "FOLDERS")
    }


def _files_below(folder: Path, store: Store, report: ImportReport) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        report.errors.append(f"{error.filename}: cannot read it ({error.strerror}). Check its permissions.")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(
            name
            for name in folders
            if name not in _NEVER_SEARCHED and Path(os.path.abspath(os.path.join(parent, name))) != store.root
        )
        yield from (path for name in sorted(files) if (path := Path(parent, name)).is_file())


def _recognise(path: Path) -> Source | None:
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path}: import reads a file more than once, so it cannot take a pipe. Save it first."
        )
    head = read_head(path)
    known = next((known for known in FORMATS if known.detect(head)), None)
    if known is None:
        return None
    members = known.members(path) if hasattr(known, "members") else []
    first_time = _TIME.search(head)
    return Source(path, known, members, first_time[1] if first_time else "", path.stat().st_mtime_ns)


def _check_whole(path: Path) -> None:
    """A transcript that was cut before it showed its format is broken, not foreign."""
    if not path.name.lower().removesuffix(".gz").endswith(_JSON_ENDINGS):
        return
    head = read_head(path)
    if is_json_lines(head) or (
        "jsonl" in path.name.lower() and len(head.strip().partition("\n")[0].strip()) > 1
    ):
        lines = Lines(path, object)
        for _ in lines:
            pass
        if lines.first_fault:
            raise InputError(lines.first_fault)
    else:
        typed_file(path, object)


def _file_state(path: Path) -> str:
    try:
        state = path.stat()
    except (OSError, ValueError):
        return f"{path} absent"
    return f"{path.name} {state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}"


def _reader_version() -> int:
    """Another version of this package may read the same file differently."""
    return max(path.stat().st_mtime_ns for path in Path(__file__).parents[2].rglob("*.py"))
