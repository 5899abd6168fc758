"""Strands Agents, which puts a tool's arguments and result in span events."""

from typing import Any

from spanbench_collector import vocabulary as v
from spanbench_collector.dialects import genai
from spanbench_collector.dialects.contract import CUT, Sighting, is_cut_json, model_layer, parsed
from spanbench_collector.spans import Span, as_text

PREFIXES: tuple[str, ...] = ("strands.",)


def claims(span: Span) -> bool:
    given = span.attributes
    names = (given.get("gen_ai.system"), given.get("gen_ai.provider.name"))
    return span.scope.startswith("strands.") or "strands-agents" in names


def read(span: Span) -> Sighting | None:
    if genai.is_reply(span):
        return Sighting(genai.model_call(span, omits_zero_cache=True), model_layer(span))
    if not genai.is_tool(span):
        return None
    call = genai.named_call(span, _from_event(span, "gen_ai.tool.message", "content"))
    call.is_error = call.is_error or span.attributes.get("gen_ai.tool.status") == "error"
    written = _from_event(span, "gen_ai.choice", "message") or span.attributes.get(v.RESULT)
    if is_cut_json(written):
        return Sighting(call, caveat=CUT)
    if isinstance(blocks := parsed(written), list):
        call.result = "".join(map(_block_text, blocks))
    return Sighting(call)


def _from_event(span: Span, name: str, key: str) -> Any:
    return next((event.attributes.get(key) for event in span.events if event.name == name), None)


def _block_text(block: Any) -> str:
    value = block.get("text", block.get("json", "")) if isinstance(block, dict) else block
    return as_text(value)
