"""Codex's rollout files: JSON Lines of timestamped events, with token counts as running totals."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core.errors import InputError
from spanbench_core.fields import Count
from .contract import ImportOptions
from .records import moment, text_of, typed, typed_lines
from .transcript import Part, Transcript

NAME = "Codex"

_SIGN = re.compile(r'"type"\s*:\s*"(?:session_meta|response_item|event_msg|turn_context)"')
_CALLS = {"function_call", "custom_tool_call", "local_shell_call"}
_OUTPUTS = {"function_call_output", "custom_tool_call_output", "local_shell_call_output"}
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.M)
_REFUSAL = re.compile(
    r"apply_patch verification failed|failed (?:to parse function arguments|in sandbox)|execution error"
    r"|(?:exec command|patch) rejected|unsupported call|aborted|\w+ failed: "
)
_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-")
# Some versions write a call and its output together, once it is over.
_WRITTEN_TOGETHER_NS = 3 * 10**6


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


class _Line(Struct, gc=False):
    type: str = ""
    timestamp: Any = None
    payload: _Payload | None = None


class _Usage(Struct, frozen=True, gc=False):
    input_tokens: Count  # Includes the cache.
    output_tokens: Count = 0  # Includes reasoning.
    cached_input_tokens: Count = 0


class _Counts(Struct, gc=False):
    total_token_usage: _Usage | None = None
    last_token_usage: _Usage | None = None


def detect(head: str) -> bool:
    return '"payload"' in head and _SIGN.search(head) is not None


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    reader = None
    for number, line in typed_lines(path, _Line):
        if line.payload is None:
            continue
        time_ns = moment(line.timestamp, path, number)
        if line.type == "session_meta" and not (reader and reader.takes_as_ancestor(line.payload)):
            if reader:
                yield reader.finish()
            born_ns = moment(line.payload.timestamp, path, number) or time_ns
            reader = _Reader(line.payload, born_ns or 0, options, f"{path}:{number}")
        elif reader is None:
            raise InputError(f"{path}:{number}: the session_meta line is missing. Copy the whole file again.")
        else:
            reader.add(line.type, line.payload, time_ns, f"{path}:{number}")
    if reader:
        yield reader.finish()


class _Reader:
    """A fork, and some subagents, begin with a replay of their parent's events.

    Times or turn ids show where that ends, when the version writes them. Otherwise the replayed calls
    get the keys that they have in the parent, and count once for that reason.
    """

    def __init__(self, meta: _Payload, born_ns: int, options: ImportOptions, place: str) -> None:
        if not meta.id:
            raise InputError(f"{place}: session_meta has no id. Copy the file again.")
        parent_id = _dig(meta.source, "subagent", "thread_spawn", "parent_thread_id")
        self._id, self._cwd = str(meta.id), _dig(meta.cwd)
        self._family = str(meta.forked_from_id or meta.id)
        self._may_replay = bool(meta.forked_from_id or parent_id)
        part = Part(
            self._id,
            is_subagent=parent_id is not None,
            is_fork=self._may_replay,
            born_ns=_minted_ns(self._id) or born_ns,
            repo=self._cwd,
            commit=_dig(meta.git, "commit_hash"),
        )
        self.transcript = Transcript(options, NAME, "codex", self._id, part, parent_id)
        if meta.forked_from_id and not parent_id:
            self.transcript.caveat(
                "a fork: calls that its parent made count in the parent's run, once imported"
            )
        self._born_ns = born_ns
        self._model: str | None = None
        self._total: _Usage | None = None
        self._totals: set[_Usage] = set()
        self._replied = False
        self._waiting: dict[str, tuple[ToolCall, int | None, int]] = {}

    def takes_as_ancestor(self, meta: _Payload) -> bool:
        """A later session_meta is this session's again, a replayed one, or the start of another session."""
        part = self.transcript.part
        if meta.id != self._id and not part.records and not part.is_fork:
            self._may_replay = part.is_fork = True  # Early versions do not name the parent.
        if self._may_replay and meta.id != self._id:
            self._family = str(meta.forked_from_id or meta.id)
        return part.is_fork or meta.id == self._id

    def add(self, kind: str, payload: _Payload, time_ns: int | None, place: str) -> None:
        transcript, what = self.transcript, _dig(payload.type)
        if self._may_replay and (_minted_ns(payload.turn_id) or -1) >= transcript.part.born_ns:
            self._may_replay, self._family = False, self._id
            self._waiting.clear()
            transcript.start_over()
        is_replay = self._may_replay and time_ns is not None and time_ns < self._born_ns
        if kind == "turn_context":
            self._model, self._cwd = _dig(payload.model) or self._model, _dig(payload.cwd) or self._cwd
        elif what == "token_count" and payload.info:
            self._count(typed(payload.info, _Counts, place), time_ns, is_replay)
        elif is_replay:
            return
        elif what == "user_message":
            transcript.saw(time_ns)
            transcript.prompt(text_of(payload.message), time_ns)
        elif what == "agent_message" or (what == "message" and payload.role == "assistant"):
            transcript.saw(time_ns)
            transcript.answer, self._replied = text_of(payload.message or payload.content), True
        elif (
            what in _CALLS
            and self._key(call_id := str(payload.call_id or payload.id)) not in transcript.spans
        ):
            transcript.saw(time_ns)
            name, arguments = (
                str(payload.name or "shell"),
                payload.arguments or payload.input or payload.action,
            )
            call = ToolCall(name, arguments, call_id=call_id, cwd=self._cwd)
            self._waiting.setdefault(call_id, (call, time_ns, transcript.part.records))
            self._replied = True
        elif what in _OUTPUTS:
            transcript.saw(time_ns)
            self._output(str(payload.call_id), payload.output, time_ns)
        elif what == "web_search_call":
            transcript.caveat("web searches ran at the provider and are not among the tool calls")

    def finish(self) -> Transcript:
        transcript = self.transcript
        for call_id, (call, start_ns, position) in self._waiting.items():
            transcript.tool(self._key(call_id), call, start_ns, None, position)
            transcript.caveat("a call has no result, so its size is unknown")
        if self._replied and not self._totals:
            transcript.caveat("the transcript has no token counts")
        return transcript.finish()

    def _key(self, own: object) -> str:
        return f"{self._family} {own}"

    def _count(self, counts: _Counts, time_ns: int | None, is_replay: bool) -> None:
        total, previous, used = counts.total_token_usage, self._total, counts.last_token_usage
        if total is not None:
            if total in self._totals:
                return
            self._totals.add(total)
            self._total = total
            if previous and total.input_tokens >= previous.input_tokens:
                used = _Usage(
                    total.input_tokens - previous.input_tokens,
                    max(0, total.output_tokens - previous.output_tokens),
                    max(0, total.cached_input_tokens - previous.cached_input_tokens),
                )
            elif previous is None and not self.transcript.part.is_fork:
                used = total
        # A fork's first total, and one that has started over, say nothing of the call that they follow.
        used = used or total
        if used and not is_replay and (used.input_tokens or used.output_tokens):
            self.transcript.saw(time_ns)
            call = LlmCall(self._model, None, used.input_tokens, used.cached_input_tokens, used.output_tokens)
            self.transcript.llm(self._key(total or (used, time_ns)), call, time_ns)

    def _output(self, call_id: str, output: Any, time_ns: int | None) -> None:
        transcript, key = self.transcript, self._key(call_id)
        if key in transcript.spans:
            return
        if call_id not in self._waiting:
            transcript.caveat('a result whose call is not in the file counts under the tool "unknown"')
        unknown = (ToolCall("unknown", call_id=call_id), time_ns, None)
        call, start_ns, position = self._waiting.pop(call_id, unknown)
        call.result, call.is_error, stated_ns = _unwrap(output)
        elapsed_ns = None if start_ns is None or time_ns is None else time_ns - start_ns
        if elapsed_ns is None or elapsed_ns < _WRITTEN_TOGETHER_NS:
            elapsed_ns = stated_ns
            start_ns = start_ns and max(0, start_ns - (stated_ns or 0))
        transcript.tool(key, call, start_ns, elapsed_ns, position)


def _unwrap(output: Any) -> tuple[str, bool, int | None]:
    """A result's text, whether it failed, and the duration that it states."""
    value = output
    if isinstance(output, str) and output.startswith(("{", "[{")):
        try:
            value = json.loads(output)
        except (ValueError, RecursionError):
            value = output
    if isinstance(value, dict) and isinstance(value.get("metadata"), dict) and "output" in value:
        seconds = value["metadata"].get("duration_seconds")
        # It is rounded to tenths, so 0.0 is no measurement.
        stated_ns = round(seconds * 1e9) if isinstance(seconds, int | float) and 0 < seconds < 1e7 else None
        return text_of(value["output"]), value["metadata"].get("exit_code") not in (0, None), stated_ns
    if isinstance(output, dict) and ("content" in output or "output" in output):
        failed = output.get("success") is False or bool(output.get("isError"))
        return text_of(output.get("content", output.get("output"))), failed, None
    is_blocks = isinstance(value, list) and all(_dig(block, "type") == "text" for block in value)
    text = text_of(value if is_blocks else output)
    code = _EXIT_CODE.search(text[:200].partition("Output:")[0])
    return text, code[1] != "0" if code else _REFUSAL.match(text) is not None, None


def _dig(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) and value else None


def _minted_ns(identifier: Any) -> int | None:
    """A version 7 UUID begins with the millisecond in which it was made."""
    match = _UUID7.match(identifier) if isinstance(identifier, str) else None
    return int(match[1] + match[2], 16) * 10**6 if match else None
