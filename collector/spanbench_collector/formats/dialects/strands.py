"""Strands Agents, which puts a tool's arguments and result in span events."""

from typing import Any

from spanbench_collector.formats.loose import parsed
from spanbench_collector.log.spans import Span, as_text
from spanbench_core import vocabulary as v
from . import genai
from .contract import CUT, REDACTED, Sighting, is_cut_json

PREFIXES: tuple[str, ...] = ("strands.",)

_HIDDEN = "[REDACTED]"
_DETAILS = "gen_ai.client.inference.operation.details"
_OUTPUT = "gen_ai.output.messages"


def claims(span: Span) -> bool:
    given = span.attributes
    names = (given.get("gen_ai.system"), given.get("gen_ai.provider.name"))
    return span.scope.startswith("strands.") or "strands-agents" in names


def read(span: Span) -> Sighting | None:
    if genai.is_reply(span):
        return genai.reply(span, omits_zero_cache=True)
    if not genai.is_tool(span):
        return None
    arguments = _recorded(span, "gen_ai.tool.message", "content") or span.attributes.get(v.ARGUMENTS)
    call = genai.named_call(span, None if arguments == _HIDDEN else arguments)
    call.is_error = call.is_error or span.attributes.get("gen_ai.tool.status") == "error"
    written = _recorded(span, "gen_ai.choice", "message") or span.attributes.get(v.RESULT)
    # Under the latest conventions, only these messages hold a failed call's result.
    messages = None if written else _recorded(span, _DETAILS, _OUTPUT) or span.attributes.get(_OUTPUT)
    if _HIDDEN in (written, messages):
        return Sighting(call, caveat=REDACTED)
    if is_cut_json(written or messages):
        return Sighting(call, caveat=CUT)
    match parsed(written or messages):
        case [{"parts": [{"response": [*blocks]}]}] | [*blocks]:
            call.result = "".join(map(_block_text, blocks))
    return Sighting(call)


def _recorded(span: Span, event_name: str, key: str) -> Any:
    values = (event.attributes.get(key) for event in span.events if event.name == event_name)
    return next(filter(None, values), None)


def _block_text(block: Any) -> str:
    value = block.get("text", block.get("json", "")) if isinstance(block, dict) else block
    return as_text(value)
