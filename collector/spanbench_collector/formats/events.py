"""Tool events as a file lists them, and their spans."""

import time
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from spanbench_collector.log.spans import Attributes, Span
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import Run, extra_attributes
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError, warn_once
from spanbench_core.fields import Amount, Count, Name, convert, parse_time
from spanbench_core.reading import json_records

MAX_EVENTS_PER_FILE = 1_000_000


class ToolEvent(Struct, omit_defaults=True):
    tool_name: Name
    query: str | None = None
    target: str | None = None
    kind: Literal["read", "search", "edit", "other"] | None = None
    timestamp: Any = None  # When the call began; nanoseconds once it is read.
    elapsed_ms: Amount | None = None
    payload_chars: Count | None = None
    opened_files: list[str] | None = None
    surfaced_files: list[str] | None = None
    is_error: bool = False
    is_setup: bool | None = None
    extra: dict[str, Any] = {}


class Declared(Struct):
    """What the person recording a run says about it."""

    time_to_first_good_answer_ms: Amount | None = None
    time_to_full_proof_ms: Amount | None = None
    answer_quality: v.Quality | None = None
    plan_changed: bool = False
    notes: str | None = None


def read_events(path: Path) -> list[ToolEvent]:
    """Read a JSON array or JSON Lines."""
    return parse_events(json_records(path), str(path))


def parse_events(entries: list[tuple[str, Any]], source: str) -> list[ToolEvent]:
    def check_spelling(key: str, likely: str | None) -> None:
        # Sources have fields of their own, such as "surfaced_nodes", so only a near miss is a typo.
        if likely and abs(len(key) - len(likely)) <= 1 and len(set(key) ^ set(likely)) <= 1:
            warn_once(f'{source}: kept the unknown field "{key}". Did you mean "{likely}"?')

    if len(entries) > MAX_EVENTS_PER_FILE:
        raise InputError(f"{source}: more than {MAX_EVENTS_PER_FILE:,} events. Split it into several runs.")
    events = []
    for place, entry in entries:
        event = convert(entry, ToolEvent, place, check_spelling)
        event.timestamp = None if event.timestamp in (None, "") else parse_time(event.timestamp, place)
        events.append(event)
    return events


def event_spans(run: Run, events: list[ToolEvent], start_ns: int) -> list[Span]:
    """Events with no timestamp are laid end to end, and marked so that nothing reads those times."""
    spans, cursor = [], start_ns
    for position, event in enumerate(events, 1):
        begin = cursor if event.timestamp is None else event.timestamp
        cursor = begin + round((event.elapsed_ms or 0) * 1e6)
        call = ToolCall(
            event.tool_name.strip(),
            # With both, the tool's kind decides: a read's target is its file, a search's its query.
            arguments={"path": event.target, "query": event.query} if event.query and event.target else None,
            target=None if event.query and event.target else event.query or event.target,
            kind=event.kind,
            payload_chars=event.payload_chars,
            opened=event.opened_files,
            surfaced=event.surfaced_files,
            is_error=event.is_error,
            is_setup=event.is_setup,
        )
        attributes: Attributes = {
            v.RECORDER: "record",
            v.POSITION: position,
            v.TIMING: v.timing(event.timestamp is not None, event.elapsed_ms is not None),
            **extra_attributes(event.extra),
        }
        spans.append(run.tool_span(call, begin, cursor, attributes, key=position))
    return spans


def typed_run_spans(
    run: Run, events: list[ToolEvent], start_ns: int, status: v.Status, attributes: Attributes
) -> list[Span]:
    """A whole run from listed events. Its length is unknown unless `attributes` states it."""
    calls = event_spans(run, events, start_ns)
    end_ns = max((call.end_ns for call in calls), default=start_ns)
    own = {v.TIMING: "start", v.SAW_ALL_TOOLS: True, **attributes}
    return [run.end_span(start_ns, end_ns, status, own), *calls]


def recorded_spans(run: Run, events: list[ToolEvent], declared: Declared) -> list[Span]:
    """A run as `spanbench record` logs it. It starts at its first timestamp, or else it ends now."""
    times = {name: getattr(declared, name, None) for name in v.STATED_FIELDS}
    run.origin = "imported" if all(ms is None for ms in times.values()) else "declared"
    stamps = [event.timestamp for event in events if event.timestamp is not None]
    attributes = {
        **{v.STATED + name: ms for name, ms in times.items()},
        v.ANSWER_QUALITY: declared.answer_quality,
        v.PLAN_CHANGED: declared.plan_changed,
        v.NOTES: declared.notes,
        v.CAVEATS: ["the run is taken to start with its first call"] if stamps else None,
    }
    length_ns = sum(round((event.elapsed_ms or 0) * 1e6) for event in events)
    start_ns = min(stamps, default=max(0, time.time_ns() - length_ns))
    return typed_run_spans(run, events, start_ns, "ok", attributes)
