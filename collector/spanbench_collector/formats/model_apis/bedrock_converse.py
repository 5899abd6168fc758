"""Amazon Bedrock's Converse API, as boto3 takes its requests and gives its replies."""

from spanbench_collector.formats.loose import Json, count, dig, mapping, mappings, parsed, text
from spanbench_collector.formats.usage import tier_of
from spanbench_collector.log.spans import compact
from spanbench_collector.runs.identity import LlmCall
from .contract import Ask, History, ModelApi, ModelReply


def _read_request(body: Json) -> History | None:
    if "modelId" not in body:  # Only the hook's copy has it: on the wire, a stream's events are binary.
        return None
    history = History(tools=_members(dig(body, "toolConfig", "tools"), "toolSpec"))
    for message in mappings(body.get("messages")):
        blocks = mappings(message.get("content"))
        if message.get("role") == "assistant":
            history.model_spoke(_asks(blocks))
            continue
        history.user_spoke("".join(text(block.get("text")) for block in blocks))
        for result in _members(blocks, "toolResult"):
            flag = {"error": True, "success": False}.get(text(result.get("status")))
            content = [_as_block(part) for part in mappings(result.get("content"))]
            history.tool_answered(result.get("toolUseId"), content, flag)
    return history


def _members(items: object, key: str) -> list[Json]:
    """Bedrock's unions have one key, which names their kind."""
    return mappings([item.get(key) for item in mappings(items)])


def _as_block(part: Json) -> Json:
    if "text" in part or "json" in part:
        return {"type": "text", "text": text(part["text"]) if "text" in part else compact(part["json"])}
    return {"type": "image"}  # Or a document or a video, which have no characters either.


def _asks(blocks: list[Json]) -> list[Ask]:
    uses = _members(blocks, "toolUse")
    return [Ask(text(use.get("toolUseId")), text(use.get("name")), use.get("input")) for use in uses]


def _read_reply(body: Json) -> ModelReply:
    usage, blocks = mapping(body.get("usage")), mappings(dig(body, "output", "message", "content"))
    tier = tier_of(dig(body, "serviceTier", "type"))
    call = LlmCall(output_tokens=count(usage.get("outputTokens")), tier=tier)
    if (fresh := count(usage.get("inputTokens"))) is not None:  # The cache is counted beside it.
        call.cached_tokens = count(usage.get("cacheReadInputTokens")) or 0
        call.cache_write_tokens = count(usage.get("cacheWriteInputTokens")) or 0
        call.input_tokens = fresh + call.cached_tokens + call.cache_write_tokens
        lasting = [entry for entry in mappings(usage.get("cacheDetails")) if entry.get("ttl") == "1h"]
        call.hour_write_tokens = sum(count(entry.get("inputTokens")) or 0 for entry in lasting)
    return ModelReply(call, _asks(blocks), text_chars=sum(len(text(block.get("text"))) for block in blocks))


def _assemble(events: list[Json]) -> Json:
    body: Json = {}
    uses: dict[int | None, tuple[Json, list[str]]] = {}
    said = []
    for event in events:
        body.update(mapping(event.get("metadata")))
        start, change = mapping(event.get("contentBlockStart")), mapping(event.get("contentBlockDelta"))
        if use := mapping(dig(start, "start", "toolUse")):
            uses[count(start.get("contentBlockIndex"))] = use, []
        if change and (index := count(change.get("contentBlockIndex"))) in uses:
            uses[index][1].append(text(dig(change, "delta", "toolUse", "input")))
        said.append(text(dig(change, "delta", "text")))
    content = [
        {"toolUse": {**use, "input": parsed("".join(pieces) or "{}")}} for use, pieces in uses.values()
    ]
    return {**body, "output": {"message": {"content": [*content, {"text": "".join(said)}]}}}


FORMAT = ModelApi(("/converse", "/converse-stream"), _read_request, _read_reply, _assemble)
