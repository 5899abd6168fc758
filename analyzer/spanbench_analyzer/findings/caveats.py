"""A summary's caveats and reasons against a claim, each once, with the modes that it is about."""

from collections.abc import Iterable
from typing import NamedTuple

from spanbench_core.notes import Note
from .runs.context import Context
from .savings import Comparison

_REPEATED = ("in_runs", "more_caveats")  # A comparison repeats these from its modes' runs.
_HARMLESS = ("merged", "unlisted")  # They change no figure that modes are compared by.


class Shared(NamedTuple):
    note: Note
    modes: list[str]


def run_caveats_once(contexts: Iterable[Context], only_telling: bool) -> list[Shared]:
    """The commonest first, with their counts added up."""
    groups: dict[str, list[Note]] = {}
    for note in (note for context in contexts for note in context.caveats):
        if not (only_telling and note.values["kind"] in _HARMLESS):
            groups.setdefault(note.values["kind"], []).append(note)
    found = []
    for notes in groups.values():
        own = [note.values for note in notes]
        counts = (name for name in ("runs", "part", "whole") if own[0][name] is not None)
        merged = own[0] | {name: sum(v[name] or 0 for v in own) for name in counts}
        merged["varies"] = any(v["varies"] or v["text"] != own[0]["text"] for v in own)
        found.append(Shared(Note("run_caveat", **merged), [v["mode"] for v in own]))
    return sorted(found, key=lambda shared: -shared.note.values["runs"])


def comparison_caveats_once(comparisons: Iterable[Comparison]) -> list[Shared]:
    return _once((note, c.mode) for c in comparisons for note in c.caveats if note.code not in _REPEATED)


def reasons_once(comparisons: Iterable[Comparison]) -> list[Shared]:
    return _once((note, c.mode) for c in comparisons for note in c.claim_reasons)


def _once(notes: Iterable[tuple[Note, str]]) -> list[Shared]:
    found: dict[str, Shared] = {}
    for note, mode in notes:
        found.setdefault(repr(note), Shared(note, [])).modes.append(mode)
    return list(found.values())
