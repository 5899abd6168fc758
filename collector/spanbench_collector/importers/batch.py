"""Imports files and folders. One file's fault is named, and the rest go on."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from spanbench_collector.importers import FORMATS
from spanbench_collector.importers.contract import ImportOptions
from spanbench_collector.importers.ledger import Ledger, Outcome
from spanbench_collector.store import Store
from spanbench_scenarios.errors import InputError
from spanbench_scenarios.reading import open_text

_HEAD_CHARS = 2**16


@dataclass
class ImportReport:
    runs: Counter[Outcome] = field(default_factory=Counter)
    skipped: list[Path] = field(default_factory=list)  # Of no known format, and found in a folder.
    errors: list[str] = field(default_factory=list)


def import_paths(paths: Iterable[Path], store: Store, options: ImportOptions) -> ImportReport:
    report, ledger = ImportReport(), Ledger(store)
    for given in paths:
        for path in sorted(p for p in given.rglob("*") if p.is_file()) if given.is_dir() else [given]:
            try:
                with open_text(path, errors="replace") as text:
                    head = text.read(_HEAD_CHARS)
                found = next((known for known in FORMATS if known.detect(head)), None)
                if found:
                    # Read to the end before writing, so that an invalid file writes nothing.
                    report.runs.update(map(ledger.add, list(found.read(path, options))))
                elif path == given:
                    names = ", ".join(known.NAME for known in FORMATS)
                    raise InputError(f"{path}: not a format that import knows ({names}).")
                else:
                    report.skipped.append(path)
            except InputError as error:
                report.errors.append(str(error))
    return report
