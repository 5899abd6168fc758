"""Anthropic's Messages API, also as Vertex AI serves it."""

from spanbench_collector.formats.loose import Json, mapping, mappings, parsed
from spanbench_collector.measure.tools import ToolCall
from .contract import Ask, Format, History, Reply, count, handed, llm_call, text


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
                is_error = block.get("is_error")
                flag = is_error if isinstance(is_error, bool) else None
                history.tool_answered(block.get("tool_use_id"), block.get("content") or "", flag)
    return history


def _asks(blocks: list[Json], *kinds: str) -> list[Ask]:
    uses = [block for block in blocks if block.get("type") in kinds]
    return [Ask(text(use.get("id")), text(use.get("name")), use.get("input")) for use in uses]


def _read_reply(body: Json) -> Reply:
    usage, blocks = mapping(body.get("usage")), mappings(body.get("content"))
    # The tokens spent on compacting the context are reported apart from the reply's.
    parts = [usage, *(step for step in mappings(usage.get("iterations")) if step.get("type") == "compaction")]

    def total(name: str, *also: str) -> int | None:
        known = count(usage.get(name)) is not None
        return sum(count(part.get(key)) or 0 for part in parts for key in (name, *also)) if known else None

    given = total("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    call = llm_call(body, given, total("cache_read_input_tokens"), total("output_tokens"))
    reply = Reply(call, _asks(blocks, "tool_use"))
    reply.failed = body.get("type") == "error"
    results = {text(block.get("tool_use_id")): block for block in blocks}
    for ask in _asks(blocks, "server_tool_use", "mcp_tool_use"):
        result = results.get(ask.call_id, {})
        is_error = bool(result.get("is_error")) or "error_code" in mapping(result.get("content"))
        # What the model reads of a search is encrypted, so only an MCP result has a size.
        content = handed(result.get("content")) if result.get("type") == "mcp_tool_result" else None
        reply.hosted.append(ToolCall(ask.name, ask.arguments, content, is_error, ask.call_id))
    return reply


def _assemble(events: list[Json]) -> Json:
    message: Json = {}
    usage: Json = {}
    blocks: dict[int | None, Json] = {}
    inputs: dict[int | None, list[str]] = {}
    for event in events:
        kind, index = event.get("type"), count(event.get("index"))
        if kind == "error":
            return event
        if kind == "message_start":
            message = mapping(event.get("message"))
            # The output count here is only that of the first tokens.
            usage = {**mapping(message.get("usage")), "output_tokens": None}
        elif kind == "message_delta":  # Its counts are totals so far, not increments.
            usage.update({key: n for key, n in mapping(event.get("usage")).items() if n is not None})
        elif kind == "content_block_start":
            blocks[index] = mapping(event.get("content_block"))
        elif kind == "content_block_delta":
            inputs.setdefault(index, []).append(text(mapping(event.get("delta")).get("partial_json")))
    for index, block in blocks.items():
        if given := "".join(inputs.get(index, ())):
            block["input"] = parsed(given)
    return {**message, "usage": usage, "content": list(blocks.values())}


FORMAT = Format(("/messages", ":rawPredict", ":streamRawPredict"), _read_request, _read_reply, _assemble)
