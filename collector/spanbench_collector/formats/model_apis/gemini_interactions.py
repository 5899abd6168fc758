"""Gemini's Interactions API. With `previous_interaction_id` a request holds results but not their calls."""

from spanbench_collector.formats.loose import Json, count, dig, mapping, mappings, parsed, text
from spanbench_collector.formats.usage import settle, take_modalities, tier_of
from spanbench_collector.measure.tools import ToolCall
from .contract import Ask, History, ModelApi, ModelReply, handed, named_call
from .gemini import response_text

_UNDER_WAY = ("in_progress", "queued")  # As a stream begins, or as a request for the background is answered.
# The model reads more of any other hosted tool's result than the reply shows.
_SHOWN = ("code_execution_result", "mcp_server_tool_result")


def _read_request(body: Json) -> History | None:
    if not body.keys() & {"model", "agent"}:  # Chat services have an /interactions too.
        return None
    history, given = History(), body.get("input")
    if isinstance(given, str):
        history.user_spoke(given)
    for step in mappings([given] if isinstance(given, dict) else given):
        kind = step.get("type")
        if kind == "function_result":
            history.tool_answered(step.get("call_id"), _result(step), step.get("is_error"))
        elif kind in ("function_call", "model_output"):
            history.model_spoke([_ask(step)] if kind == "function_call" else [])
        elif kind in ("user_input", "text"):
            history.user_spoke(_said(step))
    return history


def _said(step: Json) -> str:
    return "".join(text(part.get("text")) for part in [step, *mappings(step.get("content"))])


def _result(step: Json) -> str | None:
    result = step.get("result")
    return response_text(result) if isinstance(result, dict) else handed(result or "")


def _ask(step: Json) -> Ask:
    name = text(step.get("name")) or text(step.get("type")).removesuffix("_call")
    return Ask(text(step.get("id")), name, step.get("arguments"))


def _read_reply(body: Json) -> ModelReply:
    usage, steps = mapping(body.get("usage")), mappings(body.get("steps"))
    call = named_call(body)
    reply = ModelReply(call, failed=body.get("status") == "failed" or bool(body.get("error")))
    if (prompt := count(usage.get("total_input_tokens"))) is not None:
        tools, cached, said, thought = (
            count(usage.get(f"total_{name}_tokens")) or 0
            for name in ("tool_use", "cached", "output", "thought")
        )
        total = count(usage.get("total_tokens"))
        call.input_tokens = prompt if total == prompt + said + thought else prompt + tools
        call.cached_tokens, call.output_tokens = cached, said + thought
        reply.caveat = settle(call, total)
    for side in ("input", "cached", "output"):
        take_modalities(call, side, usage.get(f"{side}_tokens_by_modality"))
    call.tier, call.is_cut = tier_of(body.get("service_tier")), body.get("status") in _UNDER_WAY
    reply.text_chars = sum(len(_said(step)) for step in steps if step.get("type") == "model_output")
    results = {text(step["call_id"]): step for step in steps if step.get("call_id")}
    for step in (step for step in steps if text(step.get("type")).endswith("_call")):
        ask = _ask(step)
        result = results.get(ask.call_id, {})
        if step["type"] == "function_call" and not result:
            reply.asks.append(ask)
        else:
            shown = _result(result) if result.get("type") in _SHOWN else None
            is_error = bool(result.get("is_error"))
            reply.hosted.append(ToolCall(ask.name, ask.arguments, shown, is_error, ask.call_id))
    return reply


def _assemble(events: list[Json]) -> Json:
    body: Json = {"status": _UNDER_WAY[0]}
    steps: dict[int | None, Json] = {}
    pieces: dict[int | None, list[str]] = {}
    for event in events:
        index, delta = count(event.get("index")), mapping(event.get("delta"))
        usage = event.get("usage") or dig(event, "metadata", "total_usage")
        so_far = {"usage": usage, "error": event.get("error")} | mapping(event.get("interaction"))
        body.update({key: value for key, value in so_far.items() if value})
        if "step" in event:
            steps[index] = mapping(event["step"])
        elif delta.get("type") in ("text", "arguments_delta"):
            pieces.setdefault(index, []).append(text(delta.get("text", delta.get("arguments"))))
        elif index in steps and delta.get("type") == steps[index].get("type"):
            steps[index].update(delta)
    for index, step in steps.items():
        if joined := "".join(pieces.get(index, ())):
            step |= {"text": joined} if step.get("type") == "model_output" else {"arguments": parsed(joined)}
    return {**body, "steps": body.get("steps") or list(steps.values())}


FORMAT = ModelApi(("/interactions",), _read_request, _read_reply, _assemble)
