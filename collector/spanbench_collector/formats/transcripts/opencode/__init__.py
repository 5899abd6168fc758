"""OpenCode's SQLite database, which holds all its sessions, and the JSON that `opencode export` prints for one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spanbench_collector.formats.loose import Json, count, dig, mapping, text, text_at
from spanbench_collector.formats.transcripts.contract import Folder, ImportOptions, Named
from spanbench_collector.formats.transcripts.records import read_head, typed_file
from spanbench_collector.formats.transcripts.transcript import HIDDEN_COMPACTION, RunPart, Transcript
from spanbench_collector.formats.usage import settle
from spanbench_collector.log.spans import compact
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from .sessions import OpenCodeSession, from_database, from_export, numbers, time_of

NAME = "OpenCode"
_DATA = Folder("XDG_DATA_HOME", "~/.local/share", "opencode")
FOLDERS = (_DATA._replace(pattern="opencode/opencode*.db"), Named("OPENCODE_DB", _DATA))

_SQLITE = "SQLite format 3"
_EXPORT = re.compile(
    r'\s*\{\s*"info"\s*:\s*\{[\s\S]*"ses_\w+"|\s*\{\s*"messages"[\s\S]*"(?:modelID|providerID|sessionID)"'
)
_IGNORED = {"step-start", "reasoning", "snapshot", "patch", "agent", "retry", "compaction", "file", "subtask"}


def detect(head: str) -> bool:
    return head.startswith(_SQLITE) or _EXPORT.match(head) is not None


def members(path: Path) -> list[Path]:
    """The newest rows of a database that is in use lie in its write-ahead log."""
    return [log] if (log := path.with_name(f"{path.name}-wal")).is_file() and log.stat().st_size else []


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    if read_head(path).startswith(_SQLITE):
        return (_transcript(path, session, options) for session in from_database(path))
    return iter([_transcript(path, from_export(typed_file(path, dict[str, Any]), path), options)])


def _transcript(path: Path, session: OpenCodeSession, options: ImportOptions) -> Transcript:
    born_ns = session.born_ns
    part = RunPart(session.id, bool(session.root_id), born_ns=born_ns, repo=session.directory or None)
    transcript = Transcript(options, NAME, "opencode", session.id, part, session.root_id or None)
    for message, parts in session.messages:
        time_ns = time_of(message, "created", path)
        # A fork copies messages under new ids, but with their times.
        part.is_fork = part.is_fork or (time_ns or born_ns) < born_ns
        transcript.saw(time_ns)
        said = "".join(text(p.get("text")) for p in parts if p.get("type") == "text" and not p.get("ignored"))
        if message.get("role") == "assistant":
            _add_reply(path, transcript, message, parts, said, time_ns)
        elif message.get("role") != "user":
            transcript.unknown(message.get("role"), compact([message, parts]))
        elif said:
            transcript.heard(len(said))
            if any(p.get("type") == "text" and not p.get("synthetic") for p in parts):
                transcript.prompt(said, time_ns)
    if (rest := _counted(transcript, LlmCall(thread="beside"), session.rest)).input_tokens:
        transcript.llm(f"opencode {session.id} rest", rest, part.start_ns)
        transcript.caveat(
            "tokens that only the session's total holds, such as its title's, have no known model"
        )
    return transcript.finish()


def _add_reply(
    path: Path, transcript: Transcript, message: Json, parts: list[Json], said: str, time_ns: int | None
) -> None:
    """A message may have several steps, each a reply of the model. Its own tokens are only the last one's."""
    model, provider = text_at(message, "modelID"), text_at(message, "providerID")
    family = f"opencode {time_ns or transcript.session} {model} {transcript.part.is_subagent and transcript.part.name}"
    began_ns, position, chars, steps = time_ns, transcript.part.records, 0, 0
    kinds = [part.get("type") for part in parts]
    if any(numbers(message.get("tokens"))) and "step-finish" not in kinds:
        parts = [*parts, {"type": "step-finish", "tokens": message["tokens"]}]
    latest_ns = time_ns
    for number, part in enumerate(parts):
        kind = str(part.get("type"))
        transcript.passed(None)
        if kind == "text":
            chars += len(text(part.get("text")))
        elif kind == "tool":
            chars += len(compact(dig(part, "state", "input")))
            key = f"{family} {number} {part.get('callID')}"
            latest_ns = _add_tool(path, transcript, key, part) or latest_ns
        elif kind == "step-finish":
            call = LlmCall(model, provider=provider, reply_chars=chars)
            _counted(transcript, call, mapping(part.get("tokens")))
            transcript.llm(f"{family} {steps} {call.input_tokens}", transcript.turn(call), began_ns, position)
            began_ns, position, chars, steps = latest_ns, transcript.part.records, 0, steps + 1
        elif kind not in _IGNORED:
            transcript.unknown(kind, compact(part))
    if message.get("summary") is True and not steps:
        transcript.lacks(HIDDEN_COMPACTION)
    elif kinds.count("step-start") > steps or (said and not steps):
        transcript.lacks("tokens are too low: a reply was broken off, or has not ended")
    transcript.saw(time_of(message, "completed", path))
    if message.get("summary") is True:
        transcript.compacted(len(said))
    else:
        transcript.answer = said or transcript.answer


def _add_tool(path: Path, transcript: Transcript, key: str, part: Json) -> int | None:
    """When it ended."""
    state = mapping(part.get("state"))
    start_ns, end_ns = (time_of(state, name, path) for name in ("start", "end"))
    call = ToolCall(text(part.get("tool")) or "unknown", state.get("input"), call_id=text(part.get("callID")))
    call.cwd = transcript.part.repo
    call.is_error = state.get("status") == "error" or bool(dig(state, "metadata", "exit"))
    if state.get("status") in ("completed", "error"):
        call.result = text(state.get("output") or state.get("error"))
    child = text(dig(state, "metadata", "sessionId") or dig(state, "metadata", "sessionID"))
    if call.name in ("task", "subagent") and child:
        transcript.part.subagents.append(child)
    transcript.saw(end_ns or start_ns)
    transcript.tool(key, call, start_ns, end_ns - start_ns if start_ns and end_ns else None)
    return end_ns


def _counted(transcript: Transcript, call: LlmCall, tokens: Json) -> LlmCall:
    """The input leaves out the cache. Whether the output leaves out reasoning depends on the version."""
    read, written = (count(dig(tokens, "cache", name)) or 0 for name in ("read", "write"))
    if whole := (count(tokens.get("input")) or 0) + read + written:
        call.input_tokens, call.cached_tokens, call.cache_write_tokens = whole, read, written
        call.output_tokens = count(tokens.get("output"))
        transcript.caveat(settle(call, count(tokens.get("total")), count(tokens.get("reasoning"))))
    return call
