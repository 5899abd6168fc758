"""Decides what a file's reading changes in its run, so that every call counts once in the whole store."""

from typing import NamedTuple

import msgspec

from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.formats.transcripts.transcript import RunPart, Transcript, answer_key
from spanbench_collector.log.spans import Attributes, Span, as_text
from spanbench_collector.runs.grouping import SOURCE, is_run_id
from spanbench_collector.runs.logged import LoggedRun, ids
from spanbench_collector.runs.sessions import session_run_id
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError
from spanbench_core.vocabulary.imports import GIVEN, PART, PART_STATE, SESSION
from .ledger import ImportLedger, fingerprint, parts_of
from .sources import Source

NO_RUN = "spans"


class Merged(NamedTuple):
    run_id: str
    was_logged: bool
    changed: bool


def merge_file(source: Source, ledger: ImportLedger, options: ImportOptions) -> list[Merged]:
    """Import one file with its members, and name its runs."""
    was_empty = ledger.is_empty
    try:  # Read to the end before writing, so that an invalid file writes nothing.
        readings = list(source.format.read(source.path, options))
    except RecursionError:
        raise InputError(f"{source.path}: the JSON nests too deeply. Mend it, or copy it again.") from None
    if was_empty and ledger.was_overtaken():
        return merge_file(source, ledger, options)
    merged = []
    for reading in readings:
        run_id = reading.run.run_id if isinstance(reading, Transcript) else subject_of(reading)
        was_logged = bool(ledger.run(run_id).spans)
        if isinstance(reading, Transcript):
            changed = merge_transcript(ledger, reading)
        else:
            changed = merge_spans(ledger, reading, options)
        if changed or was_logged:
            merged.append(Merged(run_id, was_logged, changed))
    return merged


def subject_of(spans: list[Span]) -> str:
    """The run's id, which names its log files. A log's lines may belong to no run."""
    run_id = spans[0].attributes.get(v.RUN_ID)
    return str(run_id) if is_run_id(run_id) else NO_RUN


def merge_spans(ledger: ImportLedger, spans: list[Span], options: ImportOptions) -> bool:
    """Add a run that a file holds as spans. Say whether the log changed."""
    if v.FORMAT in spans[0].resource:
        return ledger.copy(subject_of(spans), spans)
    logged = ledger.run(subject_of(spans))
    root = next((span for span in spans if v.STATUS in span.attributes), None)
    if root:
        if logged.attributes and logged.attributes.get(v.SOURCE) != root.attributes.get(v.SOURCE):
            return False  # An export of a run which this store holds itself.
        root.attributes[GIVEN] = options.given(logged.attributes)
    held = set(map(ids, spans))
    missing = [span for key, span in logged.spans.items() if key not in held]
    # A run record lists all its events, while a trace may be spread over several files.
    retract = [span for span in missing if span.attributes.get(v.RECORDER) == "record"]
    if root and logged.attributes and any(v.MARK not in span.attributes for span in missing) and not retract:
        root.start_ns = min(root.start_ns, logged.root().start_ns)
        root.end_ns = max(root.end_ns, logged.root().end_ns)
    is_trace = root is not None and root.attributes.get(v.SOURCE) == SOURCE
    freshness = _freshness(root.end_ns, len(spans)) if root and is_trace else 0
    return ledger.write(logged, spans, retract, freshness)


def merge_transcript(ledger: ImportLedger, transcript: Transcript) -> bool:
    """Add one part of a run, and bring the run's own span up to date. Say whether the log changed."""
    moved = _leave_other_run(ledger, transcript)
    logged, part = ledger.run(transcript.run.run_id), transcript.part
    parts = parts_of(logged)
    spans: list[Span] = []
    retract: list[Span] = []
    freshness = 0
    if part.name not in parts or _replaces(part, parts[part.name]):
        calls = _own_calls(ledger, transcript)
        if not calls and not logged.spans:
            return moved  # Nothing has happened yet, or all of it happened in another run.
        held = set(map(ids, calls))
        retract = [span for key, span in logged.spans.items() if key not in held and _is_from(span, part)]
        parts[part.name] = part
        freshness = _freshness(part.last_ns, part.records)
        # Another store may have the session's own file.
        if min(map(_distance, parts.values())) or part.is_excerpt:
            freshness //= 2
        spans = [_part_span(transcript), *(span for span in calls if _wins(span, logged, parts))]
        if logged.is_wrapped:  # Its own span is not ours to write, so the part's carries the doubts.
            is_early = any(span.start_ns < logged.root().start_ns for span in calls)
            early = ["includes calls that its session made before the run began"] if is_early else []
            spans[0].attributes[v.CAVEATS] = part.caveats + early or None
            spans[0].attributes |= _gaps([part])
    if not logged.is_wrapped:
        given = transcript.options.given(logged.attributes)
        spans.insert(0, _run_span(transcript, parts, {GIVEN: given}))
    return ledger.write(logged, spans, retract, freshness)


def _freshness(last_ns: int | None, records: int) -> int:
    """The steps leave room for corrections that change only labels."""
    return (last_ns or 0) + 1000 * records


def _leave_other_run(ledger: ImportLedger, transcript: Transcript) -> bool:
    """A subagent that an earlier reader took for a session of its own gives up that run."""
    if ledger.is_empty or not transcript.part.is_subagent:
        return False
    other = ledger.run(session_run_id(transcript.session))
    if other.run_id == transcript.run.run_id or parts_of(other).keys() != {transcript.part.name}:
        return False
    return ledger.write(other, [], list(other.spans.values()))


def _gaps(parts: list[RunPart], lacks_subagents: bool = False) -> Attributes:
    return {
        v.LOST: sum(part.lost for part in parts) or None,
        v.UNREAD: lacks_subagents or any(part.unread for part in parts) or None,
    }


def _replaces(part: RunPart, known: RunPart) -> bool:
    """Whether it is no older copy. An earlier reader may also have logged a later file under its name."""
    is_another_file = known.reader < part.reader and (known.start_ns or 0) > (part.last_ns or 2**63)
    return is_another_file or _extent(part) >= _extent(known)


def _extent(part: RunPart) -> tuple[bool, int, int, int]:
    last_ns = part.last_ns or part.end_ns or 0
    return not part.is_excerpt, last_ns, part.reader if last_ns else 0, part.records


def _is_from(span: Span, part: RunPart) -> bool:
    if span.attributes.get(v.RECORDER) == "record":
        return True  # The run came here first as an exported record, which the transcript replaces.
    is_its_call = span.attributes.get(PART) == part.name and PART_STATE not in span.attributes
    return is_its_call and not _is_beyond(span, part)


def _is_beyond(span: Span, part: RunPart) -> bool:
    """A file cannot speak for a time that it does not reach."""
    return part.last_ns is not None and span.start_ns > part.last_ns


def _own_calls(ledger: ImportLedger, transcript: Transcript) -> list[Span]:
    """Leave out the calls that another run made, and take back those that a fork was holding."""
    calls, part = list(transcript.spans.values()), transcript.part
    prints = [*map(fingerprint, calls)]
    owners = {} if ledger.is_empty else ledger.index.other_owners(prints, transcript.run.run_id)
    for run_id in sorted(set(owners.values())):
        other = ledger.run(run_id)
        younger = {name for name, theirs in parts_of(other).items() if _age(theirs) > _age(part)}
        taken = [
            span
            for span in other.spans.values()
            if span.attributes.get(PART) in younger and owners.get(fingerprint(span)) == run_id
        ]
        ledger.write(other, [], taken)
        for span in taken:
            del owners[fingerprint(span)]

    own = [span for span in calls if fingerprint(span) not in owners]
    prompts = transcript.prompt_times
    if owners:
        if not part.is_fork:
            runs = ", ".join(sorted(set(owners.values())))
            transcript.caveat(f"continues run {runs}: the calls they share count there")
        if own and part.start_ns is not None:
            shared_until = max(span.end_ns for span in calls if fingerprint(span) in owners)
            prompts = [time for time in prompts if time is not None and time > shared_until]
            part.start_ns = min([*filter(None, prompts), *(span.start_ns for span in own)])
    if len(prompts) > 1 and part.start_ns is not None and not part.is_subagent:
        transcript.caveat("times include the waits for the user's later prompts")
    return own


def _age(part: RunPart) -> tuple[bool, int]:
    return (True, part.born_ns) if part.is_fork or part.is_excerpt else (False, 0)


def _distance(part: RunPart) -> int:
    """How far a part is from being the session's own file."""
    return 2 if part.is_subagent else 1 if part.is_excerpt else 0


def _wins(span: Span, logged: LoggedRun, parts: dict[str, RunPart]) -> bool:
    """A subagent may repeat its parent's history. The fuller copy of a call counts, else the parent's."""
    known = logged.spans.get(ids(span))
    if known is None or known.attributes.get(PART) not in parts.keys() - {span.attributes[PART]}:
        return True
    if _is_beyond(known, parts[known.attributes[PART]]):
        return True

    def fullness(copy: Span) -> tuple[bool, int, int, str]:
        given = copy.attributes
        has_result = given.get(v.PAYLOAD_CHARS) is not None
        return has_result, given.get(v.OUTPUT_TOKENS) or 0, -_distance(parts[given[PART]]), given[PART]

    return fullness(span) > fullness(known)


def _part_span(transcript: Transcript) -> Span:
    part = transcript.part
    # A lone surrogate in a prompt or a path is cleaned with the rest of the log line.
    state = as_text(msgspec.to_builtins(part)).encode(errors="replace").decode()
    attributes = {
        SESSION: transcript.session,
        PART: part.name,
        PART_STATE: state,
        v.TIMING: v.timing(part.start_ns is not None, part.start_ns is not None),
    }
    times = part.start_ns or 0, part.end_ns or 0
    return transcript.run.span("transcript", *times, attributes, f"part {part.name}")


def _run_span(transcript: Transcript, parts: dict[str, RunPart], more: Attributes) -> Span:
    ordered = sorted(parts.values(), key=lambda part: (_distance(part), part.start_ns or 0, part.name))
    main, run = ordered[0], transcript.run
    run = msgspec.structs.replace(run, repo=main.repo, commit=main.commit)
    attributes = dict(main.attributes)
    for later in ordered[1:]:  # A session that goes on in another file has its answer there.
        if not _distance(later) and v.ANSWER_FOUND in later.attributes:
            attributes[v.ANSWER_FOUND] = later.attributes[v.ANSWER_FOUND]
    caveats = [text for part in ordered for text in part.caveats]
    is_unused = all(part.is_warm_up for part in ordered)
    if is_unused:
        caveats.append("only the warm-up requests that the agent sends at launch were found, and no prompt")
    elif main.is_subagent:
        caveats.append("only subagents' transcripts were found, not the session's own")
    if main.is_excerpt:
        caveats.append("only the history that a later session copied was found, not the session's own file")
    if absent := {name for part in ordered for name in part.subagents} - parts.keys():
        caveats.append(f"the calls and tokens of {len(absent)} subagent(s) are left out: no transcript found")
    if answer_key(run) and any(part.answer_key != answer_key(run) for part in ordered):
        caveats.append("not all of it was checked against this scenario: import its newest files again")
    if main.answer_key != answer_key(run):
        attributes.pop(v.ANSWER_FOUND, None)
    timed = [part for part in ordered if main.is_excerpt or not part.is_excerpt]  # A copy may be restamped.
    starts = [part.start_ns for part in timed if part.start_ns is not None]
    attributes |= {
        SESSION: main.session,
        v.SOURCE: transcript.source,
        v.TIMING: v.timing(bool(starts), bool(starts)),
        v.SAW_ALL_TOOLS: True,
        v.CAVEATS: list(dict.fromkeys(caveats)) or None,
        **_gaps(ordered, bool(absent)),
        **more,
    }
    status = "incomplete" if (main.is_subagent and not is_unused) or main.is_excerpt else main.status
    return run.end_span(min(starts, default=0), max(part.end_ns or 0 for part in timed), status, attributes)
