"""OpenInference, which instruments openai-agents, smolagents, LangChain and model SDKs."""

from typing import Any

from spanbench_collector.formats.loose import dig, parsed
from spanbench_collector.log.spans import Span
from spanbench_collector.runs.identity import LlmCall
from .contract import (
    CUT,
    REDACTED,
    REWORDED,
    Sighting,
    count,
    error_text,
    is_cut_json,
    model_sighting,
    take_result,
    text,
    tool_call,
)
from .openllmetry import take_tool_message

PREFIXES: tuple[str, ...] = ("openinference.", "llm.", "input.value", "output.value")

_KIND = "openinference.span.kind"
_LAYER = "openinference"
_FROM_CODE = "tools were called from the model's code: sizes are of what they returned, not what it printed"
_HIDDEN = "__REDACTED__"


def claims(span: Span) -> bool:
    return _KIND in span.attributes


def read(span: Span) -> Sighting | None:
    kind = str(span.attributes[_KIND]).upper()
    if kind == "LLM":
        return _reply(span)
    return _tool(span) if kind == "TOOL" else None


def _tool(span: Span) -> Sighting | None:
    given = span.attributes
    call = tool_call(span, text(given, "tool.name"), _arguments(given.get("input.value")))
    call.call_id = call.call_id or text(given, "tool.id", "tool_call.id")
    sanitised = dig(parsed(given.get("input.value")), "sanitize_inputs_outputs")
    is_smolagents = sanitised is not None or span.scope.endswith("smolagents")
    if call.name == "final_answer" and (is_smolagents or span.name == "FinalAnswerTool"):
        return None  # How smolagents returns; the model is handed nothing.
    output = given.get("output.value")
    if output is None and call.is_error and is_smolagents:
        call.result = error_text(span)
        return Sighting(call, _LAYER, caveat=REWORDED)
    if output == _HIDDEN:
        return Sighting(call, _LAYER, caveat=REDACTED)
    if given.get("output.mime_type") == "application/json" and isinstance(output, str):
        # Text between braces gets this type too, so a value with its closing brace is whole.
        if not output.endswith(("}", "]")) and is_cut_json(output):
            return Sighting(call, _LAYER, caveat=CUT)
        message = parsed(output)
        if dig(message, "type") == "tool" and take_tool_message(call, message.get("data", message)):
            return Sighting(call, _LAYER)
    take_result(call, output)
    return Sighting(call, _LAYER, caveat=_FROM_CODE if sanitised is False else None)


def _arguments(value: Any) -> Any:
    if value == _HIDDEN:
        return None
    given = parsed(value)
    if not (isinstance(given, dict) and given.keys() >= {"args", "kwargs"}):
        return value
    # smolagents records the Python call: keywords, or one positional value that may be a mapping.
    positional = given["args"]
    return given["kwargs"] or (positional[0] if isinstance(positional, list) and positional else {})


def _reply(span: Span) -> Sighting:
    def tokens(name: str) -> int | None:
        return count(span.attributes, f"llm.token_count.{name}")

    read, written = tokens("prompt_details.cache_read"), tokens("prompt_details.cache_write")
    model = text(span.attributes, "llm.model_name")
    call = LlmCall(model, None, tokens("prompt"), read, tokens("completion"), written)
    return model_sighting(span, call, tokens("total"), tokens("completion_details.reasoning"))
