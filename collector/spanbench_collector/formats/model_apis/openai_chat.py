"""OpenAI's chat and plain completions, which most other providers and local servers also speak."""

from spanbench_collector.formats.loose import Json, mapping, mappings, text
from .contract import Ask, History, ModelApi, ModelReply, openai_reply


def _read_request(body: Json) -> History | None:
    history = History()
    if "prompt" in body:
        history.user_spoke(body["prompt"])
    elif not isinstance(body.get("messages"), list):
        return None
    for message in mappings(body.get("messages")):
        role = message.get("role")
        if role == "assistant":
            history.model_spoke(_asks(message))
        elif role in ("tool", "function"):
            history.tool_answered(message.get("tool_call_id"), message.get("content") or "")
        elif role == "user":
            history.user_spoke(message.get("content"))
    return history


def _asks(message: Json) -> list[Ask]:
    asks = []
    for call in _calls(message):
        tool = mapping(call.get("function") or call.get("custom"))
        arguments = tool.get("arguments", tool.get("input"))
        asks.append(Ask(text(call.get("id")), text(tool.get("name")), arguments))
    return asks


def _calls(message: Json) -> list[Json]:
    # Before tools there were functions: one call a turn, with no id.
    legacy = [{"function": message["function_call"]}] if message.get("function_call") else []
    return mappings(message.get("tool_calls")) or legacy


def _read_reply(body: Json) -> ModelReply:
    reply = openai_reply(body, "prompt_tokens", "completion_tokens")
    choices = mappings(body.get("choices"))
    messages = [mapping(one.get("message")) or {"content": one.get("text")} for one in choices]
    reply.asks = [ask for message in messages for ask in _asks(message)]
    reply.text_chars = sum(len(text(message.get("content"))) for message in messages)
    reply.failed = bool(body.get("error"))
    reply.call.provider = "ollama" if body.get("system_fingerprint") == "fp_ollama" else None
    return reply


def _assemble(events: list[Json]) -> Json:
    body: Json = {}
    calls: list[Json] = []
    latest: dict[str, Json] = {}
    said = []
    for event in events:
        # Azure opens with an empty id and model, and usage is null until the last chunk.
        body.update({key: value for key, value in event.items() if value})
        for choice in mappings(event.get("choices")):
            said.append(text(mapping(choice.get("delta")).get("content", choice.get("text"))))
            for part in _calls(mapping(choice.get("delta"))):
                place, call_id = f"{choice.get('index')} {part.get('index')}", part.get("id")
                # Some servers give every call the same index, or none, so a new id starts a call too.
                if place not in latest or (call_id and latest[place]["id"] not in (None, call_id)):
                    latest[place] = {"id": None, "function": {"name": "", "arguments": ""}}
                    calls.append(latest[place])
                call, piece = latest[place], mapping(part.get("function") or part.get("custom"))
                call["id"] = call_id or call["id"]
                if piece.get("name") != call["function"]["name"]:  # Some repeat it in every chunk.
                    call["function"]["name"] += text(piece.get("name"))
                call["function"]["arguments"] += text(piece.get("arguments", piece.get("input")))
    return {**body, "choices": [{"message": {"content": "".join(said), "tool_calls": calls}}]}


FORMAT = ModelApi(("/completions",), _read_request, _read_reply, _assemble)
