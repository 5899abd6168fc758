"""Google's Agent Development Kit, which wraps each model call twice and each result in an object."""

from spanbench_collector.dialects import genai
from spanbench_collector.dialects.contract import CUT, Sighting, is_cut_json, model_layer, parsed, take_result
from spanbench_collector.spans import Span

PREFIXES: tuple[str, ...] = ("gcp.vertex.agent",)

_OWN = "gcp.vertex.agent."


def claims(span: Span) -> bool:
    given = span.attributes
    return span.scope == "gcp.vertex.agent" or _OWN + "event_id" in given or _OWN + "llm_request" in given


def read(span: Span) -> Sighting | None:
    if genai.is_tool(span):
        return _tool(span)
    if span.name == "call_llm" or genai.is_reply(span):
        return Sighting(genai.model_call(span), model_layer(span))
    return None


def _tool(span: Span) -> Sighting | None:
    call = genai.named_call(span, span.attributes.get(_OWN + "tool_call_args"))
    if call.name.startswith("(merged"):
        return None  # Repeats the results of parallel calls, which have spans of their own.
    written = span.attributes.get(_OWN + "tool_response")
    if is_cut_json(written):
        return Sighting(call, caveat=CUT)
    response = parsed(written)
    if isinstance(response, dict) and response.keys() == {"result"}:
        take_result(call, response["result"])
    elif response:
        take_result(call, written)
    return Sighting(call)
