"""Anthropic's Messages API, also as Vertex AI serves it."""

from spanbench_collector.formats.loose import Json, count, dig, mapping, mappings, parsed, text
from spanbench_collector.formats.usage import calls_beside, is_refusal_billed, take_anthropic
from spanbench_collector.log.spans import compact
from spanbench_collector.measure.tools import ToolCall
from spanbench_core.vocabulary import UNBILLED
from .contract import Ask, History, ModelApi, ModelReply, handed, named_call


def _read_request(body: Json) -> History | None:
    # Chat services have a /messages too, and counting tokens takes no max_tokens.
    if not isinstance(body.get("messages"), list) or "max_tokens" not in body:
        return None
    history = History()
    for message in mappings(body["messages"]):
        content = message.get("content")
        blocks = mappings(content)
        if message.get("role") == "assistant":
            history.model_spoke(_asks(blocks, "tool_use"))
            continue
        # Without the blocks around it, as their cache markers move from one request to the next.
        history.user_spoke(text(content) or "".join(text(block.get("text")) for block in blocks))
        for block in blocks:
            if block.get("type") == "tool_result":
                history.tool_answered(
                    block.get("tool_use_id"), block.get("content") or "", block.get("is_error")
                )
    return history


def _asks(blocks: list[Json], *kinds: str) -> list[Ask]:
    uses = [block for block in blocks if block.get("type") in kinds]
    return [Ask(text(use.get("id")), text(use.get("name")), use.get("input")) for use in uses]


def _read_reply(body: Json) -> ModelReply:
    usage, blocks = mapping(body.get("usage")), mappings(body.get("content"))
    reply = ModelReply(take_anthropic(named_call(body), usage), _asks(blocks, "tool_use"))
    if reply.call.input_tokens is not None:
        reply.call.cached_tokens = reply.call.cached_tokens or 0
    reply.beside, reply.caveat = calls_beside(reply.call, usage.get("iterations"), blocks)
    category = dig(body, "stop_details", "category")
    if body.get("stop_reason") == "refusal" and not is_refusal_billed(reply.call, category):
        reply.call.tier = UNBILLED
    reply.text_chars = sum(len(text(block.get("text"))) for block in blocks)
    reply.failed = body.get("type") == "error"
    results = {text(block.get("tool_use_id")): block for block in blocks}
    for ask in _asks(blocks, "server_tool_use", "mcp_tool_use"):
        result = results.get(ask.call_id, {})
        content = mapping(result.get("content"))
        is_error = bool(result.get("is_error") or "error_code" in content or content.get("return_code"))
        reply.hosted.append(ToolCall(ask.name, ask.arguments, _hosted_text(result), is_error, ask.call_id))
    return reply


def _hosted_text(result: Json) -> str | None:
    """None where what the model reads is encrypted, as a web search's result is."""
    content = mapping(result.get("content"))
    if result.get("type") == "mcp_tool_result":
        return handed(result.get("content"))
    if "stdout" in content:
        return text(content["stdout"]) + text(content.get("stderr"))
    if "tool_references" in content:
        return compact(content["tool_references"])
    if dig(content, "content", "source", "type") == "text":  # A page that was fetched.
        return handed(content["content"])
    return text(content.get("text") or content.get("content")) or None


def _assemble(events: list[Json]) -> Json:
    message: Json = {}
    usage: Json = {}
    blocks: dict[int | None, Json] = {}
    inputs: dict[int | None, list[str]] = {}
    said, has_delta = [], False
    for event in events:
        kind, index = event.get("type"), count(event.get("index"))
        if kind == "error":
            message["type"] = kind
            break
        if kind == "message_start":
            message = mapping(event.get("message"))
            # The output count here is only that of the first tokens.
            usage = {**mapping(message.get("usage")), "output_tokens": None}
        elif kind == "message_delta":  # Its counts are totals so far, not increments.
            has_delta = True
            message.update(mapping(event.get("delta")))
            usage.update({key: n for key, n in mapping(event.get("usage")).items() if n is not None})
        elif kind == "message_stop" and not has_delta:  # The whole message came with its start.
            usage = mapping(message.get("usage"))
        elif kind == "content_block_start":
            blocks[index] = mapping(event.get("content_block"))
        elif kind == "content_block_delta":
            said.append(text(dig(event, "delta", "text")))
            inputs.setdefault(index, []).append(text(mapping(event.get("delta")).get("partial_json")))
    for index, block in blocks.items():
        if given := "".join(inputs.get(index, ())):
            block["input"] = parsed(given)
    content = [*mappings(message.get("content")), *blocks.values(), {"type": "text", "text": "".join(said)}]
    return {**message, "usage": usage, "content": content}


FORMAT = ModelApi(("/messages", ":rawPredict", ":streamRawPredict"), _read_request, _read_reply, _assemble)
