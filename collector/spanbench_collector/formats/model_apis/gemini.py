"""Gemini's generateContent, also as Vertex AI serves it. Requests may spell their keys in either case."""

import re
from collections import defaultdict, deque
from typing import Any

from spanbench_collector.formats.loose import Json, count, dig, mapping, mappings, text
from spanbench_collector.formats.usage import settle, take_modalities, tier_of
from spanbench_collector.log.spans import compact
from spanbench_collector.runs.identity import LlmCall
from .contract import Ask, History, ModelApi, ModelReply, ToolResult, handed

_WRAPPERS = {
    "result",
    "output",
    "content",
    "error",
}  # A result must be an object, so clients put text in one.
_DETAILS = (("input", "prompt"), ("input", "toolUsePrompt"), ("cached", "cache"), ("output", "candidates"))
_UNFINISHED = "spanbench.unfinished"


def _get(owner: Json, key: str) -> Any:
    return owner.get(key) or owner.get(re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), key))


def _listed(value: object) -> list[Json]:
    return mappings([value] if isinstance(value, dict) else value)


def _read_request(body: Json) -> History | None:
    if "contents" not in body:
        return None
    history = History()
    history.tools = [
        one
        for tool in _listed(body.get("tools"))
        for one in mappings(_get(tool, "functionDeclarations")) or [tool]
    ]
    waiting: dict[tuple[str, str], deque[Ask]] = defaultdict(
        deque
    )  # Calls seldom have ids, and are answered in order.
    for content in _listed(body["contents"]):
        parts = _listed(content.get("parts"))
        if content.get("role") == "model":
            history.model_spoke(asks := _asks(parts))
            for ask in asks:
                waiting[ask.name, ask.call_id].append(ask)
            continue
        history.user_spoke("".join(text(part.get("text")) for part in parts))
        for answer in mappings([_get(part, "functionResponse") for part in parts]):
            name, call_id, response = (
                text(answer.get("name")),
                text(answer.get("id")),
                mapping(answer.get("response")),
            )
            asked = waiting[name, call_id] or waiting[name, ""]
            flag = True if response.get("error") else False if "output" in response else None
            history.results.append(
                ToolResult(call_id, response_text(response), flag, asked.popleft() if asked else None)
            )
    return history


def response_text(response: Json) -> str | None:
    keys = response.keys() - {"name"}
    inner = response[next(iter(keys))] if len(keys) == 1 and keys <= _WRAPPERS else None
    return handed(inner) if isinstance(inner, str) else compact(response)


def _asks(parts: list[Json]) -> list[Ask]:
    calls = mappings([_get(part, "functionCall") for part in parts])
    return [Ask(text(call.get("id")), text(call.get("name")), call.get("args") or {}) for call in calls]


def _read_reply(body: Json) -> ModelReply:
    usage, call = mapping(body.get("usageMetadata")), LlmCall()
    call.model, call.response_id = (
        text(body.get("modelVersion")) or None,
        text(body.get("responseId")) or None,
    )
    if (prompt := count(usage.get("promptTokenCount"))) is not None:  # It leaves out a count of 0.
        tools, cached, said, thought = (
            count(usage.get(f"{name}TokenCount")) or 0
            for name in ("toolUsePrompt", "cachedContent", "candidates", "thoughts")
        )
        call.input_tokens, call.cached_tokens, call.output_tokens = prompt + tools, cached, said + thought
    for side, name in _DETAILS:
        take_modalities(call, side, usage.get(f"{name}TokensDetails"))
    call.tier, call.is_cut = tier_of(usage.get("serviceTier"), usage.get("trafficType")), _UNFINISHED in body
    parts = [
        part for one in mappings(body.get("candidates")) for part in mappings(dig(one, "content", "parts"))
    ]
    reply = ModelReply(call, _asks(parts), failed=bool(body.get("error")))
    reply.caveat = settle(call, count(usage.get("totalTokenCount")))
    reply.text_chars = sum(len(text(part.get("text"))) for part in parts if not part.get("thought"))
    return reply


def _assemble(events: list[Json]) -> Json:
    body = {key: value for event in events for key, value in event.items()}
    body["candidates"] = [one for event in events for one in mappings(event.get("candidates"))]
    # Each event has the usage so far, which is the whole only once the reply has ended.
    if not any(one.get("finishReason") for one in body["candidates"]) and not dig(
        body, "promptFeedback", "blockReason"
    ):
        body[_UNFINISHED] = True
    return body


FORMAT = ModelApi((":generateContent", ":streamGenerateContent"), _read_request, _read_reply, _assemble)
