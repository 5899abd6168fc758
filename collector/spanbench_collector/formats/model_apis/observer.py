"""Turns the HTTP exchanges that the hook or the gateway saw into a run's HTTP, model and tool spans."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct

from spanbench_collector.formats.loose import mapping, mappings, parsed
from spanbench_collector.log.spans import Attributes, Span, as_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.privacy.masking import mask
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from .contract import Format, Reply
from .formats import format_of, model_in, read_reply
from .pairing import Origin, Pair, Pairing, conversation_of

_ROUTE = {v.ROUTE: "wire"}
_TOOL: Attributes = {**_ROUTE, v.TIMING: "start"}
# How smolagents and pydantic-ai have the model hand in its answer. It is no work.
_ANSWER_TOOL = re.compile(r"final_answer$|final_result(?:_|$)")
# How agents and frameworks word a failure, where the request has no flag for one.
_FAILURE = re.compile(
    r"(?:[Ee]rror|[A-Z]\w*(?:Error|Exception))[:(]|Error (?:executing|invoking|calling) tool"
    r"|An error occurred while |Traceback \(most recent call last\)|\{\s*\"error\":\s*[\"{]"
    r"|.*Fix the errors and try again\.$",
    re.S,
)
_USAGE = re.compile(rb'"(?:total_(?:input_)?tokens|output_tokens|totalTokenCount)"')
_USAGE_WITHIN = 2**16
_FREE = re.compile(r"(?i)(?:count_?tokens|input_tokens|cancel)$")
_MAX_FAILURE_CHARS = 2000  # Anything longer is more likely a log file that begins with an error.


class Exchange(Struct):
    """One HTTP request and as much of its response as the agent read."""

    id: str
    process: int
    method: str
    url: str
    start_ns: int
    end_ns: int
    size_bytes: int | None = 0
    status: int | None = None
    error: str | None = None  # The type of the exception that ended it.
    session: str | None = None  # An MCP session's id.


class _Request(NamedTuple):
    api: Format
    conversation: int
    fingerprint: int
    prompt_chars: int


class WireObserver:
    """Follows all of a run's conversations. Calls to it must not overlap."""

    def __init__(self, run: Run) -> None:
        self.model_calls = self._unreadable = 0
        self.failures: Counter[str] = Counter()
        self._run = run
        self._pairing = Pairing()
        self._in_flight: dict[str, _Request] = {}
        self._failed_requests: Counter[int] = Counter()
        self._unflagged: dict[str, bool] = {}  # By tool: whether a result was worded as a failure.
        self._agent_flags_errors = False
        self._offers: set[int] = set()
        self._threads: dict[int, str | None] = {}  # By conversation. The first is the main one.
        self._caveats: dict[str, None] = {}

    def request(self, exchange: Exchange, body: bytes) -> list[Span]:
        """The tool calls whose results this request is the first to carry, and any new offer of tools."""
        api = format_of(exchange.url)
        if api and not body:
            self._caveats["a request that may have gone to a model was streamed, and was not read"] = None
        history = api and api.read_request(given := mapping(parsed(body)))
        if not api or not history or exchange.id in self._in_flight:
            return []
        request = _Request(
            api, conversation_of(history), hash((exchange.process, body)), history.prompt_chars
        )
        self._threads.setdefault(request.conversation, str(len(self._threads) + 1) if self._threads else None)
        self._in_flight[exchange.id] = request
        if self._failed_requests[request.fingerprint]:  # A retry.
            self._failed_requests[request.fingerprint] -= 1
            return []
        origin = Origin(exchange.process, request.conversation, exchange.start_ns)
        spans = [self._tool_span(pair) for pair in self._pairing.answered(history, origin)]
        tools = (
            mappings(given.get("tools") or given.get("functions")) if history.tools is None else history.tools
        )
        if tools and (offer := hash(str(tools))) not in self._offers:
            self._offers.add(offer)
            spans.append(self._run.schemas_span("wire", tools, exchange.start_ns, _ROUTE))
        return spans

    def response(self, exchange: Exchange, body: bytes) -> list[Span]:
        """An HTTP span, and a model call if a model answered."""
        request = self._in_flight.pop(exchange.id, None)
        http = self._http_span(exchange)
        if request is None:
            if (
                _USAGE.search(body[-_USAGE_WITHIN:])
                and exchange.method == "POST"
                and not _FREE.search(exchange.url)
            ):
                # Embeddings cost little, and are no part of the conversation.
                http.attributes[v.UNREAD] = "embed" not in exchange.url.lower() or None
                self._caveats[f"the tokens of {mask(urlsplit(exchange.url).path)[-80:]} are not read"] = None
            return [http]
        reply = self._reply(request.api, exchange, body)
        if reply is None:
            self._failed_requests[request.fingerprint] += 1
            http.is_error = http.is_error or (exchange.status or 0) < 300
            return [http]
        self.model_calls += 1
        reply.call.model = reply.call.model or model_in(exchange.url)
        times = exchange.start_ns, exchange.end_ns
        if reply.caveat:
            self._caveats[reply.caveat] = None
        reply.call.thread, reply.call.prompt_chars = self._threads[request.conversation], request.prompt_chars
        reply.call.reply_chars = reply.text_chars + sum(
            len(as_text(ask.arguments or "")) for ask in reply.asks
        )
        beside = [self._run.llm_span(other, *times, _ROUTE) for other in reply.beside]
        call = self._run.llm_span(reply.call, *times, _ROUTE, key=("llm", exchange.id))
        http.parent_id = call.span_id
        asks = [ask for ask in reply.asks if ask.name and not _ANSWER_TOOL.match(ask.name)]
        late = self._pairing.asked(asks, Origin(exchange.process, request.conversation, exchange.end_ns))
        hosted = [
            self._run.tool_span(tool, *times, _TOOL | {v.THREAD: reply.call.thread}) for tool in reply.hosted
        ]
        return [http, call, *beside, *hosted, *map(self._tool_span, late)]

    @property
    def uncounted(self) -> int:
        """Requests that a model answered, or may have, and whose reply we lack."""
        return len(self._in_flight) + self._unreadable

    def caveats(self, seen_elsewhere: Collection[str]) -> list[str]:
        """What the wire left in doubt, apart from tools of the names that another route reported."""
        caveats = list(self._caveats)
        if self._in_flight:
            caveats.append(f"{len(self._in_flight)} model request(s) had not ended, and are not counted")
        if lost := [ask.name for ask in self._pairing.unanswered() if ask.name not in seen_elsewhere]:
            caveats.append(
                f"the model asked for {len(lost)} tool call(s) whose results it was never sent, so the "
                f"wire does not count them: {', '.join(sorted(set(lost)))[:200]}"
            )
        names = [result.ask.name if result.ask else "" for result in self._pairing.unasked()]
        if strays := [name for name in names if name not in seen_elsewhere and not _ANSWER_TOOL.match(name)]:
            caveats.append(
                f"{len(strays)} tool result(s) answer no call seen in this run, and are not counted"
            )
        worded = [failed for name, failed in self._unflagged.items() if name not in seen_elsewhere]
        if worded and (any(worded) or not self._agent_flags_errors):
            caveats.append(
                "tool results on the wire had no error flag, so failures were told by their wording"
            )
        return caveats

    def _reply(self, api: Format, exchange: Exchange, body: bytes) -> Reply | None:
        if exchange.status is None or exchange.status >= 300:
            self.failures[f"HTTP {exchange.status}" if exchange.status else exchange.error or "no reply"] += 1
            if exchange.status is None and not (exchange.error or "").startswith("Connect"):
                self._caveats["a model request got no reply; any tokens it used are not counted"] = None
            return None
        reply = read_reply(api, body)
        # The usage comes last, so a connection that breaks after it has lost nothing.
        broke_off = exchange.error and not (reply and reply.call.output_tokens is not None)
        if broke_off or (reply and reply.failed):
            self.failures[exchange.error or "an error in the reply"] += 1
            self._caveats["a model's reply ended in an error; any tokens it used are not counted"] = None
            return None
        if reply is None:
            self.failures["an unreadable reply"] += 1
            self._unreadable += 1
            self._caveats["a model's reply could not be read, so it and its tool calls are not counted"] = (
                None
            )
        return reply

    def _tool_span(self, pair: Pair) -> Span:
        ask, result, is_error = pair.ask, pair.result.text, pair.result.is_error
        if is_error is None:
            is_error = bool(result and len(result) <= _MAX_FAILURE_CHARS and _FAILURE.match(result))
            self._unflagged[ask.name] = is_error or self._unflagged.get(ask.name, False)
        else:
            self._agent_flags_errors = True
        call = ToolCall(ask.name, ask.arguments, result, is_error, pair.result.call_id or None)
        attributes = _TOOL | {v.THREAD: self._threads[pair.conversation]}
        return self._run.tool_span(call, pair.asked_ns, pair.answered_ns, attributes)

    def _http_span(self, exchange: Exchange) -> Span:
        refused = (exchange.status or 0) >= 400
        error = exchange.error or (str(exchange.status) if refused else None)
        attributes = {
            **_ROUTE,
            "http.request.method": exchange.method,
            "url.full": mask(exchange.url),
            "server.address": urlsplit(exchange.url).hostname,
            "http.response.status_code": exchange.status,
            "http.response.body.size": exchange.size_bytes if exchange.status else None,
            "error.type": error,
        }
        times = exchange.start_ns, exchange.end_ns
        span = self._run.span(exchange.method, *times, attributes, ("http", exchange.id), error is not None)
        span.otlp_kind = 3
        return span
