"""OpenCode's SQLite database, which holds all its sessions, and the JSON that `opencode export` prints for one."""

import contextlib
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spanbench_collector.formats.loose import Json, count, dig, mapping, mappings, parsed, text
from spanbench_collector.formats.usage import settle
from spanbench_collector.log.spans import compact
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core.errors import InputError, remark
from .contract import Folder, ImportOptions
from .records import moment, read_head, typed_file
from .transcript import Part, Transcript

NAME = "OpenCode"
FOLDERS = (Folder("XDG_DATA_HOME", "~/.local/share", "opencode/opencode*.db"),)

_SQLITE = "SQLite format 3"
_EXPORT = re.compile(
    r'\s*\{\s*"info"\s*:\s*\{[\s\S]*"ses_\w+"|\s*\{\s*"messages"[\s\S]*"(?:modelID|sessionID)"'
)
_IGNORED = {"step-start", "reasoning", "snapshot", "patch", "agent", "retry", "compaction", "file", "subtask"}

_Message = tuple[Json, list[Json]]  # Its own fields, and its parts.


def detect(head: str) -> bool:
    return head.startswith(_SQLITE) or _EXPORT.match(head) is not None


def members(path: Path) -> list[Path]:
    """The newest rows of a database that is in use lie in its write-ahead log."""
    return [log] if (log := path.with_name(f"{path.name}-wal")).is_file() and log.stat().st_size else []


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    if not read_head(path).startswith(_SQLITE):
        export = typed_file(path, dict[str, Any])
        messages = [
            (mapping(m.get("info")), mappings(m.get("parts"))) for m in mappings(export.get("messages"))
        ]
        session = mapping(export.get("info"))
        yield _transcript(path, session, text(session.get("parentID")), messages, options)
        return
    try:
        with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            yield from _sessions(database, path, options)
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: cannot read the database ({error}). Import what `opencode export` prints."
        ) from None


def _sessions(database: sqlite3.Connection, path: Path, options: ImportOptions) -> Iterator[Transcript]:
    database.execute("BEGIN")
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    if not tables >= {"session", "message", "part"}:
        return
    rows = database.execute(
        "SELECT id, parent_id, directory, time_created FROM session ORDER BY time_created, id"
    ).fetchall()
    parents = {row[0]: row[1] for row in rows}
    newer = "SELECT session_id FROM session_message WHERE type = 'assistant' EXCEPT SELECT session_id FROM message"
    if "session_message" in tables and (unread := database.execute(newer).fetchall()):
        remark(
            f'{path}: left out {len(unread)} session(s) kept only in "session_message", which is not read.'
        )
    for session_id, root, directory, created in rows:
        for _ in parents:  # Up to the session that the user started.
            if not parents.get(root):
                break
            root = parents[root]
        parts: dict[str, list[Json]] = {}
        for message_id, data in database.execute(
            "SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id", [session_id]
        ):
            parts.setdefault(message_id, []).append(mapping(parsed(data)))
        own = database.execute(
            "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id", [session_id]
        )
        messages = [(mapping(parsed(data)), parts.get(message_id, [])) for message_id, data in own]
        yield _transcript(
            path,
            {"id": session_id, "directory": directory, "time": {"created": created}},
            text(root),
            messages,
            options,
        )


def _transcript(
    path: Path, session: Json, parent_id: str, messages: list[_Message], options: ImportOptions
) -> Transcript:
    name, born_ns = str(session.get("id")), moment(dig(session, "time", "created") or None, path) or 0
    part = Part(name, bool(parent_id), born_ns=born_ns, repo=text(session.get("directory")) or None)
    transcript = Transcript(options, NAME, "opencode", name, part, parent_id or None)
    for message, parts in messages:
        time_ns = moment(dig(message, "time", "created") or None, path)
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
    return transcript.finish()


def _add_reply(
    path: Path, transcript: Transcript, message: Json, parts: list[Json], said: str, time_ns: int | None
) -> None:
    """A message may have several steps, each a reply of the model. Its own tokens are only the last one's."""
    model = text(message.get("modelID")) or None
    family = f"opencode {time_ns or transcript.session} {model} {transcript.part.is_subagent and transcript.part.name}"
    began_ns, position, chars, steps = time_ns, transcript.part.records, 0, 0
    if dig(message, "tokens", "input") and not any(p.get("type") == "step-finish" for p in parts):
        parts = [*parts, {"type": "step-finish", "tokens": message["tokens"]}]
    latest_ns = time_ns
    for number, part in enumerate(parts):
        kind = str(part.get("type"))
        transcript.passed(None)
        if kind == "text":
            chars += len(text(part.get("text")))
        elif kind == "tool":
            chars += len(compact(dig(part, "state", "input")))
            latest_ns = (
                _add_tool(path, transcript, f"{family} {number} {part.get('callID')}", part) or latest_ns
            )
        elif kind == "step-finish":
            call = _counted(transcript, LlmCall(model, reply_chars=chars), mapping(part.get("tokens")))
            transcript.llm(f"{family} {steps} {call.input_tokens}", transcript.turn(call), began_ns, position)
            began_ns, position, chars, steps = latest_ns, transcript.part.records, 0, steps + 1
        elif kind not in _IGNORED:
            transcript.unknown(kind, compact(part))
    if chars and not steps:
        transcript.caveat("tokens are too low: a reply was broken off, or has not ended")
    transcript.saw(moment(dig(message, "time", "completed") or None, path))
    if message.get("summary") is True:
        transcript.compacted(len(said))
    else:
        transcript.answer = said or transcript.answer


def _add_tool(path: Path, transcript: Transcript, key: str, part: Json) -> int | None:
    """When it ended."""
    state = mapping(part.get("state"))
    start_ns, end_ns = (moment(dig(state, "time", name) or None, path) for name in ("start", "end"))
    call = ToolCall(text(part.get("tool")) or "unknown", state.get("input"), call_id=text(part.get("callID")))
    call.cwd, call.is_error = (
        transcript.part.repo,
        state.get("status") == "error" or bool(dig(state, "metadata", "exit")),
    )
    if state.get("status") in ("completed", "error"):
        call.result = text(state.get("output") or state.get("error"))
    if call.name == "task" and (child := text(dig(state, "metadata", "sessionId"))):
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
