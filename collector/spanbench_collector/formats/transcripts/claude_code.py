"""Claude Code's session files: JSON Lines, with one content block of a message on each line."""

import fnmatch
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field, to_builtins

from spanbench_collector.formats.loose import dig, text_at
from spanbench_collector.formats.usage import calls_beside, take_anthropic
from spanbench_collector.log.spans import Span, compact, compact_size, derived_id
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_collector.runs.sessions import CLAUDE_CODE, call_key
from spanbench_core.errors import InputError
from spanbench_core.fields import Count
from spanbench_core.vocabulary import CALL_ID
from spanbench_core.vocabulary.imports import FINGERPRINT
from .contract import Folder, ImportOptions
from .heads import from_head
from .records import Lines, moment, text_of
from .transcript import HIDDEN_COMPACTION, RunPart, Transcript

NAME = "Claude Code"
FOLDERS = (
    Folder("CLAUDE_CONFIG_DIR", "~/.claude", "projects"),
    Folder("XDG_CONFIG_HOME", "~/.config", "claude/projects"),
)

_READ = {"user", "assistant", "system", "attachment"}
# These repeat what other lines, or a subagent's own file, say.
_IGNORED = {"progress", "result", "stream_event", "queue-operation", "file-history-snapshot"}
_KNOWN_BLOCKS = {"text", "thinking", "redacted_thinking", "image", "document", "tool_use", "tool_result"}
_UNSENT_ATTACHMENTS = {"hook_success", "hook_non_blocking_error", "command_permissions", "goal_status"}
_SENT_HOOKS = ("SessionStart", "UserPromptSubmit")  # What these print goes to the model.
_PARTS = {
    "skill_listing": "skills",
    "agent_listing_delta": "subagents",
    "mcp_instructions_delta": "MCP instructions",
    "hook_additional_context": "hooks",
    "nested_memory": "instructions",
}

_SIGN = re.compile(
    r'"(?:parentUuid|leafUuid|isSnapshotUpdate)"\s*:|"type"\s*:\s*"queue-operation"'
    r'|"type"\s*:\s*"(?:user|assistant)"\s*,[^{}]*"message"\s*:\s*\{'
    r'|"message"\s*:\s*\{[^\n]*"type"\s*:\s*"assistant"'
)
_SESSION_ID = re.compile(r'"sessionId"\s*:\s*"([^"\\]+)"')
_NOT_PROMPTS = ("<command-", "<local-command-", "<system-reminder>", "[Request interrupted")
# Anthropic's ids are longer. A gateway's "call_0" is the same in every session.
_MIN_UNIQUE_ID_CHARS = 16
_WARM_UP = "Warmup"  # Some versions leave this prompt out of the file.
_PLACEHOLDERS = "output tokens are unknown: the transcript has placeholders for some replies"


class _Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None
    to: Any = None
    trigger: Any = None


class _Writes(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = None


class _Usage(Struct, gc=False):
    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_creation: _Writes | None = None
    speed: Any = None
    service_tier: Any = None
    inference_geo: Any = None
    server_tool_use: Any = None
    iterations: Any = None

    @property
    def whole_input(self) -> int:
        cache = (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)
        return (self.input_tokens or 0) + cache


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[_Block | str] | None = None
    usage: _Usage | None = None


class _Link(Struct, rename="camel", gc=False):
    session_id: Any = None
    agent_id: Any = None


class _Line(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: Any = None
    attachment: Any = None
    message: _Message | str | None = None
    timestamp: Any = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    streamed_session_id: str | None = field(default=None, name="session_id")
    request_id: str | None = None
    agent_id: str | None = None
    cwd: str | None = None
    git_branch: Any = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    forked_from: _Link | str | None = None
    tool_use_result: _Link | str | list[Any] | float | bool | None = None


class _Reply(Struct, gc=False):
    call: LlmCall
    usage: _Usage
    time_ns: int | None
    position: int
    text: str = ""
    hops: list[Any] = []  # Its blocks that hand the request to another model.
    # How many lines of the user's side the file had when it last wrote one of this reply.
    results_before: int = 0


def detect(head: str) -> bool:
    return head.lstrip()[:1] == "{" and _SIGN.search(head) is not None


def members(path: Path) -> list[Path]:
    """Subagents' files: in the session's own folder, or in older versions beside it."""
    folder, name = os.path.split(path)
    if name.startswith("agent-"):
        return []
    below = os.path.join(folder, name.partition(".")[0], "subagents")
    found = sorted(Path(below).rglob("agent-*.jsonl*")) if os.path.isdir(below) else []
    if beside := _agents_in(folder or ".", (status := os.stat(folder or ".")).st_ino, status.st_mtime_ns):
        found += [own for session in from_head(path, _claude_sessions) for own in beside.get(session, ())]
    return found


def _claude_sessions(head: str) -> list[str]:
    return list(dict.fromkeys(_SESSION_ID.findall(head)))


@functools.lru_cache(maxsize=64)
def _agents_in(folder: str, inode: int, modified_ns: int) -> dict[str, list[Path]]:
    """By session."""
    agents: dict[str, list[Path]] = {}
    for name in sorted(fnmatch.filter(os.listdir(folder), "agent-*.jsonl*")):
        try:
            for session in from_head(path := Path(folder, name), _claude_sessions)[:1]:
                agents.setdefault(session, []).append(path)
        except InputError:
            continue  # It may be another session's. Importing the folder names it.
    return agents


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    repos: dict[str, str | None] = {}
    for file in [path, *members(path)]:
        yield from _read_file(file, options, repos)


def _read_file(
    path: Path, options: ImportOptions, repos: dict[str, str | None], forerunners: tuple[str, ...] = ()
) -> Iterator[Transcript]:
    """A resumed session may begin with its forerunners' lines, to which the user's labels do not apply."""
    readers: dict[str, _Reader] = {}
    session = None
    lines = Lines(path, _Line, lambda value: value.get("type") in ("user", "assistant"))
    strangers: dict[str, list[str | bytes]] = {}
    opening: list[_Line] = []  # Attachments from before the first message.
    for number, line in lines:
        message = line.message
        if not isinstance(message, _Message) or line.type not in ("user", "assistant"):
            if session and line.type in _READ:
                readers[session].aside(line)
            elif session and line.type not in _IGNORED:
                readers[session].transcript.unknown(line.type, lines.raw)
            elif line.attachment:
                opening.append(line)
            elif line.type not in _READ | _IGNORED:
                strangers.setdefault(line.type, []).append(lines.raw)
            continue
        origin = line.forked_from.session_id if isinstance(line.forked_from, _Link) else None
        named = origin or line.session_id or line.streamed_session_id
        previous, session = session, str(named or session or "")
        session = session or line.uuid or derived_id(message.id, line.timestamp, message.content)
        if session not in readers:
            if previous and line.parent_uuid and previous not in forerunners and options.given({}):
                yield from _read_file(path, options, repos, (*forerunners, previous))
                return
            labels = options.unlabelled() if origin or session in forerunners else options
            part = RunPart(
                (line.is_sidechain and line.agent_id) or line.uuid or "main",
                is_subagent=bool(line.is_sidechain),
                is_excerpt=origin is not None,
                repo=repos.setdefault(session, line.cwd),
            )
            readers[session] = _Reader(Transcript(labels, NAME, CLAUDE_CODE, session, part))
            while opening:
                readers[session].aside(opening.pop())
        readers[session].add(line, message, moment(line.timestamp, path, number))
    for name, reader in readers.items():
        for kind, raws in strangers.items():
            for raw in raws:
                reader.transcript.unknown(kind, raw)
        yield reader.finish(lines if name == session else None)


class _Reader:
    """Joins the lines of each message, and each call with its result, in whatever order they come."""

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._replies: dict[str, _Reply] = {}
        self._last_reply: _Reply | None = None
        self._lines: set[tuple[str, int | None]] = set()
        self._makers: dict[str, set[str]] = {}  # The messages that made each call id.
        self._user_lines = 0
        self._has_task = False
        self._reused: set[str] = set()
        self._latest: dict[str, str] = {}  # By message id, the key of the last reply that had it.
        self._of_line: dict[str, str] = {}
        self._early: dict[str, tuple[_Block, int | None]] = {}

    def add(self, line: _Line, message: _Message, time_ns: int | None) -> None:
        transcript, content = self.transcript, message.content
        transcript.saw(time_ns)
        if line.git_branch is not None:  # A detached checkout, or a folder outside git, has "" or "HEAD".
            transcript.branch = None if line.git_branch == "HEAD" else text_at(line.git_branch)
        blocks = [content] if isinstance(content, str) else content or []
        text = ""
        for block in blocks:
            text += block if isinstance(block, str) else block.text or ""
        if text and line.uuid:  # Repeated history must not repeat a prompt or an answer.
            text = "" if (line.uuid, time_ns) in self._lines else text
            self._lines.add((line.uuid, time_ns))
        in_own_thread = bool(line.is_sidechain) == transcript.part.is_subagent
        thread = self._thread_of(line)
        reply_id, reply = self._reply_id(line, message, time_ns), None
        if line.type == "assistant":
            if message.model != "<synthetic>":  # The program's own notices, such as an API error.
                reply = self._reply(reply_id, message, time_ns, thread)
                if text:
                    reply.text += text
                    self._last_reply = reply if in_own_thread else self._last_reply
        else:
            self._user_lines += 1
            if line.is_compact_summary and text:
                transcript.compacted(len(text), thread)
                transcript.lacks(HIDDEN_COMPACTION)
            elif text:
                transcript.heard(len(text), thread)
                if in_own_thread and _is_prompt(line, text):
                    transcript.prompt(text, time_ns)
                    self._has_task |= text != _WARM_UP
        for block in blocks:
            if isinstance(block, str):
                continue
            if block.type == "tool_use" and block.id:
                call = ToolCall(block.name or "unknown", block.input, call_id=block.id, cwd=line.cwd)
                if self._is_new(block.id, call, reply_id, time_ns, thread) and reply:
                    reply.call.reply_chars = (reply.call.reply_chars or 0) + compact_size(block.input)
            elif block.type == "tool_result" and block.tool_use_id:
                self._result(block.tool_use_id, block, time_ns)
            elif block.type == "fallback" and reply and (hop := to_builtins(block)) not in reply.hops:
                reply.hops.append(hop)
            elif block.type in ("server_tool_use", "mcp_tool_use"):
                transcript.caveat("tools that the provider ran are not among the tool calls")
            elif block.type not in _KNOWN_BLOCKS and block.id and block.input is not None:
                transcript.unknown(block.type, compact({"call_id": block.id}))
        if isinstance(line.tool_use_result, _Link) and line.tool_use_result.agent_id:
            transcript.part.subagents.append(str(line.tool_use_result.agent_id))

    def aside(self, line: _Line) -> None:
        """A line that is no message, but changes what the model is sent."""
        if line.subtype == "compact_boundary":
            self.transcript.compacted(0, self._thread_of(line))
            self.transcript.lacks(HIDDEN_COMPACTION)
        elif attachment := line.attachment:
            kind = str(dig(attachment, "type"))
            if kind == "hook_success" and dig(attachment, "hookEvent") in _SENT_HOOKS:
                self.transcript.heard(
                    len(text_at(attachment, "content") or ""), self._thread_of(line), "hooks"
                )
            elif kind not in _UNSENT_ATTACHMENTS:
                self.transcript.heard(compact_size(attachment), self._thread_of(line), _PARTS.get(kind))

    def finish(self, lines: Lines[_Line] | None) -> Transcript:
        transcript = self.transcript
        transcript.settle_all()
        for call_id, (block, time_ns) in self._early.items():
            self._answer(call_id, block, time_ns)
        for span in transcript.spans.values():
            _mark_if_common(span, span.attributes[CALL_ID])
        for reply_id, reply in self._replies.items():
            used = _with_usage(reply)
            # No tokenizer packs 20 characters of prose into a token.
            if used.output_tokens is not None and len(reply.text) > 20 * used.output_tokens + 200:
                used.output_tokens = None
                transcript.caveat(_PLACEHOLDERS)
            has_more = reply.usage.iterations or reply.hops
            beside, caveat = (
                calls_beside(used, reply.usage.iterations, reply.hops) if has_more else ([], None)
            )
            transcript.caveat(caveat)
            for key, one in {"": used, **{f" {n}": other for n, other in enumerate(beside)}}.items():
                span = transcript.llm(f"llm {reply_id}{key}", one, reply.time_ns, reply.position)
                _mark_if_common(span, "" if used.response_id in self._reused else reply_id)
        is_idle = not (self._has_task or self._makers or self._early) and len(self._replies) == 1
        transcript.part.is_warm_up = transcript.part.is_subagent and is_idle
        transcript.answer = self._last_reply.text if self._last_reply else None
        return transcript.finish(lines)

    def _thread_of(self, line: _Line) -> str | None:
        """Early versions wrote subagents' lines into the session's own file."""
        is_inline = line.is_sidechain and not self.transcript.part.is_subagent
        return (line.agent_id or "sidechain") if is_inline else None

    def _reply_id(self, line: _Line, message: _Message, time_ns: int | None) -> str:
        """A gateway may give every reply one id. A later reply then shows by its input, which grew in between."""
        named = message.id or line.request_id or line.uuid
        given = named or derived_id(time_ns, self.transcript.part.records)
        if line.type != "assistant":
            return given
        key = self._of_line.get(line.uuid or "") or self._latest.setdefault(given, given)
        known, size = self._replies.get(key), message.usage.whole_input if message.usage else 0
        is_later = known and known.results_before < self._user_lines and line.uuid not in self._of_line
        if size and known and is_later and known.usage.whole_input not in (0, size):
            key = self._latest[given] = f"{given} {line.uuid or size}"
            self._reused.add(given)
        if line.uuid:
            self._of_line[line.uuid] = key
        return key

    def _reply(self, reply_id: str, message: _Message, time_ns: int | None, thread: str | None) -> _Reply:
        reply, usage = self._replies.get(reply_id), message.usage or _Usage()
        if reply is None:
            call = self.transcript.turn(LlmCall(message.model, message.id, thread=thread))
            reply = self._replies[reply_id] = _Reply(call, usage, time_ns, self.transcript.part.records)
        elif usage != reply.usage:  # Each line repeats the usage as it stood while the reply streamed.
            for name in usage.__struct_fields__:
                old, new = getattr(reply.usage, name), getattr(usage, name)
                if old is None or (new and not (isinstance(old, int) and isinstance(new, int) and new < old)):
                    setattr(reply.usage, name, new)
        reply.results_before = self._user_lines
        return reply

    def _is_new(
        self, call_id: str, call: ToolCall, reply_id: str, time_ns: int | None, thread: str | None
    ) -> bool:
        """Note a call, unless it repeats one."""
        makers = self._makers.setdefault(call_id, set())
        if reply_id in makers or (makers and len(call_id) >= _MIN_UNIQUE_ID_CHARS):
            return False
        key = call_key(f"{call_id} {reply_id}" if makers else call_id)
        makers.add(reply_id)
        self.transcript.asked(key, call, time_ns, thread)
        if call_id in self._early:
            self._result(call_id, *self._early.pop(call_id))
        return True

    def _result(self, call_id: str, block: _Block, time_ns: int | None) -> None:
        if call_id in self.transcript.waiting:
            self._answer(call_id, block, time_ns)
        elif call_id not in self._makers:
            self._early[call_id] = (block, time_ns)

    def _answer(self, call_id: str, block: _Block, time_ns: int | None) -> None:
        text, is_error = text_of(block.content), bool(block.is_error)
        self.transcript.answered(call_key(call_id), call_id, text, is_error, time_ns)


def _with_usage(reply: _Reply) -> LlmCall:
    call = take_anthropic(reply.call, to_builtins(reply.usage))
    if call.input_tokens is not None:
        call.cached_tokens, call.cache_write_tokens = call.cached_tokens or 0, call.cache_write_tokens or 0
    call.reply_chars = (call.reply_chars or 0) + len(reply.text)
    return call


def _is_prompt(line: _Line, text: str) -> bool:
    is_the_programs = line.is_meta or line.is_compact_summary or line.tool_use_result
    return not is_the_programs and not text.startswith(_NOT_PROMPTS)


def _mark_if_common(span: Span, own_id: str) -> None:
    """A fork keeps its parent's times, so those tell a copied call from another with the same short id."""
    if len(own_id) < _MIN_UNIQUE_ID_CHARS:
        span.attributes[FINGERPRINT] = derived_id(span.span_id, span.start_ns or span.trace_id)
