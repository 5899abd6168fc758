"""Turns the HTTP exchanges that the hook or the gateway saw into a run's HTTP, model and tool spans."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from spanbench_collector.formats.loose import Json, mapping, mappings, parsed, text
from spanbench_collector.formats.usage import tier_of
from spanbench_collector.log.spans import Attributes, Span, as_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.privacy.masking import mask
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_core import vocabulary as v
from .addresses import is_model_url, origin_of, shown_url
from .contract import ModelApi, ModelReply
from .formats import format_of, model_in, read_reply
from .hops import Hop, Hops
from .pairing import Origin, Pair, Pairing, conversation_of
from .prompts import Prefix

_WIRE = {v.RECORDER: "wire"}
_TOOL: Attributes = {**_WIRE, v.TIMING: "start"}
# How smolagents and pydantic-ai have the model hand in its answer. It is no work.
_ANSWER_TOOL = re.compile(r"final_answer$|final_result(?:_|$)")
# How agents and frameworks word a failure, where the request has no flag for one.
_FAILURE = re.compile(
    r"(?:[Ee]rror|[A-Z]\w*(?:Error|Exception))[:(]|Error (?:executing|invoking|calling) tool"
    r"|An error occurred while |Traceback \(most recent call last\)|\{\s*\"error\":\s*[\"{]"
    r"|.*Fix the errors and try again\.$",
    re.S,
)
_USAGE = re.compile(rb'"(?:total_(?:input_)?tokens|output_tokens|totalTokenCount|eval_count)"')
_USAGE_WITHIN = 2**16
_FREE = re.compile(r"(?i)(?:count_?tokens|input_tokens|tokenize|moderations|cancel)$")
_PROMPTS = {"messages", "message", "prompt", "input", "contents"}
_EMBEDDING = re.compile(r"(?i)(?:/embed(?:dings?)?|embed[^/]{0,80}(?::predict|contents?))$")
_WORK_PATH = re.compile(r"/model/.+/invoke[\w-]*$|/v1/(?:messages/)?batches$|/models/.+:\w+$")
_TIER = re.compile(rb'"(?:service_?[Tt]ier|trafficType)":\s*"')
# The errors of httpx, botocore and our relay that come before a request has left.
_UNSENT = re.compile(
    r"Connect(?:Error|Timeout)|PoolTimeout|Proxy|EndpointConnection|UnsupportedProtocol|LocalProtocol"
    r"|Credential|ParamValidation"
)
_GAVE_UP = (504, 524)  # A proxy stopped waiting, while the model worked on.
_MOST_PREFIXES = 64
_MAX_FAILURE_CHARS = 2000  # Anything longer is more likely a log file that begins with an error.
_BY_WORDING = "tool results on the wire had no error flag, so failures were told by their wording"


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

    @property
    def may_be_billed(self) -> bool:
        if self.status is None:
            return not _UNSENT.search(self.error or "")
        return self.status < 300 or self.status in _GAVE_UP


class _Request(NamedTuple):
    api: ModelApi
    conversation: int
    fingerprint: int
    prompt_chars: int
    model: str | None
    tier: str | None
    system_chars: int
    broken: tuple[str, int] | None  # Where it differs from its conversation's last.


class WireObserver:
    """Follows all of a run's conversations. Calls to it must not overlap."""

    def __init__(self, run: Run, bases: Collection[str] = ()) -> None:
        """`bases` are the models' base URLs, as far as they are known."""
        self.model_calls = self._unreadable = 0
        self.failures: Counter[str] = Counter()
        self._run = run
        self._pairing = Pairing()
        self._hops = Hops()
        self._bases = tuple(base.rstrip("/") for base in bases if urlsplit(base).path.strip("/"))
        self._in_flight: dict[str, _Request] = {}
        # Requests in flight that ask a model in a format that we do not read.
        self._other_work: set[str] = set()
        self._conversations: dict[str, int] = {}  # By the id of a reply, which a request may continue from.
        self._failed_requests: Counter[int] = Counter()
        self._unflagged: dict[str, bool] = {}  # By tool: whether a result was worded as a failure.
        self._agent_flags_errors = False
        self._offers: set[int] = set()
        self._threads: dict[int, str | None] = {}  # By conversation. The first is the main one.
        self._prefixes: dict[tuple[int, int], Prefix] = {}  # By process and conversation, the newest last.
        self._caveats: set[str] = set()

    def whole(self, exchange: Exchange, request: bytes, reply: bytes) -> list[Span]:
        """For an exchange that is seen only once it is over."""
        return [*self.request(exchange, request), *self.response(exchange, reply)]

    def request(self, exchange: Exchange, body: bytes) -> list[Span]:
        """The tool calls whose results this request is the first to carry, and any new offer of tools."""
        api = format_of(exchange.url)
        if is_unseen := api and not body and exchange.method == "POST":
            self._caveats.add("a request that may have gone to a model was streamed, and was not read")
        given = mapping(parsed(body))
        history, model = api and api.read_request(given), text(given.get("model")) or None
        is_work = is_unseen or (model and given.keys() & _PROMPTS) or _WORK_PATH.search(exchange.url[-2000:])
        if is_work and not history:
            self._other_work.add(exchange.id)
        if not api or not history or exchange.id in self._in_flight:
            return []
        earlier = text(given.get("previous_response_id") or given.get("previous_interaction_id"))
        conversation = self._conversations.get(earlier) or conversation_of(history)
        tier = tier_of(given.get("service_tier"), given.get("serviceTier"))
        fingerprint, prefix = (
            hash((exchange.process, body)),
            self._prefix_facts(exchange, conversation, given),
        )
        request = _Request(api, conversation, fingerprint, history.prompt_chars, model, tier, *prefix)
        self._threads.setdefault(request.conversation, str(len(self._threads) + 1) if self._threads else None)
        self._in_flight[exchange.id] = request
        if self._failed_requests[request.fingerprint]:  # A retry.
            self._failed_requests[request.fingerprint] -= 1
            return []
        origin = Origin(exchange.process, request.conversation, exchange.start_ns)
        spans = [self._tool_span(pair) for pair in self._pairing.answered(history, origin)]
        listed = mappings(given.get("tools") or given.get("functions"))
        tools = listed if history.tools is None else history.tools
        if tools and (offer := hash(str(tools))) not in self._offers:
            self._offers.add(offer)
            spans.append(self._run.schemas_span("wire", tools, exchange.start_ns, _WIRE))
        return spans

    def response(self, exchange: Exchange, body: bytes) -> list[Span]:
        """An HTTP span, and a model call if a model answered or may have."""
        request = self._in_flight.pop(exchange.id, None)
        if request is None:
            return [self._other_span(exchange, body)]
        http, reply = self._http_span(exchange, True), self._reply(request.api, exchange, body)
        is_broken = reply is None or reply.failed or bool(exchange.error and reply.call.is_cut)
        if is_broken:
            self._failed_requests[request.fingerprint] += 1
            http.is_error = http.is_error or (exchange.status or 0) < 300
        if reply is None:
            return [http]
        self.model_calls += not is_broken
        self._complete(reply, request, exchange, body)
        times = exchange.start_ns, exchange.end_ns
        hop = Hop(exchange.id, exchange.url, exchange.process, request.conversation, *times, reply.call)
        hops = self._hops.add(hop)
        call = self._call_span(hops)
        http.parent_id = call.span_id
        if len(hops) > 1:
            return [http, call]
        beside = [self._run.llm_span(other, *times, _WIRE) for other in reply.beside]
        if is_broken:
            return [http, call, *beside]
        asks = [ask for ask in reply.asks if ask.name and not _ANSWER_TOOL.match(ask.name)]
        late = self._pairing.asked(asks, Origin(exchange.process, request.conversation, exchange.end_ns))
        own = _TOOL | {v.THREAD: reply.call.thread}
        hosted = [self._run.tool_span(tool, *times, own) for tool in reply.hosted]
        return [http, call, *beside, *hosted, *map(self._tool_span, late)]

    @property
    def uncounted(self) -> int:
        """Requests that a model answered, or may have, and whose reply we lack."""
        return len(self._in_flight) + len(self._other_work) + self._unreadable

    def caveats(self, seen_elsewhere: Collection[str]) -> list[str]:
        """What the wire left in doubt, apart from tools of the names that another recorder reported."""
        caveats = sorted(self._caveats)
        if unended := len(self._in_flight) + len(self._other_work):
            caveats.append(f"{unended} model request(s) had not ended, and are not counted")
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
            caveats.append(_BY_WORDING)
        return caveats

    def _prefix_facts(
        self, exchange: Exchange, conversation: int, request: Json
    ) -> tuple[int, tuple[str, int] | None]:
        key = exchange.process, conversation
        last, self._prefixes[key] = self._prefixes.pop(key, None), (prefix := Prefix.of(request))
        if len(self._prefixes) > _MOST_PREFIXES:
            del self._prefixes[next(iter(self._prefixes))]
        return len(prefix.system), last.broken_by(prefix) if last else None

    def _reply(self, api: ModelApi, exchange: Exchange, body: bytes) -> ModelReply | None:
        """None if it was refused or never sent, or cannot be read."""
        if exchange.status is None or exchange.status >= 300:
            self.failures[f"HTTP {exchange.status}" if exchange.status else exchange.error or "no reply"] += 1
            if not exchange.may_be_billed:
                return None
            self._caveats.add("a model request got no reply, so its tokens are unknown")
            return ModelReply(LlmCall(is_cut=True), failed=True)
        reply = read_reply(api, body) or (ModelReply() if exchange.error else None)
        if reply is None:
            self.failures["an unreadable reply"] += 1
            self._unreadable += 1
            self._caveats.add("a model's reply could not be read, so it and its tool calls are not counted")
            return None
        call = reply.call
        # The usage comes last, so a connection that breaks after it has lost nothing.
        if call.output_tokens is None and (exchange.error or reply.failed or call.input_tokens is not None):
            call.is_cut = True
        if reply.failed or (exchange.error and call.is_cut):
            self.failures[exchange.error or "an error in the reply"] += 1
            self._caveats.add("a model's reply ended in an error")
        return reply

    def _complete(self, reply: ModelReply, request: _Request, exchange: Exchange, body: bytes) -> None:
        """Add what only the request or the connection says."""
        call = reply.call
        call.model = call.model or model_in(exchange.url) or request.model
        if request.tier and not call.tier and not _TIER.search(body):
            call.tier = request.tier
        for own in (call, *reply.beside):
            own.provider = own.provider or origin_of(exchange.url)
        call.thread, call.prompt_chars = self._threads[request.conversation], request.prompt_chars
        call.system_chars, call.broken_prefix = request.system_chars, request.broken
        call.asked_tools = sorted({own.name for own in reply.asks} | {own.name for own in reply.hosted})
        call.reply_chars = reply.text_chars + sum(len(as_text(ask.arguments or "")) for ask in reply.asks)
        if call.response_id:
            self._conversations[call.response_id] = request.conversation
        if reply.caveat:
            self._caveats.add(reply.caveat)

    def _call_span(self, hops: list[Hop]) -> Span:
        """The side nearest the provider knows the real model and its bill, and the agent's side the conversation."""
        outer, *_, inner = sorted([*hops, hops[0]], key=lambda hop: hop.start_ns)
        call = replace(inner.call, thread=outer.call.thread, prompt_chars=outer.call.prompt_chars)
        attributes: Attributes = _WIRE | {v.SEQUENCE: len(hops) - 1 or None}
        return self._run.llm_span(call, outer.start_ns, outer.end_ns, attributes, key=("llm", hops[0].key))

    def _other_span(self, exchange: Exchange, body: bytes) -> Span:
        """A request in none of our formats. If a model worked on it, the run's totals are lower bounds."""
        url, states_usage = exchange.url[-2000:], _USAGE.search(body[-_USAGE_WITHIN:])
        is_work = bool(exchange.id in self._other_work or states_usage or _EMBEDDING.search(url))
        self._other_work.discard(exchange.id)
        http = self._http_span(exchange, is_work)
        if is_work and exchange.method == "POST" and exchange.may_be_billed and not _FREE.search(url):
            http.attributes[v.UNREAD] = True
            self._caveats.add(f"the tokens of {shown_url(urlsplit(exchange.url).path)[-80:]} are not read")
        return http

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

    def _http_span(self, exchange: Exchange, is_to_a_model: bool) -> Span:
        url = exchange.url
        is_to_a_model = is_to_a_model or is_model_url(url) or url.startswith(self._bases)
        refused = (exchange.status or 0) >= 400
        error = exchange.error or (str(exchange.status) if refused else None)
        attributes = {
            **_WIRE,
            "http.request.method": exchange.method,
            "url.full": shown_url(url) if is_to_a_model else mask(url),
            "server.address": urlsplit(exchange.url).hostname,
            "http.response.status_code": exchange.status,
            "http.response.body.size": exchange.size_bytes if exchange.status else None,
            "error.type": error,
        }
        times = exchange.start_ns, exchange.end_ns
        span = self._run.span(exchange.method, *times, attributes, ("http", exchange.id), error is not None)
        span.otlp_kind = 3
        return span
