"""Vercel's AI SDK: attributes of its own up to version 6, the GenAI ones from 7. Results are JSON."""

from spanbench_collector.formats.loose import parsed
from spanbench_collector.log.spans import Span
from spanbench_collector.runs.identity import LlmCall
from spanbench_core import vocabulary as v
from . import genai
from .contract import (
    CUT,
    REWORDED,
    Sighting,
    count,
    error_text,
    first,
    is_cut_json,
    take_result,
    text,
    tool_call,
)

PREFIXES: tuple[str, ...] = ("ai.",)

_OPERATION = "ai.operationId"


def claims(span: Span) -> bool:
    return _OPERATION in span.attributes or span.scope in ("ai", "gen_ai")


def read(span: Span) -> Sighting | None:
    given = span.attributes
    operation = text(given, _OPERATION) or ""
    if operation == "ai.toolCall" or genai.is_tool(span):
        return _tool(span)
    if not (operation.endswith((".doGenerate", ".doStream")) or genai.is_reply(span)):
        return None
    call = (seen := genai.reply(span)).call
    if isinstance(call, LlmCall) and call.input_tokens is not None and call.cached_tokens is None:
        names = ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens")
        call.cached_tokens = count(given, *names)
    seen.layer = "own" if operation else "chat"
    return seen


def _tool(span: Span) -> Sighting:
    given = span.attributes
    arguments = first(given, "ai.toolCall.args", "ai.toolCall.input", v.ARGUMENTS)
    call = tool_call(span, text(given, "ai.toolCall.name", v.TOOL_NAME), arguments)
    call.call_id = call.call_id or text(given, "ai.toolCall.id")
    layer = "own" if _OPERATION in given else ""
    written = first(given, "ai.toolCall.result", "ai.toolCall.output", v.RESULT)
    if is_cut_json(written):
        return Sighting(call, layer, caveat=CUT)
    if written is None and call.is_error:
        # Version 6 hands the model the error's message; version 7 puts the error's class before it.
        call.result = error_text(span)
        return Sighting(call, layer, caveat=None if span.scope == "ai" else REWORDED)
    if isinstance(unquoted := parsed(written), str):
        call.result = unquoted
    else:
        take_result(call, written)
    return Sighting(call, layer)
