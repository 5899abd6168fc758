"""What every API format is read into. Readers take any JSON: what is missing or misshapen is unknown."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct, field

from spanbench_collector.formats.loose import Json, mapping, parsed
from spanbench_collector.measure.results import result_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall

_BLOCK_KEYS = {"type", "text", "annotations", "meta", "_meta"}


class Ask(Struct):
    """A tool call as the model asked for it."""

    call_id: str
    name: str
    arguments: Any


class Result(Struct):
    """A tool's result in a request."""

    call_id: str
    text: str | None
    is_error: bool | None  # None where the format has no way to say.
    ask: Ask | None  # As the request's history repeats it.
    is_latest: bool = True  # The model has not spoken since.


class History(Struct):
    """The tool traffic in one request, oldest first."""

    opening: Any = None  # The first thing the user said, which tells conversations apart.
    results: list[Result] = []
    _asks: dict[str, Ask] = {}

    def user_spoke(self, content: object) -> None:
        self.opening = self.opening or content

    def model_spoke(self, asks: list[Ask]) -> None:
        for result in reversed(self.results):
            if not result.is_latest:
                break
            result.is_latest = False
        self._asks.update((ask.call_id, ask) for ask in asks)

    def tool_answered(self, call_id: object, content: object, is_error: bool | None = None) -> None:
        self.results.append(Result(text(call_id), handed(content), is_error, self._asks.get(text(call_id))))


class Reply(Struct):
    call: LlmCall = field(default_factory=LlmCall)
    asks: list[Ask] = []
    hosted: list[ToolCall] = []  # Tools that the provider ran itself.
    failed: bool = False


class Format(NamedTuple):
    paths: tuple[str, ...]  # How its URLs end.
    read_request: Callable[[Json], History | None]  # None when it is some other API with such a URL.
    read_reply: Callable[[Json], Reply]
    assemble: Callable[[list[Json]], Json]  # From a stream's events to the reply that they spell out.


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def count(value: object) -> int | None:
    return value if type(value) is int and value >= 0 else None


def handed(content: object) -> str | None:
    """The text of a result. Some frameworks pass on an MCP server's text blocks as a JSON string."""
    if isinstance(content, str) and content[:1] in ("{", "[") and '"text"' in content:
        inner = parsed(content)
        blocks = inner if isinstance(inner, list) else [inner]
        if all(mapping(block).get("type") == "text" and block.keys() <= _BLOCK_KEYS for block in blocks):
            content = inner
    return "" if content == [] else result_text(content)


def llm_call(reply: Json, input_tokens: object, cached_tokens: object, output_tokens: object) -> LlmCall:
    model, response_id = text(reply.get("model")) or None, text(reply.get("id")) or None
    return LlmCall(model, response_id, count(input_tokens), count(cached_tokens), count(output_tokens))
