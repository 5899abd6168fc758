"""OpenCode's sessions, from a database or an export of either major version, all in the shape of version 1."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from spanbench_collector.formats.loose import Json, count, dig, mapping, mappings, parsed, text
from spanbench_collector.formats.transcripts.records import moment, text_of
from spanbench_core.errors import InputError

_Message = tuple[Json, list[Json]]  # Its own fields, and its parts.

_COUNTS = (("input",), ("output",), ("reasoning",), ("cache", "read"), ("cache", "write"))
_HEARD = ("user", "synthetic", "system", "skill", "shell")
_SILENT = ("agent-switched", "model-switched", "location-switched", "idle")
_BY_TIME = "ORDER BY time_created, id"
_OF_SESSION = f"WHERE session_id = ? {_BY_TIME}"


class OpenCodeSession(NamedTuple):
    id: str
    root_id: str  # For a subagent, the session that the user started.
    directory: str
    born_ns: int
    messages: list[_Message]
    rest: Json  # Tokens that its total holds and no message does.


def time_of(owner: Json, name: str, path: Path) -> int | None:
    return moment(dig(owner, "time", name) or None, path)


def numbers(tokens: Any) -> list[int]:
    return [count(dig(tokens, *keys)) or 0 for keys in _COUNTS]


def from_export(export: Json, path: Path) -> OpenCodeSession:
    info, listed = mapping(export.get("info")), mappings(export.get("messages"))
    older = [(mapping(m["info"]), mappings(m.get("parts"))) for m in listed if "info" in m]
    newer = [m for m in listed if "info" not in m]
    return _session(info, older, newer, path)


def from_database(path: Path) -> Iterator[OpenCodeSession]:
    try:
        with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            yield from _Database(database, path).sessions()
    except sqlite3.Error as error:
        raise InputError(
            f"{path}: cannot read the database ({error}). Import what `opencode export` prints."
        ) from None


class _Database:
    """Version 2 copies the old tables into its own, with less detail, and then writes only those."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database, self._path = database, path
        database.execute("BEGIN")
        self._tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}

    def sessions(self) -> Iterator[OpenCodeSession]:
        if not self._tables & {"message", "session_message"}:
            return
        columns, tables = "id, parent_id, directory, time_created, *", ("session", "session_v2")
        rows = {row["id"]: row for table in tables for row in self._rows(table, columns, _BY_TIME)}
        for session_id, row in rows.items():
            root = row["parent_id"]
            for _ in rows:
                if not dig(rows.get(root), "parent_id"):
                    break
                root = rows[root]["parent_id"]
            info = {
                "id": session_id,
                "parentID": root,
                "directory": row["directory"],
                "time": {"created": row["time_created"]},
                "fork": row.get("fork_session_id"),
                "tokens": _tokens([count(row.get("_".join(("tokens", *keys)))) or 0 for keys in _COUNTS]),
            }
            older = self._older(session_id)
            newer = self._newer(session_id, older)
            yield _session(info, list(older.values()), newer, self._path, has_original=info["fork"] in rows)

    def _older(self, session_id: str) -> dict[str, _Message]:
        parts: dict[str, list[Json]] = {}
        for row in self._rows("part", "message_id, data", "WHERE session_id = ? ORDER BY id", session_id):
            parts.setdefault(row["message_id"], []).append(mapping(parsed(row["data"])))
        rows = self._rows("message", "id, data", _OF_SESSION, session_id)
        return {row["id"]: (mapping(parsed(row["data"])), parts.get(row["id"], [])) for row in rows}

    def _newer(self, session_id: str, older: dict[str, _Message]) -> list[Json]:
        """Those that are no copies. A copy has an old message's id or, if it was split from one, its time."""
        names = ("created", "completed")
        times = {time_of(own, name, self._path) or 0 for own, _ in older.values() for name in names}
        # Some releases of version 1 wrote each message to both tables, under different ids.
        since = -1 if "session_v2" in self._tables else max(times, default=-1)
        newer = []
        for row in self._rows("session_message", "id, type, data", _OF_SESSION, session_id):
            message = mapping(parsed(row["data"])) | {"type": row["type"]}
            time_ns = time_of(message, "created", self._path) or 0
            is_split = row["type"] in _HEARD and time_ns in times
            if row["id"] not in older and not is_split and time_ns > since:
                newer.append(message)
        return newer

    def _rows(self, table: str, columns: str, rest: str, *values: str) -> Iterator[Json]:
        if table in self._tables:
            yield from map(dict, self._database.execute(f"SELECT {columns} FROM {table} {rest}", values))


def _session(
    info: Json, older: list[_Message], newer: list[Json], path: Path, has_original: bool = False
) -> OpenCodeSession:
    """`has_original` says that the session which this one was forked from is read too."""
    born_ns = time_of(info, "created", path) or 0
    # A fork's total leaves out the history that it copied.
    own = [m for m in newer if not info.get("fork") or (time_of(m, "created", path) or born_ns) >= born_ns]
    rest = numbers(info.get("tokens") if newer else None)
    for message in (*(fields for fields, _ in older), *own):
        rest = [left - spent for left, spent in zip(rest, numbers(message.get("tokens")), strict=True)]
    messages = [*older, *_as_version_1(own if has_original else newer)]
    if older and newer:
        messages.sort(key=lambda message: time_of(message[0], "created", path) or 0)
    directory = text(info.get("directory") or dig(info, "location", "directory"))
    left = _with_reasoning([max(0, number) for number in rest])
    return OpenCodeSession(
        str(info.get("id")), text(info.get("parentID")), directory, born_ns, messages, left
    )


def _as_version_1(messages: list[Json]) -> Iterator[_Message]:
    """In version 2 a message holds its parts, and a reply of the model is a message of its own."""
    model: Json = {}
    for message in messages:
        kind, time = message.get("type"), message.get("time")
        model = mapping(message.get("model")) or model
        reply: Json = {"role": "assistant", "modelID": model.get("id"), "providerID": model.get("providerID")}
        reply |= {"time": time, "tokens": _with_reasoning(numbers(message.get("tokens")))}
        if kind == "assistant":
            parts = [_as_part(part) for part in mappings(message.get("content"))]
            yield reply, [{"type": "step-start"}, *parts] if parts else []
        elif kind == "compaction":
            reply["summary"] = message.get("status", "completed") == "completed"
            yield reply, [{"type": "text", "text": message.get("summary")}] if reply["summary"] else []
        elif kind in _HEARD:
            said = message.get("text") or dig(message, "output", "output")
            part = {"type": "text", "text": said, "synthetic": kind != "user"}
            yield {"role": "user", "time": time}, [part]
        elif kind not in _SILENT:
            yield message | {"role": f"{kind} message"}, []


def _as_part(part: Json) -> Json:
    if "state" not in part:
        return part
    state, time = mapping(part.get("state")), mapping(part.get("time"))
    state = state | {
        "output": text_of(state.get("content")),
        "error": dig(state, "error", "message"),
        "time": {"start": time.get("ran") or time.get("created"), "end": time.get("completed")},
    }
    return {"type": part.get("type"), "tool": part.get("name"), "callID": part.get("id"), "state": state}


def _with_reasoning(counts: list[int]) -> Json:
    """Version 2 always counts reasoning beside the output."""
    fresh, output, reasoning, read, written = counts
    return _tokens([fresh, output + reasoning, 0, read, written])


def _tokens(counts: list[int]) -> Json:
    fresh, output, reasoning, read, written = counts
    cache = {"read": read, "write": written}
    return {"input": fresh, "output": output, "reasoning": reasoning, "cache": cache}
