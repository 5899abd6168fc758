"""What every API format is read into. Readers take any JSON: what is missing or misshapen is unknown."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct, field

from spanbench_collector.formats.loose import Json, count, mapping, parsed, text, text_at
from spanbench_collector.formats.usage import settle, take_units, tier_of
from spanbench_collector.measure.results import result_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core.vocabulary import MEDIA

_BLOCK_KEYS = {"type", "text", "annotations", "meta", "_meta"}


class Ask(Struct):
    """A tool call as the model asked for it."""

    call_id: str
    name: str
    arguments: Any


class ToolResult(Struct):
    """A tool's result in a request."""

    call_id: str
    text: str | None
    is_error: bool | None  # None where the format has no way to say.
    ask: Ask | None  # As the request's history repeats it.
    is_latest: bool = True  # The model has not spoken since.


class History(Struct):
    """The tool traffic in one request, oldest first."""

    opening: Any = None  # The first thing the user said, which tells conversations apart.
    results: list[ToolResult] = []
    prompt_chars: int = 0  # What the user has said since the model last spoke.
    tools: list[Json] | None = None  # What is offered, where the request does not list it under "tools".
    _asks: dict[str, Ask] = {}

    def user_spoke(self, content: object) -> None:
        self.opening = self.opening or content
        self.prompt_chars += len(handed(content) or "")

    def model_spoke(self, asks: list[Ask]) -> None:
        self.prompt_chars = 0
        for result in reversed(self.results):
            if not result.is_latest:
                break
            result.is_latest = False
        self._asks.update((ask.call_id, ask) for ask in asks)

    def tool_answered(self, call_id: object, content: object, is_error: object = None) -> None:
        flag, ask = is_error if isinstance(is_error, bool) else None, self._asks.get(text(call_id))
        self.results.append(ToolResult(text(call_id), handed(content), flag, ask))


class ModelReply(Struct):
    call: LlmCall = field(default_factory=LlmCall)
    asks: list[Ask] = []
    hosted: list[ToolCall] = []  # Tools that the provider ran itself.
    failed: bool = False
    beside: list[LlmCall] = []  # Other models' work on it, which is billed apart.
    caveat: str | None = None
    text_chars: int = 0


class ModelApi(NamedTuple):
    paths: tuple[str, ...]  # How its URLs end.
    read_request: Callable[[Json], History | None]  # None when it is some other API with such a URL.
    read_reply: Callable[[Json], ModelReply]
    assemble: Callable[[list[Json]], Json]  # From a stream's events to the reply that they spell out.


def handed(content: object) -> str | None:
    """The text of a result. Some frameworks pass on an MCP server's text blocks as a JSON string."""
    if isinstance(content, str) and content[:1] in ("{", "[") and '"text"' in content:
        inner = parsed(content)
        blocks = inner if isinstance(inner, list) else [inner]
        if all(mapping(block).get("type") == "text" and block.keys() <= _BLOCK_KEYS for block in blocks):
            content = inner
    return "" if content == [] else result_text(content)


def named_call(reply: Json) -> LlmCall:
    return LlmCall(text_at(reply, "model"), text_at(reply, "id"))


def openai_reply(body: Json, given: str, made: str) -> ModelReply:
    """A reply with its usage. OpenAI's two APIs differ only in what they call the input and the output."""
    call, usage = named_call(body), mapping(body.get("usage"))
    call.input_tokens, call.output_tokens = count(usage.get(given)), count(usage.get(made))
    read, written = (mapping(usage.get(f"{name}_details")) for name in (given, made))
    # DeepSeek has its own name for it.
    call.cached_tokens = count(read.get("cached_tokens", usage.get("prompt_cache_hit_tokens")))
    call.cache_write_tokens = count(read.get("cache_write_tokens"))
    call.tier = tier_of(body.get("service_tier"))
    for side, details in (("input", read), ("output", written)):
        take_units(call, ((f"{side}_{kind}", details.get(f"{kind}_tokens")) for kind in MEDIA))
    reasoning = count(written.get("reasoning_tokens"))
    return ModelReply(call, caveat=settle(call, count(usage.get("total_tokens")), reasoning))
