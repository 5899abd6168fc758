"""Gemini CLI's chat files: one JSON object, or in newer versions JSON Lines that update each other."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from spanbench_collector.formats.loose import dig, listed, mapping, text
from spanbench_collector.formats.usage import UNEVEN
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core.errors import InputError
from spanbench_core.fields import Count
from spanbench_core.reading import read_text
from .contract import Folder, ImportOptions
from .heads import from_head
from .records import Lines, moment, read_head, reply_chars, text_of, typed_file
from .transcript import HIDDEN_COMPACTION, RunPart, Transcript

NAME = "Gemini CLI"
FOLDERS = (Folder("GEMINI_CLI_HOME", "~", ".gemini/tmp/*/chats"),)

_READ = ("user", "gemini")
_NOT_PROMPTS = ("<session_context>", "<hook_context>")
_TOP_KEYS = ("sessionId", "messages")
_SESSION_ID = re.compile(r'"sessionId"\s*:\s*"([\w-]+)"')
_SIGN = re.compile(r'"projectHash"\s*:|"type"\s*:\s*"gemini"')
_EXIT_CODE = re.compile(r"^Exit Code: -?[1-9]\d*$", re.M)
_FILE_HEADING = re.compile(r"^--- (.+) ---$", re.M)


class _Tokens(Struct):
    input: Count | None = None  # Includes the cache.
    output: Count | None = None
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0  # Prompt tokens of the provider's own tools.
    total: Count | None = None


class _Call(Struct):
    name: str
    id: str | None = None
    args: Any = None
    result: Any = None
    status: str | None = None
    timestamp: Any = None


class _Record(Struct, rename="camel"):
    """The header, a message, or an update."""

    session_id: str | None = None
    project_hash: str | None = None
    kind: str | None = None
    messages: "list[_Record] | None" = None
    update: "_Record | None" = field(default=None, name="$set")
    rewind_to: str | None = field(default=None, name="$rewindTo")
    id: str | None = None
    type: str | None = None
    timestamp: Any = None
    content: Any = None
    model: str | None = None
    tokens: _Tokens | None = None
    tool_calls: list[_Call] | None = None


def detect(head: str) -> bool:
    has_top_key = any(f'"{key}"' in head for key in _TOP_KEYS)
    return head.lstrip()[:1] == "{" and has_top_key and bool(_SIGN.search(head))


def members(path: Path) -> list[Path]:
    """Subagents' files, in a folder named after the session."""
    return [
        own
        for name in from_head(path, _gemini_session)
        for own in sorted((path.parent / name).glob("*.json*"))
    ]


def _gemini_session(head: str) -> list[str]:
    return _SESSION_ID.findall(head)[:1]


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    main = _read_file(path, options, None)
    yield main
    for member in members(path):
        if detect(read_head(member)):
            yield _read_file(member, options, main.part.repo)


def _read_file(path: Path, options: ImportOptions, repo: str | None) -> Transcript:
    lines = Lines(path, _Record, lambda value: value.get("type", "user") in _READ)
    header, messages, count, rewound, strangers = _replay(lines)
    if not header.session_id:
        raise InputError(f"{path}: the line with the sessionId is missing. Copy the whole file again.")
    arguments = (mapping(call.args) for message in messages for call in message.tool_calls or ())
    paths = [text(value) for own in arguments for key, value in own.items() if key.endswith("path")]
    is_subagent = header.kind == "subagent"
    repo = repo or _project_root(header.project_hash, paths, path)
    part = RunPart(header.session_id, is_subagent, repo=repo)
    parent_id = path.absolute().parent.name if is_subagent and path.parent.name != "chats" else None
    transcript = Transcript(options, NAME, "gemini-cli", header.session_id, part, parent_id)
    if rewound:
        transcript.caveat("the chat was rewound; what was undone still counts, since it was spent")
    for kind, raw in strangers:
        transcript.unknown(kind, raw)
    talk = [message for message in messages if message.type in _READ]
    for message, is_copy in zip(talk, _copies(talk), strict=True):
        _add(transcript, message, is_copy, path)
    part.records += count  # A message that was written again is newer, though its time is the same.
    return transcript.finish(lines)


def _replay(lines: Lines[_Record]) -> tuple[_Record, list[_Record], int, bool, list[tuple[str, str | bytes]]]:
    """The header, each message, the number of records, whether any rewinds, and those of other kinds."""
    is_lines = read_head(lines.path).strip().partition("\n")[0].rstrip().endswith("}")
    records = (record for _, record in lines) if is_lines else [typed_file(lines.path, _Record)]
    header, count, rewound = _Record(), 0, False
    messages: dict[str, _Record] = {}
    strangers: list[tuple[str, str | bytes]] = []
    for record in records:
        count += 1
        header = record if record.session_id and not header.session_id else header
        rewound = rewound or record.rewind_to is not None
        for message in (record.update or record).messages or [record]:
            if message.type in _READ:
                key = message.id = message.id or str(len(messages))
                messages[key] = _updated(messages[key], message) if key in messages else message
            elif message.type or not (record.update or record.session_id or record.rewind_to):
                raw = lines.raw if message is record else msgspec.json.encode(message)
                strangers.append((message.type or "untyped", raw))
    return header, list(messages.values()), count, rewound, strangers


def _updated(known: _Record, message: _Record) -> _Record:
    """A rewritten history may drop what was spent, and masks results that the model has already read."""
    message.tokens, message.model = message.tokens or known.tokens, message.model or known.model
    message.tool_calls = message.tool_calls or known.tool_calls
    results = {call.id: call.result for call in known.tool_calls or () if call.id and call.result}
    for call in message.tool_calls or ():
        call.result = results.get(call.id or "", call.result)
    return message


def _copies(messages: list[_Record]) -> list[bool]:
    """Which were not said then, but recorded from history. No model wrote them, nor answered those of the user."""
    copies, is_copy = [], False
    for message in reversed(messages):
        if message.type == "gemini":
            is_fresh = message.model or message.tokens or message.tool_calls
            is_copy = isinstance(message.content, list) and not is_fresh
        copies.append(is_copy)
    return copies[::-1]


def _add(transcript: Transcript, message: _Record, is_copy: bool, path: Path) -> None:
    time_ns, text = moment(message.timestamp, path), _text(message.content, responses=False)
    key, is_user = f"{transcript.session} {message.id}", message.type == "user"
    if is_user and "<state_snapshot>" in text:
        transcript.compacted(len(text))
        transcript.lacks(HIDDEN_COMPACTION)
        is_copy = True
    elif is_user and not is_copy:
        transcript.heard(len(text))
    if is_copy or (is_user and text.lstrip().startswith(_NOT_PROMPTS)):
        transcript.passed(time_ns)
        return
    transcript.saw(time_ns)
    if is_user:
        if text:
            transcript.prompt(text, time_ns)
        return
    transcript.answer = text or transcript.answer
    asked = (call.args for call in message.tool_calls or ())
    reply = LlmCall(message.model, reply_chars=reply_chars(text, asked))
    if tokens := message.tokens:
        reply.input_tokens = None if tokens.input is None else tokens.input + tokens.tool
        reply.output_tokens = None if tokens.output is None else tokens.output + tokens.thoughts
        reply.cached_tokens = tokens.cached
        transcript.llm(key, transcript.turn(reply), time_ns)
        if reply.input_tokens == 0:
            transcript.lacks("tokens are too low: the transcript has zeros for a reply")
        elif (tokens.total or 0) > (reply.input_tokens or 0) + (reply.output_tokens or 0):
            transcript.caveat(UNEVEN)
    elif text:
        transcript.llm(key, transcript.turn(reply), time_ns)
        transcript.caveat("a reply has no token counts")
    elif message.tool_calls:
        transcript.lacks("tokens may be too low: some tool calls come with no token counts")
    for number, given in enumerate(message.tool_calls or ()):
        # This is when the record was written, after the call. How long the call took is not there.
        written_ns = moment(given.timestamp, path) or time_ns
        transcript.saw(written_ns)
        call = ToolCall(given.name, given.args, call_id=given.id, cwd=transcript.part.repo)
        call.result = None if given.result is None else _text(_own_parts(given), responses=True)
        call.is_error = given.status in ("error", "cancelled")
        if call.result and given.name == "run_shell_command":
            call.is_error = call.is_error or _EXIT_CODE.search(call.result[-500:]) is not None
        elif call.result is not None and given.name == "read_many_files":  # Its arguments are patterns.
            call.opened = [name for name in _FILE_HEADING.findall(call.result) if name != "End of content"]
        transcript.tool(f"{key} {number}", call, written_ns)


def _own_parts(call: _Call) -> Any:
    """A rewritten history gives each of a turn's calls the results of all."""
    parts = listed(call.result)
    ids = [dig(part, "functionResponse", "id") for part in parts]
    if call.id is None or call.id not in ids:
        return call.result
    start = ids.index(call.id)
    return parts[start : next((n for n in range(start, len(ids)) if ids[n] not in (None, call.id)), None)]


def _text(content: Any, responses: bool) -> str:
    """The text in a string, a part or a list of parts; with `responses`, that of tools' results too."""
    if isinstance(content, list):
        return "".join(_text(part, responses) for part in content)
    if not isinstance(content, dict):
        return text_of(content)
    wrapper = content.get("functionResponse")
    if not responses or not isinstance(wrapper, dict):
        return "" if content.get("thought") else text_of(content.get("text"))
    response = wrapper.get("response")
    if isinstance(response, dict) and response.keys() <= {"output", "error", "content"}:
        return "".join(map(text_of, response.values()))
    return text_of(response)


def _project_root(project_hash: str | None, paths: list[str], chat: Path) -> str | None:
    """A chat names its folder only by a SHA-256, so try the note beside its folder, and the paths that calls used."""
    note = chat.absolute().parent.parent / ".project_root"
    paths = [*paths, read_text(note).strip()] if note.is_file() else paths
    folders = {path[: end.start()] for path in set(paths) for end in re.finditer(r"[/\\]|$", path)}
    by_hash = {hashlib.sha256(folder.encode(errors="replace")).hexdigest(): folder for folder in folders}
    return by_hash.get(project_hash or "")
