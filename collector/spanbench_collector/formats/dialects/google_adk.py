"""Google's Agent Development Kit, which wraps each result in an object, and may wrap a model call twice."""

from spanbench_collector.formats.loose import parsed
from spanbench_collector.log.spans import Span
from spanbench_core import vocabulary as v
from . import genai
from .contract import CUT, REDACTED, Sighting, first, is_cut_json, take_result

PREFIXES: tuple[str, ...] = ("gcp.vertex.agent",)

_OWN = "gcp.vertex.agent."
_NO_CONTENT = (
    "Google ADK's spans hold tool results only with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"
)


def claims(span: Span) -> bool:
    given = span.attributes
    return span.scope == "gcp.vertex.agent" or _OWN + "event_id" in given or _OWN + "llm_request" in given


def read(span: Span) -> Sighting | None:
    if genai.is_tool(span):
        return _tool(span)
    if span.name == "call_llm" or genai.is_reply(span):
        # Gemini leaves out a zero. Versions that name no provider leave out the cache altogether.
        is_gemini = str(span.attributes.get("gen_ai.provider.name")).startswith("gcp.")
        return genai.reply(span, omits_zero_cache=is_gemini)
    return None


def _tool(span: Span) -> Sighting | None:
    given = span.attributes
    call = genai.named_call(span, first(given, v.ARGUMENTS, _OWN + "tool_call_args"))
    if call.name.startswith("(merged"):
        return None  # Repeats the results of parallel calls, which have spans of their own.
    written = first(given, v.RESULT, _OWN + "tool_response")
    if written == "{}" == call.arguments:  # What it writes with content capture off.
        call.arguments = None
        return Sighting(call, caveat=REDACTED)
    if written is None and call.arguments is None:
        return Sighting(call, caveat=_NO_CONTENT)
    if is_cut_json(written):
        return Sighting(call, caveat=CUT)
    match parsed(written):
        case {"result": "<not specified>"} | None:
            pass
        case {"result": value, **others} | {"error": value, **others} if not others:
            take_result(call, value)
        case _:
            take_result(call, written)
    return Sighting(call)
