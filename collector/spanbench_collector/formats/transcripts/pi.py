"""pi's session files: JSON Lines that form a tree of entries. Every branch counts, since it was spent."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from spanbench_collector.formats.loose import mappings, text
from spanbench_collector.formats.usage import settle
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core.fields import Count
from .contract import Folder, ImportOptions, Named
from .records import Lines, headless, moment, reply_chars, text_of
from .transcript import HIDDEN_COMPACTION, RunPart, Transcript

NAME = "pi"
FOLDERS = (Folder("PI_CODING_AGENT_DIR", "~/.pi/agent", "sessions"), Named("PI_CODING_AGENT_SESSION_DIR"))

_SIGN = re.compile(r'\s*\{(?=[^\n]*"type"\s*:\s*"session")(?=[^\n]*"cwd")(?=[^\n]*"id")')
_INSERTED = ("branch_summary", "custom_message")
_READ = ("session", "message", "compaction", "usage", *_INSERTED)


class _Usage(Struct, rename="camel", gc=False):
    input: Count = 0  # Leaves out the cache.
    output: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    cache_write1h: Count | None = None
    total_tokens: Count | None = None


class _Message(Struct, rename="camel", gc=False):
    role: str = ""
    content: Any = None
    model: str | None = None
    provider: str | None = None
    response_model: str | None = None  # What a router chose.
    response_id: str | None = None
    usage: _Usage | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    output: Any = None
    exclude_from_context: bool | None = None


class _Entry(Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    parent_session: str | None = None
    message: _Message | None = None
    summary: str | None = None
    content: Any = None
    model: str | None = None
    provider: str | None = None
    usage: _Usage | None = None


def detect(head: str) -> bool:
    return _SIGN.match(head) is not None


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    reader, lines = None, Lines(path, _Entry, lambda value: value.get("type") in _READ)
    for number, entry in lines:
        time_ns = moment(entry.timestamp, path, number)
        if entry.type == "session" and entry.id:
            if reader:
                yield reader.transcript.finish()
            part = RunPart(entry.id, is_fork=bool(entry.parent_session), born_ns=time_ns or 0, repo=entry.cwd)
            reader = _Reader(Transcript(options, NAME, "pi", entry.id, part))
        elif reader is None:
            raise headless(path, number)
        elif not reader.add(entry, time_ns) and entry.type != "custom":  # That is an extension's own state.
            reader.transcript.unknown(entry.message.role if entry.message else entry.type, lines.raw)
    if reader:
        yield reader.transcript.finish(lines)


class _Reader:
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._model: str | None = None
        self._provider: str | None = None

    def add(self, entry: _Entry, time_ns: int | None) -> bool:
        """Whether it is of a kind that we read. A fork copies entries with their ids and times, and so their keys."""
        transcript, message = self.transcript, entry.message or _Message()
        key = f"pi {entry.id or transcript.part.records} {time_ns}"
        if message.role == "assistant":
            transcript.saw(time_ns)
            self._reply(key, message, time_ns)
            return True
        if message.role == "user":
            transcript.saw(time_ns)
            transcript.prompt(said := text_of(message.content), time_ns)
            transcript.heard(len(said))
        elif message.role == "toolResult":
            transcript.saw(time_ns)
            result, is_error = text_of(message.content), bool(message.is_error)
            transcript.answered(key, message.tool_call_id or "", result, is_error, time_ns)
        elif entry.type == "compaction":
            transcript.compacted(len(entry.summary or ""))
            if not entry.usage:
                transcript.lacks(HIDDEN_COMPACTION)
        elif entry.type == "usage":  # Such as keeping the cache warm while the user is away.
            transcript.passed(time_ns)
        elif message.role in ("bashExecution", "custom") or entry.type in _INSERTED:
            said = text_of(message.output or message.content or entry.summary or entry.content)
            transcript.heard(0 if message.exclude_from_context else len(said))
        else:
            return False
        if usage := entry.usage or message.usage:  # A summary, a tool or pi asked a model by itself.
            call = LlmCall(entry.model, provider=entry.provider, thread=f"beside {entry.id}")
            if not (message.role or entry.model):
                call.model, call.provider = self._model, self._provider
            transcript.llm(f"{key} beside", self._counted(call, usage), time_ns)
        return True

    def _reply(self, key: str, message: _Message, time_ns: int | None) -> None:
        transcript, blocks = self.transcript, mappings(message.content)
        self._model, self._provider = message.response_model or message.model, message.provider
        call = LlmCall(self._model, message.response_id, provider=self._provider)
        self._counted(call, message.usage or _Usage())
        if call.input_tokens is None and not blocks:
            return  # A request that failed.
        said = "".join(text(block.get("text")) for block in blocks)
        asks = [block for block in blocks if block.get("type") == "toolCall"]
        call.reply_chars = reply_chars(said, (ask.get("arguments") for ask in asks))
        transcript.answer = said or transcript.answer
        transcript.llm(key, transcript.turn(call), time_ns)
        for number, ask in enumerate(asks):
            transcript.passed(None)
            name, call_id = text(ask.get("name")) or "unknown", text(ask.get("id"))
            tool = ToolCall(name, ask.get("arguments"), call_id=call_id, cwd=transcript.part.repo)
            transcript.asked(f"{key} {number}", tool, time_ns)

    def _counted(self, call: LlmCall, usage: _Usage) -> LlmCall:
        """A reply that was broken off has zeros, which are no measurement."""
        if whole := usage.input + usage.cache_read + usage.cache_write:
            call.input_tokens, call.cached_tokens, call.output_tokens = whole, usage.cache_read, usage.output
            call.cache_write_tokens, call.hour_write_tokens = usage.cache_write, usage.cache_write1h
            self.transcript.caveat(settle(call, usage.total_tokens))
        return call
