"""Codex's rollout files: JSON Lines of timestamped events, with token counts as running totals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from spanbench_collector.formats.loose import dig, mappings, text_at
from spanbench_collector.formats.transcripts.contract import Folder, ImportOptions
from spanbench_collector.formats.transcripts.records import Lines, moment, text_of, typed
from spanbench_collector.formats.transcripts.transcript import HIDDEN_COMPACTION, NO_CALL, RunPart, Transcript
from spanbench_collector.formats.usage import tier_of
from spanbench_collector.log.spans import as_text, compact
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core.errors import InputError
from .counts import Counts, Tally, Usage
from .tools import has_failed, tool_call, unwrap

NAME = "Codex"
FOLDERS = tuple(Folder("CODEX_HOME", "~/.codex", name) for name in ("sessions", "archived_sessions"))

_SIGN = re.compile(r'"type"\s*:\s*"(?:session_meta|response_item|event_msg|turn_context)"')
_ANSWERED = ("function_call", "custom_tool_call", "local_shell_call")
_CALLS = {*_ANSWERED, "tool_search_call"}
_OUTPUTS = {*(f"{call}_output" for call in _ANSWERED), "tool_search_output"}
_READ = {"session_meta", "turn_context", "response_item", "event_msg", "token_usage_record", "compacted"}
_OUTCOMES = {"mcp_tool_call_end", "patch_apply_end", "dynamic_tool_call_response", "item_completed"}
_HOSTED = {"web_search_call", "image_generation_call"}
# Events for the screen, about calls that have records of their own.
_IGNORED = re.compile(
    r"(?:exec|patch|apply_patch|mcp_tool|web_search|image_generation|view_image|collab|dynamic_tool|guardian|item"
    r"|request|elicitation|terminal|sub_agent|raw_response|task|turn)_\w+|reasoning|compaction|world_state"
)
_PARTS = {
    "<skills_instructions>": "skills",
    "<plugins_instructions>": "plugins",
    "<apps_instructions>": "apps",
    "# AGENTS.md instructions": "instructions",
}
_ID_IN_NAME = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-")
# Some versions write a call and its output together, once it is over.
_WRITTEN_TOGETHER_NS = 3 * 10**6
_FORK = "a fork: calls that its parent made count in the parent's run, once imported"
_GAP = "its running total rose by more than its replies used; the rest counts with the next reply"


class _Payload(Struct, gc=False):
    """The fields of every kind of event that we read. Their types vary between kinds and versions."""

    type: Any = None
    id: Any = None
    timestamp: Any = None
    cwd: Any = None
    git: Any = None
    source: Any = None
    forked_from_id: Any = None
    turn_id: Any = None
    model: Any = None
    model_provider: Any = None
    message: Any = None
    role: Any = None
    content: Any = None
    name: Any = None
    call_id: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    info: Any = None
    parent_thread_id: Any = None
    history_base: Any = None
    namespace: Any = None
    execution: Any = None
    tools: Any = None
    item: Any = None
    result: Any = None
    success: Any = None
    usage: Any = None
    thread_id: Any = None
    response_id: Any = None
    compaction_response_id: Any = None
    replacement_history: Any = None
    thread_settings: Any = None


class _Line(Struct, gc=False):
    type: str = ""
    timestamp: Any = None
    payload: _Payload | None = None


def detect(head: str) -> bool:
    return '"payload"' in head and _SIGN.search(head) is not None


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    reader = None
    lines = Lines(path, _Line, lambda value: str(value.get("type")) in _READ)
    for number, line in lines:
        lost_its_head = reader is None and lines.lost and line.type != "session_meta"
        if lost_its_head and (named := _ID_IN_NAME.search(path.name)):
            reader = _Reader(_Payload(id=named[0]), 0, options, str(path))
        if line.payload is None:
            if reader and line.type not in _READ:
                reader.transcript.unknown(line.type, lines.raw)
            continue
        time_ns = moment(line.timestamp, path, number)
        if line.type == "session_meta" and not (reader and reader.takes_as_ancestor(line.payload)):
            if reader:
                yield reader.finish()
            born_ns = moment(line.payload.timestamp, path, number) or time_ns
            reader = _Reader(line.payload, born_ns or 0, options, f"{path}:{number}")
        elif reader is None:
            raise InputError(f"{path}:{number}: the session_meta line is missing. Copy the whole file again.")
        elif not reader.add(line.type, line.payload, time_ns, f"{path}:{number}"):
            kind = str(line.payload.type if line.type in _READ else line.type)
            if not _IGNORED.fullmatch(kind):
                reader.transcript.unknown(kind, lines.raw)
    if reader:
        yield reader.finish(lines)


class _Reader:
    """A fork, and some subagents, begin with a replay of their parent's events.

    Times or turn ids show where that ends, when the version writes them. Otherwise the replayed calls
    get the keys that they have in the parent, and count once for that reason.
    """

    def __init__(self, meta: _Payload, born_ns: int, options: ImportOptions, place: str) -> None:
        if not meta.id:
            raise InputError(f"{place}: session_meta has no id. Copy the file again.")
        spawner = text_at(meta.source, "subagent", "thread_spawn", "parent_thread_id")
        parent_id = spawner or text_at(meta.parent_thread_id)
        # A thread may go on in a new file, which then refers to the history that it does not repeat.
        self._is_continued = meta.history_base is not None
        is_later_file = text_at(meta.history_base, "thread_id") is not None and not meta.forked_from_id
        self._id, self._cwd = str(meta.id), text_at(meta.cwd)
        self._family = str(meta.forked_from_id or meta.id)
        self._may_replay = bool(meta.forked_from_id or parent_id)
        part = RunPart(
            f"{self._id} {born_ns}" if is_later_file else self._id,
            is_subagent=parent_id is not None,
            is_fork=self._may_replay,
            born_ns=_minted_ns(self._id) or born_ns,
            repo=self._cwd,
            commit=text_at(meta.git, "commit_hash"),
        )
        self.transcript = Transcript(options, NAME, "codex", self._id, part, parent_id)
        self.transcript.branch = text_at(meta.git, "branch")
        if meta.forked_from_id and not parent_id:
            self.transcript.caveat(_FORK)
        self._born_ns = born_ns
        self._model: str | None = None
        self._tier: str | None = None
        self._provider = text_at(meta.model_provider)
        self._tally = Tally()
        self._replied = self._has_counts = False
        self._failed: set[str] = set()
        self._prompt: str | None = None  # Until it is answered.
        # A reply's count comes after the results of its calls, so the reply is dated by its first item.
        self._began: tuple[int | None, int] | None = None
        self._reply_chars = 0
        self._counts_lead: bool | None = None  # Early versions write the count first.
        self._waiting: dict[str, tuple[ToolCall, int | None, int]] = {}

    def takes_as_ancestor(self, meta: _Payload) -> bool:
        """A later session_meta is this session's again, a replayed one, or the start of another session."""
        part = self.transcript.part
        if meta.id != self._id and not part.records and not part.is_fork:
            self._may_replay = part.is_fork = True  # Early versions do not name the parent.
        if self._may_replay and meta.id != self._id:
            self._family = str(meta.forked_from_id or meta.id)
        return part.is_fork or meta.id == self._id

    def add(self, kind: str, payload: _Payload, time_ns: int | None, place: str) -> bool:
        """Whether the record is of a kind that we read."""
        transcript, what = self.transcript, text_at(payload.type) or ""
        if self._may_replay and (_minted_ns(payload.turn_id) or -1) >= transcript.part.born_ns:
            self._may_replay, self._family, self._began = False, self._id, None
            self._waiting.clear()
            transcript.start_over()
        is_replay = self._may_replay and time_ns is not None and time_ns < self._born_ns
        if kind == "turn_context":
            self._model, self._cwd = text_at(payload.model) or self._model, text_at(payload.cwd) or self._cwd
        elif what == "thread_settings_applied":  # All the settings, so one that is absent was cleared.
            tier = tier_of(dig(payload.thread_settings, "service_tier"))
            self._tier = "priority" if tier == "fast" else tier  # Codex's name for OpenAI's tier.
            self._provider = text_at(payload.thread_settings, "model_provider_id") or self._provider
        elif what == "token_count":
            counts = typed(payload.info or {}, Counts, place)
            used = self._tally.counted(counts, self._is_continued or transcript.part.is_fork)
            if used and not is_replay:
                total = counts.total_token_usage
                self._reply(total.key if total else f"({used.key}, {time_ns})", used, time_ns)
        elif kind == "token_usage_record" and payload.usage:
            is_own = self._may_replay or payload.thread_id in (None, self._id)
            used = self._tally.recorded(typed(payload.usage, Usage, place)) if is_own else None
            if used and not is_replay:
                self._reply(f"{payload.response_id} {used.key}", used, time_ns)
        elif kind == "compacted" and not is_replay:
            self._compacted(payload)
        elif kind == "event_msg" and not is_replay:
            return self._event(what, payload, time_ns)
        elif kind == "response_item" and not is_replay:
            return self._item(what, payload, time_ns)
        else:
            return is_replay or kind == "session_meta"
        return True

    def finish(self, lines: Lines[_Line] | None = None) -> Transcript:
        transcript = self.transcript
        for call_id, (call, start_ns, position) in self._waiting.items():
            transcript.tool(self._key(call_id), call, start_ns, None, position)
        for key in self._failed & transcript.spans.keys():
            transcript.spans[key].is_error = True
        if self._replied and not self._has_counts:
            transcript.caveat("the transcript has no token counts")
        if self._tally.has_gap:
            transcript.caveat(_GAP)
        return transcript.finish(lines)

    def _key(self, own: object) -> str:
        return f"{self._family} {own}"

    def _event(self, what: str, payload: _Payload, time_ns: int | None) -> bool:
        transcript = self.transcript
        if what == "user_message" or dig(payload.item, "type") == "UserMessage":
            said = text_of(payload.message or dig(payload.item, "content"))
            transcript.saw(time_ns)
            if said != self._prompt:
                transcript.prompt(said, time_ns)
            self._prompt, self._began = said, None
        elif what == "agent_message":
            transcript.saw(time_ns)
            transcript.answer, self._replied, self._prompt = text_of(payload.message), True, None
        elif what not in _OUTCOMES:
            return False
        elif has_failed(what, payload.result, payload.success, payload.item):
            self._failed.add(self._key(payload.call_id or dig(payload.item, "id")))
        return True

    def _item(self, what: str, payload: _Payload, time_ns: int | None) -> bool:
        transcript, call_id = self.transcript, str(payload.call_id or payload.id)
        if what in _HOSTED or payload.execution == "server":
            transcript.caveat(
                "tools that the provider ran, such as web searches, are not among the tool calls"
            )
        elif what == "message" and payload.role != "assistant":
            transcript.heard(len(text_of(payload.content)) - self._hear_parts(payload.content))
        elif what in _OUTPUTS:
            transcript.saw(time_ns)
            output = payload.output if payload.tools is None else compact(payload.tools)
            self._output(str(payload.call_id), output, time_ns)
        elif what == "message":
            transcript.saw(time_ns)
            transcript.answer = text_of(payload.content)
            self._spoke(len(transcript.answer), time_ns)
        elif what == "reasoning":
            self._spoke(0, time_ns)
        elif what not in _CALLS:
            return False
        elif self._key(call_id) not in transcript.spans:
            transcript.saw(time_ns)
            arguments = payload.arguments or payload.input or payload.action
            self._spoke(len(as_text(arguments or "")), time_ns)
            transcript.passed(None)  # The call comes after its reply.
            call = tool_call(what, payload.name, payload.namespace, arguments, call_id, self._cwd)
            self._waiting.setdefault(call_id, (call, time_ns, transcript.part.records))
        return True

    def _hear_parts(self, content: Any) -> int:
        """Note the blocks of a message that the user can switch off, and give their size."""
        chars = 0
        for said in (text_at(block, "text") or "" for block in mappings(content)):
            if part := next((name for opening, name in _PARTS.items() if said.startswith(opening)), None):
                self.transcript.heard(len(said), part=part)
                chars += len(said)
        return chars

    def _spoke(self, chars: int, time_ns: int | None) -> None:
        self._replied, self._prompt = True, None
        self._reply_chars += chars
        self._began = self._began or (time_ns, self.transcript.part.records)

    def _compacted(self, payload: _Payload) -> None:
        kept = sum(len(text_of(item.get("content"))) for item in mappings(payload.replacement_history))
        self.transcript.compacted(kept or len(text_of(payload.message)))
        if not (payload.message or payload.compaction_response_id):
            self.transcript.lacks(HIDDEN_COMPACTION)

    def _reply(self, key: str, used: Usage, time_ns: int | None) -> None:
        transcript, self._has_counts = self.transcript, True
        transcript.saw(time_ns)
        if self._counts_lead is None:
            self._counts_lead = self._began is None
        call = LlmCall(self._model, None, used.input_tokens, used.cached_input_tokens, used.output_tokens)
        call.cache_write_tokens = used.cache_write_input_tokens
        call.tier, call.provider = self._tier, self._provider
        position = None
        if self._began and not self._counts_lead:
            (time_ns, position), call.reply_chars = self._began, self._reply_chars
        transcript.llm(self._key(key), transcript.turn(call), time_ns, position)
        self._began, self._reply_chars = None, 0

    def _output(self, call_id: str, output: Any, time_ns: int | None) -> None:
        transcript, key = self.transcript, self._key(call_id)
        if key in transcript.spans:
            return
        if call_id not in self._waiting:
            transcript.caveat(NO_CALL)
        unknown = (ToolCall("unknown", call_id=call_id), time_ns, None)
        call, start_ns, position = self._waiting.pop(call_id, unknown)
        call.result, call.is_error, stated_ns = unwrap(output)
        elapsed_ns = None if start_ns is None or time_ns is None else time_ns - start_ns
        if elapsed_ns is None or elapsed_ns < _WRITTEN_TOGETHER_NS:
            elapsed_ns = stated_ns
            start_ns = start_ns and max(0, start_ns - (stated_ns or 0))
        transcript.tool(key, call, start_ns, elapsed_ns, position)


def _minted_ns(identifier: Any) -> int | None:
    """A version 7 UUID begins with the millisecond in which it was made."""
    match = _UUID7.match(identifier) if isinstance(identifier, str) else None
    return int(match[1] + match[2], 16) * 10**6 if match else None
