"""Imports files and folders. One file's fault is named, and the rest go on."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.log.spans import derived_id
from spanbench_core.errors import InputError
from spanbench_core.store import Store
from .ahead import reading_ahead
from .ledger import ImportLedger
from .merge import NO_RUN, Merged, merge_file
from .sources import PassedOver, Source, file_state, find_sources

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
    settings = repr((options.scenario, options.mode, options.label, options.rules))
    done: list[tuple[Source, str, list[Merged]]] = []
    try:
        heads = {} if ledger.is_empty else ledger.index.heads()  # Waits for another import.
        sources = find_sources(paths, store, heads, report)
        unseen = [source for source in sources if source.key not in heads]
        with reading_ahead(unseen, store, ledger, options) as ahead:
            options = dataclasses.replace(options, ledger=ledger)
            for source in track(sources):
                signature = derived_id(settings, source.state, *map(file_state, source.members))
                try:
                    if (merged := _unchanged(source, signature, ledger)) is None:
                        merged = ahead(source) or merge_file(source, ledger, options)
                        done += [(source, signature, merged)] if merged else []
                except InputError as error:
                    report.errors.append(str(error))
                else:
                    report.add(source, merged)
        for source, signature, merged in done:
            versions = {own.run_id: ledger.version(own.run_id) for own in merged}
            ledger.index.note_source(source.path.absolute(), signature, versions)
            ledger.index.note_head(source.key, source.state, source.format_name, source.first_time)
        finished = True
    finally:
        ledger.close(keep_index=finished)
    return report


def _unchanged(source: Source, signature: str, ledger: ImportLedger) -> list[Merged] | None:
    """Its runs, if neither they nor it have changed since it was imported."""
    earlier = None if ledger.is_empty else ledger.index.source(source.path.absolute(), signature)
    if earlier and all(ledger.version(run_id) == version for run_id, version in earlier.items()):
        return [Merged(run_id, True, False) for run_id in earlier]
    return None
