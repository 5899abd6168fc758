"""Gemini's generateContent, also as Vertex AI serves it. Requests may spell their keys in either case."""

import re
from collections import defaultdict, deque
from typing import Any

from spanbench_collector.formats.loose import Json, count, dig, mapping, mappings, text, text_at
from spanbench_collector.formats.usage import settle, take_modalities, tier_of
from spanbench_collector.log.spans import compact
from spanbench_collector.runs.identity import LlmCall
from .contract import Ask, History, ModelApi, ModelReply, ToolResult, handed

# A result must be an object, so clients put text in one.
_WRAPPERS = {"result", "output", "content", "error"}
_DETAILS = (("input", "prompt"), ("input", "toolUsePrompt"), ("cached", "cache"), ("output", "candidates"))
_UNFINISHED = "spanbench.unfinished"


def _get(owner: Json, key: str) -> Any:
    return owner.get(key) or owner.get(re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), key))


def _listed(value: object) -> list[Json]:
    return mappings([value] if isinstance(value, dict) else value)


def _read_request(body: Json) -> History | None:
    if "contents" not in body:
        return None
    declared = (mappings(_get(tool, "functionDeclarations")) or [tool] for tool in _listed(body.get("tools")))
    history = History(tools=[one for tools in declared for one in tools])
    # Calls seldom have ids, and are answered in order.
    waiting: dict[tuple[str, str], deque[Ask]] = defaultdict(deque)
    for content in _listed(body["contents"]):
        parts = _listed(content.get("parts"))
        if content.get("role") == "model":
            history.model_spoke(asks := _asks(parts))
            for ask in asks:
                waiting[ask.name, ask.call_id].append(ask)
            continue
        history.user_spoke("".join(text(part.get("text")) for part in parts))
        for answer in mappings([_get(part, "functionResponse") for part in parts]):
            name, call_id = text(answer.get("name")), text(answer.get("id"))
            response = mapping(answer.get("response"))
            asked = waiting[name, call_id] or waiting[name, ""]
            flag = True if response.get("error") else False if "output" in response else None
            answered = asked.popleft() if asked else None
            history.results.append(ToolResult(call_id, response_text(response), flag, answered))
    return history


def response_text(response: Json) -> str | None:
    keys = response.keys() - {"name"}
    inner = response[next(iter(keys))] if len(keys) == 1 and keys <= _WRAPPERS else None
    return handed(inner) if isinstance(inner, str) else compact(response)


def _asks(parts: list[Json]) -> list[Ask]:
    calls = mappings([_get(part, "functionCall") for part in parts])
    return [Ask(text(call.get("id")), text(call.get("name")), call.get("args") or {}) for call in calls]


def _read_reply(body: Json) -> ModelReply:
    usage = mapping(body.get("usageMetadata"))
    call = LlmCall(text_at(body, "modelVersion"), text_at(body, "responseId"))
    if (prompt := count(usage.get("promptTokenCount"))) is not None:  # It leaves out a count of 0.
        tools, cached, said, thought = (
            count(usage.get(f"{name}TokenCount")) or 0
            for name in ("toolUsePrompt", "cachedContent", "candidates", "thoughts")
        )
        call.input_tokens, call.cached_tokens, call.output_tokens = prompt + tools, cached, said + thought
    for side, name in _DETAILS:
        take_modalities(call, side, usage.get(f"{name}TokensDetails"))
    call.tier, call.is_cut = tier_of(usage.get("serviceTier"), usage.get("trafficType")), _UNFINISHED in body
    candidates = mappings(body.get("candidates"))
    parts = [part for one in candidates for part in mappings(dig(one, "content", "parts"))]
    reply = ModelReply(call, _asks(parts), failed=bool(body.get("error")))
    reply.caveat = settle(call, count(usage.get("totalTokenCount")))
    reply.text_chars = sum(len(text(part.get("text"))) for part in parts if not part.get("thought"))
    return reply


def _assemble(events: list[Json]) -> Json:
    body = {key: value for event in events for key, value in event.items()}
    body["candidates"] = [one for event in events for one in mappings(event.get("candidates"))]
    # Each event has the usage so far, which is the whole only once the reply has ended.
    is_blocked = dig(body, "promptFeedback", "blockReason")
    if not is_blocked and not any(one.get("finishReason") for one in body["candidates"]):
        body[_UNFINISHED] = True
    return body


FORMAT = ModelApi((":generateContent", ":streamGenerateContent"), _read_request, _read_reply, _assemble)
