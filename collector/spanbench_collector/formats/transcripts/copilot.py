"""GitHub Copilot CLI's events.jsonl. Input tokens are there only as each model's total, when a session shuts down."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from spanbench_collector.formats.loose import dig, mappings, text_at
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core import vocabulary as v
from spanbench_core.fields import Count
from .contract import Folder, ImportOptions
from .records import Lines, headless, moment, reply_chars, text_of
from .transcript import RunPart, Transcript

NAME = "GitHub Copilot CLI"
FOLDERS = (Folder("COPILOT_HOME", "~/.copilot", "session-state"),)

_SIGN = re.compile(r'\s*\{[^\n]*"type"\s*:\s*"session\.start"')
_OF_THE_SESSION = ("session.start", "session.resume", "session.shutdown", "session.compaction_complete")
_OF_TOOLS = ("tool.execution_start", "tool.execution_complete")
_READ = (*_OF_THE_SESSION, *_OF_TOOLS, "session.context_changed", "user.message", "assistant.message")
# About calls and tokens that the kinds above hold too.
_IGNORED = re.compile(
    r"(?:permission|subagent|hook|external_tool|user_input|elicitation|exit_plan_mode|skill|system)\..*"
    r"|tool\.(?:user_requested|execution_partial_result|execution_progress)|assistant\.(?:usage|\w+_delta)"
)
_INPUT, _OUTPUT, _REQUESTS = 0, 2, 4  # Places in a total.
_NONE = [0] * 5
_NO_TOTAL = "input tokens are written only when a session shuts down, and some are not there yet"
_UNCLEAR_TOTAL = "tokens may be too low: a later total may or may not include the one before it"


class _Usage(Struct, rename="camel", gc=False):
    input_tokens: Count = 0  # Includes the cache.
    cache_read_tokens: Count = 0
    output_tokens: Count = 0  # Includes reasoning.
    cache_write_tokens: Count = 0
    model: str | None = None

    @property
    def counts(self) -> list[int]:
        return [self.input_tokens, self.cache_read_tokens, self.output_tokens, self.cache_write_tokens]


class _Requests(Struct, gc=False):
    count: Count = 0


class _Metrics(Struct, gc=False):
    usage: _Usage
    requests: _Requests = field(default_factory=_Requests)


class _Data(Struct, rename="camel", gc=False):
    session_id: str | None = None
    context: Any = None
    branch: Any = None
    content: Any = None
    model: str | None = None
    api_call_id: str | None = None
    output_tokens: Count | None = None
    tool_requests: Any = None
    tool_call_id: str | None = None
    tool_name: str | None = None
    arguments: Any = None
    parent_tool_call_id: str | None = None
    success: bool | None = None
    result: Any = None
    error: Any = None
    model_metrics: dict[str, _Metrics] | None = None
    compaction_tokens_used: _Usage | None = None
    summary_content: str | None = None


class _Event(Struct, rename="camel", gc=False):
    type: str = ""
    id: str | None = None
    timestamp: Any = None
    agent_id: str | None = None
    data: _Data = field(default_factory=_Data)


def detect(head: str) -> bool:
    return _SIGN.match(head) is not None


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    readers: dict[str, _Reader] = {}
    reader, lines = None, Lines(path, _Event, lambda value: value.get("type") in _READ)
    for number, event in lines:
        if event.type == "session.start" and (session := event.data.session_id):
            if session not in readers:
                cwd, commit = (text_at(event.data.context, key) for key in ("cwd", "headCommit"))
                part = RunPart(session, repo=cwd, commit=commit)
                readers[session] = _Reader(Transcript(options, NAME, "copilot-cli", session, part))
            reader = readers[session]
            reader.transcript.branch = text_at(event.data.context, "branch")
        elif reader is None:
            raise headless(path, number)
        elif event.type in _READ:
            reader.add(event, moment(event.timestamp, path, number))
        elif not _IGNORED.fullmatch(event.type):
            reader.transcript.unknown(event.type, lines.raw)
    for each in readers.values():
        yield each.finish(lines)


class _Reader:
    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self._events: set[str] = set()
        self._uncovered: dict[str, tuple[LlmCall, int | None, int]] = {}  # The replies since the last total.
        self._before_resume: set[str] = set()  # Those of them from a sitting that stated no total.
        self._totals: dict[str, list[int]] = {}  # By model: its usage, then its count of requests.

    def add(self, event: _Event, time_ns: int | None) -> None:
        transcript, data = self.transcript, event.data
        key = f"copilot {event.id or transcript.part.records} {time_ns}"
        thread = event.agent_id or data.parent_tool_call_id
        if key in self._events:
            return
        self._events.add(key)
        if event.type == "session.context_changed":
            transcript.branch = text_at(data.branch)
            return
        if event.type == "session.resume":
            transcript.branch = text_at(data.context, "branch") if data.context else transcript.branch
            self._before_resume = set(self._uncovered)
            return
        if event.type == "session.shutdown":
            transcript.passed(time_ns)
            self._shutdown(key, data.model_metrics or {}, time_ns)
            return
        transcript.saw(time_ns)
        if event.type == "user.message":
            transcript.heard(len(said := text_of(data.content)), thread)
            if not thread:
                transcript.prompt(said, time_ns)
        elif event.type == "assistant.message":
            self._reply(f"copilot {data.api_call_id}" if data.api_call_id else key, data, time_ns, thread)
        elif event.type == "tool.execution_start":
            name, cwd = data.tool_name or "unknown", transcript.part.repo
            call = ToolCall(name, data.arguments, call_id=data.tool_call_id, cwd=cwd)
            transcript.asked(key, call, time_ns, thread)
        elif event.type == "tool.execution_complete":
            result = text_of(dig(data.result, "content") or dig(data.error, "message"))
            transcript.answered(key, data.tool_call_id or "", result, data.success is False, time_ns)
        elif data.success:
            transcript.compacted(len(data.summary_content or ""), thread)
            if used := data.compaction_tokens_used:  # The totals leave this request out.
                transcript.llm(key, _counted(used.model, used.counts, f"compaction {event.id}"), time_ns)

    def finish(self, lines: Lines[_Event]) -> Transcript:
        for key, (call, time_ns, position) in self._uncovered.items():
            self.transcript.llm(key, call, time_ns, position)
            self.transcript.caveat(_NO_TOTAL)
        return self.transcript.finish(lines)

    def _reply(self, key: str, data: _Data, time_ns: int | None, thread: str | None) -> None:
        """One reply may be written as several messages."""
        transcript, said = self.transcript, text_of(data.content)
        if key not in self._uncovered:
            turn = transcript.turn(LlmCall(data.model, thread=thread))
            self._uncovered[key] = turn, time_ns, transcript.part.records
        call = self._uncovered[key][0]
        call.output_tokens = max(filter(None, [call.output_tokens, data.output_tokens]), default=None)
        asked = (request.get("arguments") for request in mappings(data.tool_requests))
        call.reply_chars = (call.reply_chars or 0) + reply_chars(said, asked)
        transcript.answer = said if said and not thread else transcript.answer

    def _shutdown(self, key: str, metrics: dict[str, _Metrics], time_ns: int | None) -> None:
        """Each total counts for what it adds to the one before, unless the totals have started again."""
        transcript, replies = self.transcript, self._uncovered
        totals = {model: [*stated.usage.counts, stated.requests.count] for model, stated in metrics.items()}
        if self._have_restarted(totals):
            self._totals.clear()
        for model, total in totals.items():
            added = [new - old for new, old in zip(total, self._totals.get(model, _NONE), strict=True)]
            self._totals[model] = total
            if added[_INPUT] <= 0:
                continue
            own = {name: reply for name, reply in replies.items() if reply[0].model in (model, None)}
            if added[_REQUESTS] < len(own):  # What a sitting had spent when it was killed is in no total.
                own = {name: reply for name, reply in own.items() if name not in self._before_resume}
            for name, (call, reply_ns, position) in own.items():
                del replies[name]
                transcript.llm(name, call, reply_ns, position).attributes[v.CALL_COUNT] = 0
            call = _counted(model, [max(0, n) for n in added], f"total {model}")
            call.call_count = max(added[_REQUESTS], len(own), 1)
            last_ns = max(filter(None, (reply[1] for reply in own.values())), default=time_ns)
            transcript.llm(f"{key} {model}", call, last_ns)

    def _have_restarted(self, totals: dict[str, list[int]]) -> bool:
        """Early versions state one sitting's totals, and later ones the session's. The replies show which these are."""
        pairs = [(total, self._totals.get(model, _NONE)) for model, total in totals.items()]
        if not any(old[_INPUT] for _, old in pairs):
            return False
        if any(new[at] < old[at] for new, old in pairs for at in (_INPUT, _REQUESTS)):
            return True
        sitting = [reply[0] for name, reply in self._uncovered.items() if name not in self._before_resume]
        output, falls_short = sum(call.output_tokens or 0 for call in sitting), True
        for at, seen in ((_OUTPUT, output), (_REQUESTS, len(sitting))):
            stated, added = sum(new[at] for new, _ in pairs), sum(new[at] - old[at] for new, old in pairs)
            if seen in (added, stated):
                return seen != added
            falls_short = falls_short and added < seen
        if not falls_short:
            self.transcript.lacks(_UNCLEAR_TOTAL)
        return falls_short


def _counted(model: str | None, counts: list[int], thread: str) -> LlmCall:
    return LlmCall(model, None, counts[0], counts[1], counts[2], counts[3], thread=thread)
