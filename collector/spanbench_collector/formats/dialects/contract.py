"""What a dialect's module provides, and the decoding that dialects share."""

import re
from typing import Any, Protocol

from msgspec import Struct

from spanbench_collector.formats import loose
from spanbench_collector.formats.loose import parsed
from spanbench_collector.formats.usage import settle, take_units, tier_of
from spanbench_collector.log.spans import Attributes, Span
from spanbench_collector.measure.results import enveloped_text, is_mcp_error, result_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core import vocabulary as v

REDACTED = "the instrumentation redacted tool results, so its spans cannot give their sizes"
CUT = "an attribute length limit cut tool results, so the spans cannot give their sizes"
REWORDED = "a failed call's size is that of its error; the framework may hand the model more words"

# As pydantic-ai and OpenInference name them.
_AUDIO = {
    "input_audio": ("gen_ai.usage.details.input_audio_tokens", "llm.token_count.prompt_details.audio"),
    "cached_audio": ("gen_ai.usage.details.cache_audio_read_tokens",),
    "output_audio": ("gen_ai.usage.details.output_audio_tokens", "llm.token_count.completion_details.audio"),
}
# Unlike a refusal, these leave the model at work.
_BROKE_OFF = re.compile(
    r"(?i)time(?:d )?out|cancel|abort|terminated|ReadError|RemoteProtocol|incomplete|reset"
)


class Sighting(Struct):
    """One layer's view of a real call."""

    call: ToolCall | LlmCall | None  # None where we cannot read what seems to be one.
    layer: str = ""  # Tells apart the layers of one instrumentation scope that see the same call.
    recorder: str = "framework"
    caveat: str | None = None


class Dialect(Protocol):
    # How the names of its attributes and scopes start. A span with any of them is a framework's,
    # and keeps only the text that is known to be harmless.
    PREFIXES: tuple[str, ...]

    def claims(self, span: Span) -> bool:
        """Whether a framework's span is written in this dialect."""

    def read(self, span: Span) -> Sighting | None:
        """The call that the span stands for; None for agents, steps and other wrappers."""


def first(attributes: Attributes, *names: str) -> Any:
    """The value of the first of these attributes that has one."""
    for name in names:
        if (value := attributes.get(name)) is not None:
            return value
    return None


def text(attributes: Attributes, *names: str) -> str | None:
    return loose.text_at(first(attributes, *names))


def count(attributes: Attributes, *names: str) -> int | None:
    return loose.count(first(attributes, *names))


def is_cut_json(value: Any) -> bool:
    """Whether text that was written as JSON has lost its end."""
    return isinstance(value, str) and value[:1] in ("{", "[", '"') and parsed(value) is None


def tool_call(span: Span, name: str | None, arguments: Any) -> ToolCall:
    """A call whose result is yet to be decoded."""
    given = span.attributes
    name = name or span.name.removeprefix("execute_tool ") or "unnamed"
    is_error = span.is_error or bool(given.get("error.type"))
    return ToolCall(name, arguments, None, is_error, text(given, v.CALL_ID, "gen_ai.tool.call_id"))


def take_result(call: ToolCall, value: Any) -> None:
    """Take a result out of its MCP envelope, if it has one. Any other text stays as it was written."""
    if isinstance(value, str) and value[:1] not in ("{", "["):
        call.result = value
        return
    inner = parsed(value)
    unwrapped = enveloped_text(inner)
    call.result = result_text(value) if unwrapped is None else unwrapped
    call.is_error = call.is_error or is_mcp_error(inner)


def error_text(span: Span) -> str | None:
    """The message of the exception that ended a span."""
    raised = (text(event.attributes, "exception.message") for event in span.events)
    return next(filter(None, raised), span.status_message)


def model_layer(span: Span) -> str:
    """Layers name their spans differently, which still shows where a backend has merged their scopes."""
    return span.name.partition(" ")[0][:80]


def model_sighting(span: Span, call: LlmCall, total: int | None, reasoning: int | None) -> Sighting:
    """Some instrumentations write zeros for "not reported"."""
    if call.input_tokens == 0 and not (call.output_tokens or call.cached_tokens or call.cache_write_tokens):
        call = LlmCall(call.model, call.response_id)
    given = span.attributes
    call.provider = text(given, "gen_ai.provider.name", "llm.provider", "ai.model.provider", "gen_ai.system")
    call.tier = tier_of(first(given, "openai.response.service_tier", "gen_ai.openai.response.service_tier"))
    take_units(call, ((unit, first(given, *names)) for unit, names in _AUDIO.items()))
    errors = [given.get("error.type"), *(event.attributes.get("exception.type") for event in span.events)]
    call.is_cut = span.is_error and bool(_BROKE_OFF.search(f"{errors} {(error_text(span) or '')[:200]}"))
    return Sighting(call, model_layer(span), caveat=settle(call, total, reasoning))


def unread(kind: str) -> Sighting:
    caveat = f'spans of the unknown kind "{kind[:60]}" hold usage or a tool call, and are not counted'
    return Sighting(None, caveat=caveat)
