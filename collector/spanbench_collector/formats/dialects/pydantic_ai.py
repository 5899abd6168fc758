"""pydantic-ai: the GenAI conventions with plain results, under other names before its format 3."""

from spanbench_collector.log.spans import Span
from spanbench_collector.measure.results import result_text
from spanbench_core import vocabulary as v
from . import genai
from .contract import REWORDED, Sighting, first

PREFIXES: tuple[str, ...] = ("pydantic_ai.", "pydantic-ai")


def claims(span: Span) -> bool:
    return span.scope == "pydantic-ai" or "tool_response" in span.attributes


def read(span: Span) -> Sighting | None:
    given = span.attributes
    if genai.is_tool(span) or span.name == "running tool":
        call = genai.named_call(span, first(given, v.ARGUMENTS, "tool_arguments"))
        call.result = result_text(first(given, v.RESULT, "tool_response"))
        return Sighting(call, caveat=REWORDED if call.is_error and call.result else None)
    if genai.is_reply(span):
        return genai.reply(span, omits_zero_cache=True)
    return None
