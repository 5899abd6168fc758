"""Run records: ours, and those of the m1nd benchmark. Counts are worked out anew from the events."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from spanbench_collector.formats.events import parse_events, typed_run_spans
from spanbench_collector.formats.loose import count, text
from spanbench_collector.log.spans import Span, derived_id
from spanbench_collector.runs.identity import extra_attributes
from spanbench_core import vocabulary as v
from spanbench_core.fields import Amount, Count, Name, convert, fold, parse_time
from spanbench_core.reading import json_records
from spanbench_scenarios.scenario import Scenario
from .contract import ImportOptions

NAME = "run record"

_COUNTS = ("toolcalls", "tokenproxy", "charssurfaced")


class _Record(Struct):
    scenario_id: Name
    mode: Name
    events: list[Any]
    run_id: str | None = None
    scenario_name: str | None = None
    question: str | None = None
    tags: list[str] = []
    scenario_tags: list[str] = []
    repo_path: str | None = None
    started_at: Any = None
    recorded_at: Any = None
    revision: str | None = None
    commit: str | None = None
    status: v.Status = "ok"
    origin: v.Origin = "declared"
    notes: str | None = None
    plan_changed: bool | None = None
    answer_quality: v.Quality | None = None
    wall_ms: Amount | None = None
    setup_ms: Amount | None = None
    time_to_first_good_answer_ms: Amount | None = None
    time_to_full_proof_ms: Amount | None = None
    llm_calls: Count | None = None
    input_tokens: Count | None = None
    cached_tokens: Count | None = None
    output_tokens: Count | None = None
    tool_schema_chars: Count | None = None
    internal: str | None = None
    caveats: list[str] = []
    declared_claim: str | None = None
    public_claim_worthy: bool | None = None
    extra: dict[str, Any] = {}


def detect(head: str) -> bool:
    keys = {fold(key) for key in re.findall(r'"([\w -]{4,20})"\s*:', head)}
    # A summary has scenarios and modes too, and a scenario has no mode.
    return "scenarioid" in keys and bool(keys & {"mode", "events"}) and "comparisons" not in keys


def read(path: Path, options: ImportOptions) -> Iterator[list[Span]]:
    for place, entry in json_records(path):
        yield _spans(convert(entry, _Record, place), place, options)


def _spans(record: _Record, place: str, options: ImportOptions) -> list[Span]:
    entries = [(f"{place}: event {number}", event) for number, event in enumerate(record.events, 1)]
    events = record.events = parse_events(entries, place)
    started = record.started_at or record.recorded_at
    first_call = min((event.timestamp for event in events if event.timestamp is not None), default=None)
    start_ns = parse_time(started, place) if started else first_call
    record.started_at, record.recorded_at = start_ns, None
    run_id = record.run_id
    if not run_id or not re.fullmatch(r"[0-9a-f]{16}", run_id):
        # By content, so that the record is the same run wherever it lies and however it was saved.
        run_id = derived_id(run_id or ascii(msgspec.to_builtins(record, order="sorted")))
    tags = record.tags or record.scenario_tags
    run = options.run(
        run_id,
        Scenario(record.scenario_id.strip(), record.scenario_name, record.question, tags=tags),
        record.mode,
        origin="declared" if record.origin == "declared" else "imported",
        label=record.revision,
        commit=record.commit,
        repo=record.repo_path or text(record.extra.get("project")) or None,
    )
    run.internal = record.internal
    claim = record.declared_claim
    if record.public_claim_worthy is not None:
        claim = "public-claim-worthy" if record.public_claim_worthy else "internal-only"
    attributes = {
        **extra_attributes(record.extra),
        **{v.STATED + name: getattr(record, name, None) for name in v.STATED_FIELDS},
        v.STATED + "claim": claim,
        # Not fields of _Record, whose content is the id of a record that has none.
        v.STATED + "instruction_chars": record.extra.get("instruction_chars"),
        v.DRIVER: record.extra.get("driver") if record.extra.get("driver") in ("plan", "model") else None,
        v.LOST: count(record.extra.get("lost_records")) or None,
        v.UNREAD: record.extra.get("has_unread") is True or None,
        v.SOURCE: NAME,
        v.TIMING: v.timing(start_ns is not None, False),
        v.ANSWER_QUALITY: record.answer_quality,
        v.PLAN_CHANGED: record.plan_changed,
        v.NOTES: record.notes or None,
        v.CAVEATS: record.caveats or None,
        # No events mean no calls only if no count says otherwise, or is unknown.
        v.SAW_ALL_TOOLS: bool(events)
        or all(n == 0 for key, n in record.extra.items() if fold(key) in _COUNTS),
    }
    return typed_run_spans(run, events, start_ns or 0, record.status, attributes)
