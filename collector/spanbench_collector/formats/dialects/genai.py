"""OpenTelemetry's GenAI conventions, with the older spellings that instrumentations still write."""

from spanbench_collector.log.spans import Span
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core import vocabulary as v
from .contract import Sighting, count, model_layer, settle_usage, take_result, text, tool_call

PREFIXES: tuple[str, ...] = ("gen_ai.",)

# Not "invoke_agent", which repeats its children's usage, nor "embeddings", which is no reply.
_REPLIES = ("chat", "text_completion", "generate_content")
_CACHE_READS = (
    v.CACHED_TOKENS,
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.input_tokens.cached",
)
_CACHE_WRITES = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
)


def claims(span: Span) -> bool:
    return v.OPERATION in span.attributes


def read(span: Span) -> Sighting | None:
    if is_tool(span):
        call = named_call(span, span.attributes.get(v.ARGUMENTS))
        take_result(call, span.attributes.get(v.RESULT))
        return Sighting(call)
    return Sighting(model_call(span), model_layer(span)) if is_reply(span) else None


def is_tool(span: Span) -> bool:
    return span.attributes.get(v.OPERATION) == "execute_tool"


def is_reply(span: Span) -> bool:
    return span.attributes.get(v.OPERATION) in _REPLIES


def named_call(span: Span, arguments: object) -> ToolCall:
    return tool_call(span, text(span.attributes, v.TOOL_NAME), arguments)


def model_call(span: Span, omits_zero_cache: bool = False) -> LlmCall:
    """`omits_zero_cache` is for instrumentations that write cache reads only when there were some."""
    given = span.attributes
    call = LlmCall(
        text(given, v.MODEL, "gen_ai.response.model"),
        text(given, v.RESPONSE_ID),
        count(given, v.INPUT_TOKENS, "gen_ai.usage.prompt_tokens"),
        count(given, *_CACHE_READS),
        count(given, v.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens"),
    )
    if omits_zero_cache and call.input_tokens is not None:
        call.cached_tokens = call.cached_tokens or 0
    total = count(given, "gen_ai.usage.total_tokens", "llm.usage.total_tokens")
    return settle_usage(call, count(given, *_CACHE_WRITES), total)
