"""All the tools that one run is offered, and the spans of its calls to them."""

import time
from collections.abc import Sequence
from typing import Any

from spanbench_collector.log.spans import Span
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
        self._served = {tool["name"]: tool for tool in (server.tools if server else ())}
        self._builtin = {tool["name"]: tool for tool in files.schemas()}
        self._made: list[tuple[str, Any, Answer, Sequence[str]]] = []
        if unknown := [name for name in mode.tools or () if name not in self._served]:
            raise RunFailed(f"`tools` names {self.no_such_tool(unknown[0])}")
        if mode.tools is not None:
            self._served = {name: self._served[name] for name in mode.tools}
        self._builtin = {name: tool for name, tool in self._builtin.items() if name not in self._served}

    @property
    def offered(self) -> dict[str, dict[str, Any]]:
        return self._builtin | self._served

    def no_such_tool(self, name: str) -> str:
        likely = closest(name, self.offered)
        remedy = f'Did you mean "{likely}"?' if likely else f"There are: {', '.join(self.offered)[:500]}"
        return f'an unknown tool, "{name}". {remedy}'

    def schema_spans(self) -> list[Span]:
        run, now_ns, route = self.recording.run, time.time_ns(), {v.ROUTE: self._route}
        spans = (
            [run.schemas_span(v.BUILTIN, list(self._builtin.values()), now_ns, route)]
            if self._builtin
            else []
        )
        if self._server:
            about = server_attributes(self._server.about, self.instructions)
            spans.append(run.schemas_span("server", list(self._served.values()), now_ns, route | about))
        return spans

    def call(self, name: str, arguments: Any, expect: Sequence[str] = ()) -> Answer:
        start_ns, answer = time.time_ns(), None
        if (left_s := self.deadline - time.monotonic()) <= 0:
            raise RunFailed("the run took longer than --timeout")
        try:
            if name not in self.offered:
                text, is_error = f"Error: {self.no_such_tool(name)}", True
            elif not isinstance(arguments, dict):
                text, is_error = "Error: the arguments are not a JSON object.", True
            elif self._server and name in self._served:
                answer = self._server.call(
                    name, arguments, min(self._mode.call_timeout_s or _CALL_SECONDS, left_s)
                )
                return answer
            else:
                text, is_error = self._own.call(name, arguments)
            answer = Answer(text, is_error, start_ns, time.time_ns())
            return answer
        finally:
            self._made.append(
                (name, arguments, answer or Answer(None, True, start_ns, time.time_ns()), expect)
            )

    def flush(self) -> None:
        """Calls are measured and logged apart from making them, as that would be our time in the run's."""
        made, self._made = self._made, []
        self.recording.add(self._span(*call) for call in made)

    @property
    def _route(self) -> str:
        return "agent" if self._mode.model else "plan"

    def _span(self, name: str, arguments: Any, answer: Answer, expect: Sequence[str]) -> Span:
        attributes = {
            v.ROUTE: self._route,
            v.CAVEATS: answer.caveat and [answer.caveat],
            v.EXPECTED: len(expect) or None,
            v.MISSED: missed(answer, expect) or None,
        }
        attributes |= {v.FACTS_FOUND: None} if answer.is_error else {}  # An error may only echo the query.
        call = ToolCall(name, arguments, answer.text, answer.is_error)
        return self.recording.run.tool_span(call, answer.start_ns, answer.end_ns, attributes)


def missed(answer: Answer, expect: Sequence[str]) -> list[str]:
    return [text for text in expect if answer.is_error or text not in (answer.text or "")]
