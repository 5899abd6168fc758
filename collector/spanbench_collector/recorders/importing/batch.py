"""Imports files and folders. One file's fault is named, and the rest go on."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from spanbench_collector.formats.transcripts import heads
from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.log.spans import derived_id
from spanbench_core.errors import InputError
from spanbench_core.store import Store
from .ahead import reading_ahead
from .ledger import ImportLedger
from .merge import NO_RUN, Merged, merge_file
from .sources import PassedOver, Source, find_sources, reader_version

Outcome = Literal["new", "updated", "unchanged"]


@dataclass
class ImportReport(PassedOver):
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # By run id.
    formats: Counter[str] = field(default_factory=Counter)  # How many files of each held a run.

    @property
    def runs(self) -> Counter[Outcome]:
        return Counter(outcome for run_id, outcome in self.outcomes.items() if run_id != NO_RUN)

    def add(self, source: Source, merged: list[Merged]) -> None:
        for run_id, was_logged, changed in merged:
            if self.outcomes.get(run_id, "unchanged") == "unchanged":
                self.outcomes[run_id] = "unchanged" if not changed else "updated" if was_logged else "new"
        if merged:
            self.formats[source.format_name] += 1
        else:
            self.skipped[source.path] = "idle"


def import_paths(
    paths: Iterable[Path],
    store: Store,
    options: ImportOptions,
    track: Callable[[Sequence[Source]], Iterable[Source]] = iter,
    patience_s: float = 600,
) -> ImportReport:
    """`track` can show progress. `patience_s` is how long to wait for another import into the store."""
    report, ledger, finished = ImportReport(), ImportLedger(store, patience_s), False
    settings = repr((options.scenario, options.mode, options.label, options.rules, reader_version()))
    done: list[tuple[Source, str, list[Merged]]] = []
    try:
        earlier = {} if ledger.is_empty else ledger.index.sources()  # Waits for another import.
        heads.begin_import({} if ledger.is_empty else ledger.index.heads(reader_version()))
        sources = find_sources(paths, store, report)
        unseen = [source for source in sources if source.key not in earlier]
        with reading_ahead(unseen, store, ledger, options) as ahead:
            options = dataclasses.replace(options, ledger=ledger)
            for source in track(sources):
                signature = derived_id(settings, source.state)
                try:
                    if (merged := _unchanged(earlier.get(source.key), signature, ledger)) is None:
                        merged = ahead(source) or merge_file(source, ledger, options)
                        done.append((source, signature, merged))
                except InputError as error:
                    report.errors.append(str(error))
                else:
                    report.add(source, merged)
        if done and not ledger.is_empty:
            for source, signature, merged in done:
                versions = {own.run_id: ledger.version(own.run_id) for own in merged}
                ledger.index.note_source(source.key, signature, versions)
            ledger.index.note_heads(reader_version(), heads.remembered)
        finished = True
    finally:
        ledger.close(keep_index=finished)
    return report


def _unchanged(earlier: tuple[str, str] | None, signature: str, ledger: ImportLedger) -> list[Merged] | None:
    """A source's runs, if neither they nor it have changed since it was imported."""
    if earlier is None or earlier[0] != signature:
        return None
    versions = msgspec.json.decode(earlier[1])
    is_same = all(ledger.version(run_id) == version for run_id, version in versions.items())
    return [Merged(run_id, True, False) for run_id in versions] if is_same else None
