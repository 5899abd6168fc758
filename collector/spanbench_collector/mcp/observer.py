"""Pairs MCP requests with their replies, and makes a span of each tool call and tool list."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from spanbench_collector import vocabulary as v
from spanbench_collector.results import result_text
from spanbench_collector.runs import Run
from spanbench_collector.spans import Span
from spanbench_collector.tools import ToolCall
from spanbench_scenarios.errors import InputError
from spanbench_scenarios.reading import parse_json

_WATCHED = ("tools/call", "tools/list")
_TASK_POLLS = ("tasks/result", "tasks/get")


@dataclass(frozen=True)
class _Request:
    method: str
    params: dict[str, Any]
    start_ns: int


class Observer:
    """`from_client` and `from_server` each run on one thread. A request is noted before it is sent on."""

    def __init__(self, run: Run, server: str) -> None:
        self._run = run
        self._server = server
        self._waiting: dict[str, _Request] = {}  # By the id's repr: 1 and "1" are different ids.
        self._tasks: dict[str, _Request] = {}  # Calls that the server answers later, by task id.

    def from_client(self, data: bytes, now_ns: int) -> Iterator[Span]:
        for message in _messages(data):
            method, params = message.get("method"), _object(message.get("params"))
            if method in (*_WATCHED, *_TASK_POLLS) and "id" in message:
                self._waiting[repr(message["id"])] = _Request(method, params, now_ns)
            elif method == "notifications/cancelled":
                request = self._waiting.pop(repr(params.get("requestId")), None)
                if request and request.method == "tools/call":
                    yield self._call_span(request, now_ns, None, True, "an MCP call was cancelled")

    def from_server(self, data: bytes, now_ns: int) -> Iterator[Span]:
        for message in _messages(data):
            # The server's own requests have ids of their own, which may equal the client's.
            request = None if "method" in message else self._waiting.pop(repr(message.get("id")), None)
            if request is None:
                continue
            result, error = _object(message.get("result")), message.get("error")
            if request.method == "tools/list":
                yield from self._list_span(request, now_ns, result.get("tools"))
            elif request.method == "tools/call":
                yield from self._reply_span(request, now_ns, result, error)
            else:
                yield from self._task_span(request, now_ns, result, error)

    def unanswered(self, now_ns: int) -> Iterator[Span]:
        for request in [*self._waiting.values(), *self._tasks.values()]:
            if request.method == "tools/call":
                yield self._call_span(request, now_ns, None, True, "an MCP call's reply was not seen")

    def _reply_span(self, call: _Request, now_ns: int, result: dict[str, Any], error: Any) -> Iterator[Span]:
        task_id = _object(result.get("task")).get("taskId", result.get("taskId"))
        if error is not None:
            yield self._call_span(call, now_ns, str(_object(error).get("message", error)), True)
        elif task_id is not None and "content" not in result:
            self._tasks[repr(task_id)] = call
        elif result.get("resultType") != "input_required":  # The client will ask again, with that input.
            text = result_text({"content": [], **result} if "structuredContent" in result else result)
            yield self._call_span(call, now_ns, text, result.get("isError") is True)

    def _task_span(self, poll: _Request, now_ns: int, result: dict[str, Any], error: Any) -> Iterator[Span]:
        if poll.method == "tasks/get":  # Its reply describes the task, and may hold the call's own.
            result, error = _object(result.get("result")), result.get("error")
        if (result or error is not None) and (call := self._tasks.pop(repr(poll.params.get("taskId")), None)):
            yield from self._reply_span(call, now_ns, result, error)

    def _call_span(
        self, request: _Request, end_ns: int, text: str | None, is_error: bool, caveat: str | None = None
    ) -> Span:
        name = str(request.params.get("name") or "unnamed")
        call = ToolCall(name, request.params.get("arguments") or {}, text, is_error)
        attributes = {v.ROUTE: "proxy", "mcp.method.name": "tools/call", v.CAVEATS: caveat and [caveat]}
        return self._run.tool_span(call, request.start_ns, end_ns, attributes)

    def _list_span(self, request: _Request, end_ns: int, tools: object) -> Iterator[Span]:
        if isinstance(tools, list):
            attributes = {
                v.KIND: "tool_schemas",
                v.SCHEMA_CHARS: len(json.dumps(tools, ensure_ascii=False, separators=(",", ":"))),
                # By its first tool, since a page's cursor may differ each time it is listed.
                v.SCHEMA_SOURCE: f"{self._server} {_object(tools[0]).get('name') if tools else ''}",
                "mcp.method.name": "tools/list",
            }
            yield self._run.span("tools/list", request.start_ns, end_ns, attributes)


def _messages(data: bytes) -> list[dict[str, Any]]:
    try:
        value = parse_json(data.decode(errors="replace"), "an MCP message")
    except InputError:
        return []  # Not ours to judge: it is passed on all the same.
    return [
        message for message in (value if isinstance(value, list) else [value]) if isinstance(message, dict)
    ]


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
