"""OpenTelemetry's GenAI conventions, with the older spellings that instrumentations still write."""

from spanbench_collector.log.spans import Span
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core import vocabulary as v
from .contract import Sighting, count, model_sighting, take_result, text, tool_call, unread

PREFIXES: tuple[str, ...] = ("gen_ai.",)

# The last of each is Gemini CLI's.
_REPLIES = ("chat", "text_completion", "generate_content", "llm_call")
_TOOLS = ("execute_tool", "tool_call")
# These repeat their children's usage.
_WRAPPERS = ("invoke_agent", "invoke_workflow", "agent_step", "agent_call", "execute_event_loop_cycle")
_STEPS = ("execute_task", "plan", "schedule_tool_calls")
_NO_REPLIES = ("create_agent", "retrieval", "rerank", "user_prompt", "system_prompt")
_IGNORED = {*_WRAPPERS, *_STEPS, *_NO_REPLIES}
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "gen_ai.usage.experimental.reasoning_tokens",
)
_CACHE_READS = (
    v.CACHED_TOKENS,
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.input_tokens.cached",
)
_CACHE_WRITES = (
    v.CACHE_WRITE_TOKENS,
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
)


def claims(span: Span) -> bool:
    return v.OPERATION in span.attributes


def read(span: Span) -> Sighting | None:
    if is_tool(span):
        call = named_call(span, span.attributes.get(v.ARGUMENTS))
        take_result(call, span.attributes.get(v.RESULT))
        return Sighting(call)
    if is_reply(span):
        return reply(span)
    kind = str(span.attributes[v.OPERATION])
    holds_work = v.TOOL_NAME in span.attributes or count(span.attributes, v.INPUT_TOKENS)
    return unread(kind) if holds_work and kind not in _IGNORED else None


def is_tool(span: Span) -> bool:
    return span.attributes.get(v.OPERATION) in _TOOLS


def is_reply(span: Span) -> bool:
    return span.attributes.get(v.OPERATION) in _REPLIES


def named_call(span: Span, arguments: object) -> ToolCall:
    return tool_call(span, text(span.attributes, v.TOOL_NAME), arguments)


def reply(span: Span, omits_zero_cache: bool = False) -> Sighting:
    """`omits_zero_cache` is for instrumentations that write cache reads only when there were some."""
    given = span.attributes
    call = LlmCall(
        text(given, v.MODEL, "gen_ai.response.model"),
        text(given, v.RESPONSE_ID),
        count(given, v.INPUT_TOKENS, "gen_ai.usage.prompt_tokens"),
        count(given, *_CACHE_READS),
        count(given, v.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens"),
        count(given, *_CACHE_WRITES),
    )
    if omits_zero_cache and call.input_tokens is not None:
        call.cached_tokens = call.cached_tokens or 0
    total = count(given, "gen_ai.usage.total_tokens", "llm.usage.total_tokens")
    return model_sighting(span, call, total, count(given, *_REASONING))
