"""What a report rests on, so that it can be replayed after more has been logged."""

import hashlib

from msgspec import Struct

from .database import text_rows
from .replay import NO_RUNS, Replay

_ENTRIES = "SELECT (unit, format('{}:{}:{:016x}', last_sequence, last_end_ns, digest)) FROM _evidence"


class Evidence(Struct):
    digest: str
    # By run id, or trace id for an HTTP measurement: "last correction:last time:digest of its spans".
    spans: dict[str, str]


def evidence_of(replay: Replay, traces: list[str] | None = None) -> Evidence:
    """Of all its runs, and of the HTTP measurements in these traces; by default in all."""
    entries: set[tuple[str, str]] = set()
    for runs in filter(None, [replay, replay.owners()]):
        entries.update(runs.values(f"{_ENTRIES} WHERE unit IN (SELECT run_id FROM runs)"))
    if traces != [] and replay.has_http:
        wanted = f" WHERE unit IN {text_rows(traces)}" if traces else ""
        entries.update(replay.narrowed(NO_RUNS).values(_ENTRIES + wanted))
    digest = hashlib.sha256("\n".join(map(" ".join, sorted(entries))).encode()).hexdigest()[:16]
    return Evidence(digest, dict(sorted(entries)))


def as_it_stood(evidence: Evidence) -> str:
    """A condition on spans that leaves out the runs, marks and corrections that came after the evidence was taken."""
    entries = text_rows(f"{entry}:{unit}" for unit, entry in evidence.spans.items())
    return f"""EXISTS (
        FROM (SELECT string_split(entry, ':') AS field FROM {entries} AS entries(entry))
        WHERE array_to_string(field[4:], ':') = coalesce(run_id, trace_id)
            AND sequence <= try_cast(field[1] AS BIGINT) AND end_ns <= try_cast(field[2] AS BIGINT)
    )"""
