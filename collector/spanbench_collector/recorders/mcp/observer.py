"""Pairs MCP requests with their replies, and makes a span of each tool call and tool list."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spanbench_collector.formats.loose import Json, mapping, mappings
from spanbench_collector.log.spans import Attributes, Span
from spanbench_collector.measure.results import mcp_text
from spanbench_collector.measure.schemas import as_sent
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import Run, server_attributes
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError
from spanbench_core.reading import decode, parse_json

_GREETINGS = ("initialize", "server/discover")  # Before the revision of 2026-07-28, and since.
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
_WATCHED = (*_GREETINGS, "tools/call", "tools/list", "tasks/result", "tasks/get", "tasks/cancel")
_CANCELLED = "an MCP call was cancelled"
_UNANSWERED = "an MCP call's reply was not seen"


@dataclass
class _Request:
    method: str
    params: dict[str, Any]
    start_ns: int
    stopped: tuple[int, str] | None = None  # When and why it ended, unless a result still comes.


class Observer:
    """`from_client` and `from_server` each run on one thread. A request is noted before it is sent on."""

    def __init__(self, run: Run, server: str, source: Attributes | None = None) -> None:
        self._source = source or {v.RECORDER: "proxy"}
        self._run = run
        self._server = server
        self._waiting: dict[object, _Request] = {}  # By id.
        self._tasks: dict[object, _Request] = {}  # Calls that the server answers later, by task id.
        self._needing_input: list[_Request] = []  # Calls that the client is to send again.

    def from_client(self, data: bytes, now_ns: int) -> Iterator[Span]:
        for message in _messages(data):
            method, params = message.get("method"), mapping(message.get("params"))
            if method in _WATCHED and "id" in message:
                # Over HTTP, clients without a session share ids.
                if (displaced := self._waiting.get(_id(message["id"]))) and displaced.method == "tools/call":
                    yield self._given_up(displaced, now_ns)
                self._waiting[_id(message["id"])] = _Request(method, params, now_ns)
            elif method == "notifications/cancelled":
                request = self._take(params.get("requestId"))
                if request and request.method == "tools/call":
                    yield self._call_span(self._first_round(request), now_ns, None, True, _CANCELLED)

    def from_server(self, data: bytes, now_ns: int) -> Iterator[Span]:
        for message in _messages(data):
            if message.get("method") in ("notifications/tasks", "notifications/tasks/status"):
                state = mapping(message.get("params"))
                yield from self._task_state(state.get("taskId"), now_ns, state)
            # The server's own requests have ids of their own, which may equal the client's.
            request = None if "method" in message else self._take(message.get("id"))
            if request is None:
                continue
            result, error = mapping(message.get("result")), message.get("error")
            if request.method == "tools/list":
                if isinstance(result.get("tools"), list):
                    yield self._schemas_span(now_ns, *as_sent(mappings(result["tools"])))
            elif request.method in _GREETINGS:
                about = result.get("serverInfo") or mapping(result.get("_meta")).get(_SERVER_INFO)
                if result:
                    greeting = server_attributes(mapping(about), result.get("instructions"))
                    yield self._schemas_span(now_ns, None, greeting)
            elif request.method == "tools/call":
                yield from self._reply_span(self._first_round(request), now_ns, result, error)
            elif request.method == "tasks/result":
                yield from self._task_state(request.params.get("taskId"), now_ns, message)
            elif error is None:
                state = {"status": "cancelled"} if request.method == "tasks/cancel" else result
                yield from self._task_state(request.params.get("taskId"), now_ns, state)

    def unanswered(self, now_ns: int) -> Iterator[Span]:
        sent = [request for request in list(self._waiting.values()) if request.method == "tools/call"]
        for call in [*map(self._first_round, sent), *self._tasks.values(), *self._needing_input]:
            yield self._given_up(call, now_ns)

    def reply_ended(self, now_ns: int) -> None:
        """What an HTTP reply left unanswered ended with it, unless the client resumes the stream."""
        for request in self._waiting.values():
            request.stopped = request.stopped or (now_ns, _UNANSWERED)

    def _given_up(self, call: _Request, now_ns: int) -> Span:
        end_ns, caveat = call.stopped or (now_ns, _UNANSWERED)
        return self._call_span(call, end_ns, None, True, caveat)

    def _take(self, given: object) -> _Request | None:
        """1 and "1" are different ids, but the official clients take "1" as the reply to 1."""
        request = self._waiting.pop(_id(given), None)
        if request is None and isinstance(given, str) and given.isdecimal() and len(given) < 20:
            return self._waiting.pop(int(given), None)
        return request

    def _first_round(self, call: _Request) -> _Request:
        """A call that is sent again, with the input that the server asked for, is still the first one."""
        if call.params.keys() & {"inputResponses", "requestState"}:
            for index, first in enumerate(self._needing_input):
                if all(first.params.get(key) == call.params.get(key) for key in ("name", "arguments")):
                    call.start_ns = self._needing_input.pop(index).start_ns
                    break
        return call

    def _reply_span(self, call: _Request, now_ns: int, result: dict[str, Any], error: Any) -> Iterator[Span]:
        task_id = mapping(result.get("task")).get("taskId", result.get("taskId"))
        if error is not None:
            yield self._call_span(call, now_ns, str(mapping(error).get("message", error)), True)
        elif task_id is not None and "content" not in result:
            self._tasks[_id(task_id)] = call
        elif result.get("resultType") == "input_required":
            call.stopped = now_ns, "an MCP call asked for input that it was never sent"
            self._needing_input.append(call)
        else:
            yield self._call_span(call, now_ns, mcp_text(result), result.get("isError") is True)

    def _task_state(self, task_id: object, now_ns: int, state: dict[str, Any]) -> Iterator[Span]:
        """Since the revision of 2026-07-28 a task's state holds its result; before, that is asked for."""
        if (call := self._tasks.get(_id(task_id))) is None:
            return
        result, error = mapping(state.get("result")), state.get("error")
        if result or error is not None:
            del self._tasks[_id(task_id)]
            yield from self._reply_span(call, now_ns, result, error)
        elif state.get("status") == "cancelled":
            call.stopped = call.stopped or (now_ns, _CANCELLED)
        elif state.get("status") in ("completed", "failed"):
            call.stopped = call.stopped or (now_ns, "an MCP task ended, and its result was never asked for")

    def _call_span(
        self, request: _Request, end_ns: int, text: str | None, is_error: bool, caveat: str | None = None
    ) -> Span:
        name = str(request.params.get("name") or "unnamed")
        call = ToolCall(name, request.params.get("arguments") or {}, text, is_error)
        attributes = {**self._source, "mcp.method.name": "tools/call", v.CAVEATS: caveat and [caveat]}
        return self._run.tool_span(call, request.start_ns, end_ns, attributes)

    def _schemas_span(self, now_ns: int, tools: list[Json] | None, attributes: Attributes) -> Span:
        return self._run.schemas_span(self._server, tools, now_ns, {**self._source, **attributes})


def _messages(data: bytes) -> list[dict[str, Any]]:
    try:
        value = parse_json(decode(data), "an MCP message")
    except InputError:
        return []  # Not ours to judge: it is passed on all the same.
    return mappings(value if isinstance(value, list) else [value])


def _id(value: object) -> object:
    return value if isinstance(value, str | int | float) else None
