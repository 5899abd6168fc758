"""All the tools that one run is offered, and the spans of its calls to them."""

import time
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

from spanbench_collector.log.spans import Attributes, Span
from spanbench_collector.measure.evidence import echoes, text_only
from spanbench_collector.measure.schemas import as_sent
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import server_attributes
from spanbench_collector.runs.recording import Recording
from spanbench_core import vocabulary as v
from spanbench_core.fields import closest
from spanbench_core.settings.modes import Mode
from . import files
from .server import Answer, RunFailed, Server

_CALL_SECONDS = 60


class Toolbox:
    def __init__(self, recording: Recording, mode: Mode, own: files.FileTools, server: Server | None) -> None:
        self.recording, self._mode, self._own, self._server = recording, mode, own, server
        self.deadline = float("inf")
        self.instructions = server.instructions if server else None
        self.answers: list[tuple[str, Answer]] = []  # The server's, each with its tool.
        self._made: list[tuple[str, Any, Answer, Sequence[str], Any]] = []
        self._lists: list[tuple[int, list[Any]]] = []  # The server's, each with its time, until logged.
        self._seen_by: Attributes = {v.RECORDER: "agent" if mode.model else "plan"}
        if server and server.has_new_tools:
            server.list_again(self._seconds_left())
        self._take_tools()
        if unknown := [name for name in mode.tools or () if not (server and name in server.tools)]:
            known = [*(server.tools if server else ()), *self._builtin]
            raise RunFailed(f"`tools` names {no_such_tool(unknown[0], known)}")

    def _take_tools(self) -> None:
        listed, wanted = self._server.tools if self._server else {}, self._mode.tools
        self._served = listed if wanted is None else {name: listed[name] for name in wanted if name in listed}
        self._builtin = {tool["name"]: tool for tool in files.schemas() if tool["name"] not in self._served}
        self.offered = self._builtin | self._served
        self._lists.append((time.time_ns(), list(self._served.values())))

    def refresh(self, wanted: str | None = None) -> None:
        """List the server's tools again if it said that they changed, or may yet say so of one that is wanted."""
        if self._server and (self._server.has_new_tools or (wanted and wanted not in self.offered)):
            self._server.list_again(self._seconds_left())
            self._take_tools()

    def schema_spans(self) -> list[Span]:
        run, (sent, unsent) = self.recording.run, as_sent(list(self._builtin.values()))
        own = [run.schemas_span(v.BUILTIN, sent, time.time_ns(), self._seen_by | unsent)] if sent else []
        return own + list(self._list_spans())

    def _list_spans(self) -> Iterator[Span]:
        lists, self._lists = self._lists, []
        if self._server:
            about = server_attributes(self._server.about, self.instructions) | self._seen_by
            for time_ns, tools in lists:
                sent, unsent = as_sent(tools)
                yield self.recording.run.schemas_span("server", sent, time_ns, about | unsent)

    def _seconds_left(self) -> float:
        if (left_s := self.deadline - time.monotonic()) <= 0:
            raise RunFailed("the run took longer than --timeout")
        return min(self._mode.call_timeout_s or _CALL_SECONDS, left_s)

    def call(self, name: str, arguments: Any, expect: Sequence[str] = (), shown: Any = None) -> Answer:
        """The log has `shown` in the place of arguments that hold captured values."""
        self.refresh(name)
        start_ns, answer, left_s = time.time_ns(), None, self._seconds_left()
        try:
            if name not in self.offered:
                text, is_error = f"Error: {no_such_tool(name, self.offered)}", True
            elif not isinstance(arguments, dict):
                text, is_error = "Error: the arguments are not a JSON object.", True
            elif self._server and name in self._served:
                answer = self._server.call(name, arguments, left_s)
                self.answers.append((name, answer))
                return answer
            else:
                text, is_error = self._own.call(name, arguments)
            answer = Answer(text, is_error, start_ns, time.time_ns())
            return answer
        finally:
            answer = answer or Answer(None, True, start_ns, time.time_ns())
            self._made.append((name, arguments, answer, expect, shown or arguments))

    def flush(self) -> None:
        """Calls are measured and logged apart from making them, as that would be our time in the run's."""
        made, self._made = self._made, []
        self.recording.add(chain(self._list_spans(), (self._span(*call) for call in made)))

    def _span(self, name: str, arguments: Any, answer: Answer, expect: Sequence[str], shown: Any) -> Span:
        # An echo that is there checks nothing. One that is missing is still a fault.
        lacking, idle = missed(answer, expect), echoes(expect, arguments)
        checked = sum(text in lacking or text not in idle for text in expect)
        attributes = self._seen_by | {v.EXPECTED: checked or None, v.MISSED: lacking or None}
        attributes |= {v.FACTS_FOUND: None} if answer.is_error else {}  # An error may only echo the query.
        call = ToolCall(name, shown, answer.text, answer.is_error)
        return self.recording.run.tool_span(call, answer.start_ns, answer.end_ns, attributes)


def missed(answer: Answer, expect: Sequence[str]) -> list[str]:
    if answer.is_error or not answer.text:
        return list(expect)
    unstructured = text_only(expect, answer.text)
    return [text for text in expect if text not in answer.text or text in unstructured]


def no_such_tool(name: str, known: Collection[str]) -> str:
    likely = closest(name, known)
    remedy = f'Did you mean "{likely}"?' if likely else f"There are: {', '.join(known)[:500]}"
    return f'an unknown tool, "{name}". {remedy}'
