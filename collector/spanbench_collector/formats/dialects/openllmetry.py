"""OpenLLMetry, which instruments LangChain, LangGraph and model SDKs."""

from typing import Any

from spanbench_collector.formats.loose import dig, parsed, text_at
from spanbench_collector.log.spans import Span
from spanbench_collector.measure.results import result_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_core import vocabulary as v
from . import genai
from .contract import CUT, Sighting, first, is_cut_json, take_result, text, tool_call

PREFIXES: tuple[str, ...] = ("traceloop.", "llm.")

_LAYER = "openllmetry"
_KIND = "traceloop.span.kind"
_REQUEST_TYPE = "llm.request.type"


def claims(span: Span) -> bool:
    return _KIND in span.attributes or _REQUEST_TYPE in span.attributes


def read(span: Span) -> Sighting | None:
    if span.attributes.get(_KIND) == "tool":
        return _tool(span)
    if span.attributes.get(_REQUEST_TYPE) in ("chat", "completion") or genai.is_reply(span):
        return genai.reply(span)
    return None


def _tool(span: Span) -> Sighting:
    given = span.attributes
    arguments = first(given, v.ARGUMENTS, "traceloop.entity.input")
    inputs = parsed(arguments)
    if isinstance(inputs, dict) and "input_str" in inputs:  # LangChain's callback.
        arguments = inputs.get("inputs") or inputs["input_str"]
    elif isinstance(inputs, dict) and inputs.keys() == {"args", "kwargs"}:  # The @tool decorator.
        arguments = inputs["kwargs"] or inputs["args"]
    call = tool_call(span, text(given, v.TOOL_NAME, "traceloop.entity.name"), arguments)
    call.call_id = call.call_id or text_at(inputs, "kwargs", "tool_call_id")
    written = first(given, v.RESULT, "traceloop.entity.output")
    if is_cut_json(written):
        return Sighting(call, _LAYER, caveat=CUT)
    output = parsed(written)
    if isinstance(output, dict) and output.keys() == {"output", "kwargs"}:
        output = output["output"]
        if dig(output, "lc"):
            # Any other LangChain object, such as a Command, does not show what the model was handed.
            take_tool_message(call, output.get("kwargs"))
            return Sighting(call, _LAYER)
    take_result(call, written if output is None else output)
    return Sighting(call, _LAYER)


def take_tool_message(call: ToolCall, message: Any) -> bool:
    """Take the result from LangChain's ToolMessage, if this is one. A handled error shows only there."""
    if not isinstance(message, dict) or not message.keys() >= {"content", "tool_call_id"}:
        return False
    call.result = result_text(message["content"])
    call.is_error = call.is_error or message.get("status") == "error"
    call.call_id = call.call_id or text_at(message, "tool_call_id")
    return True
