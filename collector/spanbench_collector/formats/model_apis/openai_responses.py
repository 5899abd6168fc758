"""OpenAI's Responses API. With `previous_response_id` a request holds results but not their calls."""

from spanbench_collector.formats.loose import Json, mapping, mappings, text
from spanbench_collector.formats.usage import take_units
from spanbench_collector.log.spans import compact
from spanbench_collector.measure.tools import ToolCall
from .contract import Ask, History, ModelApi, ModelReply, handed, openai_reply


def _read_request(body: Json) -> History | None:
    if not body.keys() & {"input", "model", "prompt"}:
        return None
    history = History()
    if isinstance(body.get("input"), str):
        history.user_spoke(body["input"])
    for item in mappings(body.get("input")):
        kind = text(item.get("type"))
        if kind.endswith("_output") and item.get("execution") != "server":
            history.tool_answered(item.get("call_id") or item.get("id"), *_outcome(item))
        elif kind.endswith("_call"):
            history.model_spoke([_ask(item)])
        elif item.get("role") == "assistant":
            history.model_spoke([])
        elif item.get("role") == "user":
            history.user_spoke(item.get("content"))
    return history


def _outcome(item: Json) -> tuple[object, bool | None]:
    output = item.get("output")
    if item["type"] == "shell_call_output":
        commands = mappings(output)
        printed = "".join(text(entry.get("stdout")) + text(entry.get("stderr")) for entry in commands)
        return printed, any(mapping(entry.get("outcome")).get("exit_code") != 0 for entry in commands)
    if item["type"] == "tool_search_output":  # The model is handed the tools that were found.
        return compact(item.get("tools") or []), None
    if item["type"] == "apply_patch_call_output":
        return output or "", item.get("status") == "failed"
    return "" if item["type"] == "computer_call_output" else output, None  # A screenshot has no text.


def _ask(item: Json) -> Ask:
    keys = ("arguments", "input", "action", "operation")
    arguments = next((item[key] for key in keys if key in item), None)
    if isinstance(commands := mapping(arguments).get("commands"), list):
        arguments = {"command": "; ".join(map(text, commands))}
    name = text(item.get("name")) or item["type"].removesuffix("_call")
    return Ask(text(item.get("call_id")), name, arguments)


def _read_reply(body: Json) -> ModelReply:
    reply = openai_reply(body, "input_tokens", "output_tokens")
    reply.failed = bool(body.get("error")) or body.get("status") == "failed"
    items = [item for item in mappings(body.get("output")) if isinstance(item.get("type"), str)]
    if body.get("object") == "response.compaction":  # Its output repeats the history that was kept.
        return reply
    outputs: dict[str, list[Json]] = {}
    for item in items:
        if item["type"].endswith("_output"):
            outputs.setdefault(text(item.get("call_id")) or item["type"], []).append(item)
        elif item["type"] == "message":
            reply.text_chars += len(handed(item.get("content")) or "")
    for item in items:
        if not item["type"].endswith("_call"):
            continue
        ask = _ask(item)
        # The provider's own tools have no call id for the agent to answer, or come with their output.
        own = outputs.get(ask.call_id or item["type"].removesuffix("_call") + "_output")
        if not own and (ask.call_id or item["type"] == "function_call"):
            reply.asks.append(ask)
            continue
        # Opening a page, or looking in one, has no fee.
        is_search = mapping(ask.arguments).get("type", "search") == "search"
        if is_search and ask.name in ("web_search", "file_search"):
            take_units(reply.call, [(f"{ask.name}es", 1)])
        output, failed = _outcome(own.pop(0) if own else item)
        is_error = bool(failed or item.get("error")) or item.get("status") == "failed"
        result = handed(item.get("error") or output)
        reply.hosted.append(ToolCall(ask.name, ask.arguments, result, is_error, text(item.get("id"))))
    return reply


def _assemble(events: list[Json]) -> Json:
    body: Json = {}
    finished = []
    for event in events:
        if event.get("type") == "error" or event.get("error"):
            body["error"] = True
        body = mapping(event.get("response")) or body
        if event.get("type") == "response.output_item.done":
            finished.append(event.get("item"))
    # A stream that was closed early has no final response, and some servers leave its output empty.
    return {**body, "output": body.get("output") or finished}


FORMAT = ModelApi(("/responses", "/responses/compact"), _read_request, _read_reply, _assemble)
