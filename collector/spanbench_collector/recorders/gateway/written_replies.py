"""A scripted reply in each API that the gateway can play: the whole body, and the events of its stream."""

import time
from collections.abc import Callable
from typing import NamedTuple

from spanbench_collector.formats.loose import Json, dig
from spanbench_collector.log.spans import compact
from spanbench_core.settings.modes import ScriptedReply
from .prefix_cache import InputTokens

Written = tuple[Json, list[Json]]


class PlayedTurn(NamedTuple):
    id: str
    request: Json
    reply: ScriptedReply
    input: InputTokens
    output_tokens: int

    @property
    def calls(self) -> list[tuple[str, str, Json]]:
        """Each with its id, its tool and its arguments."""
        return [
            (f"call_{self.id}_{n}", own.tool, own.arguments) for n, own in enumerate(self.reply.all_calls)
        ]

    def usage(self, given: str, made: str) -> Json:
        """OpenAI's two APIs differ only in what they call the input and the output."""
        return {
            given: self.input.total,
            f"{given}_details": {"cached_tokens": self.input.read, "cache_write_tokens": self.input.written},
            made: self.output_tokens,
            f"{made}_details": {"reasoning_tokens": 0},
            "total_tokens": self.input.total + self.output_tokens,
        }


def _chat(turn: PlayedTurn) -> Written:
    calls = [
        {"id": call_id, "type": "function", "function": {"name": tool, "arguments": compact(arguments)}}
        for call_id, tool, arguments in turn.calls
    ]
    said, usage = (
        {"role": "assistant", "content": turn.reply.text},
        turn.usage("prompt_tokens", "completion_tokens"),
    )
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    head = {"id": f"chatcmpl-{turn.id}", "model": turn.request.get("model"), "created": int(time.time())}
    deltas = [said, *({"tool_calls": [{"index": n, **call}]} for n, call in enumerate(calls))]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    chunks.append({"choices": [end | {"delta": {}}]})
    chunks += (
        [{"choices": [], "usage": usage}] if dig(turn.request, "stream_options", "include_usage") else []
    )
    choice = end | {"message": said | ({"tool_calls": calls} if calls else {})}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    return whole, [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]


def _responses(turn: PlayedTurn) -> Written:
    part: Json = {"type": "output_text", "text": turn.reply.text, "annotations": []}
    items: list[Json] = [{"type": "message", "role": "assistant", "content": [part]}] * bool(turn.reply.text)
    items += [
        {"type": "function_call", "call_id": call_id, "name": tool, "arguments": compact(arguments)}
        for call_id, tool, arguments in turn.calls
    ]
    items = [item | {"id": f"item_{turn.id}_{n}", "status": "completed"} for n, item in enumerate(items)]
    head: Json = {
        "id": f"resp_{turn.id}",
        "object": "response",
        "model": turn.request.get("model"),
        "error": None,
    }
    head |= {"created_at": int(time.time()), "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    whole = head | {
        "status": "completed",
        "output": items,
        "usage": turn.usage("input_tokens", "output_tokens"),
    }
    events: list[tuple[str, Json]] = [
        ("created", {"response": head | {"status": "in_progress", "output": []}})
    ]
    for n, item in enumerate(items):
        at, within = {"output_index": n, "item_id": item["id"]}, {"content_index": 0, "logprobs": []}
        steps: list[tuple[str, Json]]
        if arguments := item.get("arguments"):
            begun: Json = {"arguments": ""}
            steps = [("function_call_arguments.delta", {"delta": arguments})]
            steps.append(("function_call_arguments.done", {"arguments": arguments, "name": item["name"]}))
        else:
            begun, steps = (
                {"content": []},
                [
                    ("content_part.added", within | {"part": part | {"text": ""}}),
                    ("output_text.delta", within | {"delta": turn.reply.text}),
                    ("output_text.done", within | {"text": turn.reply.text}),
                    ("content_part.done", within | {"part": part}),
                ],
            )
        added = "output_item.added", {"item": item | begun | {"status": "in_progress"}}
        events += [(kind, at | own) for kind, own in (added, *steps, ("output_item.done", {"item": item}))]
    events.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{kind}", "sequence_number": n, **own} for n, (kind, own) in enumerate(events)
    ]


def _messages(turn: PlayedTurn) -> Written:
    blocks: list[Json] = [{"type": "text", "text": turn.reply.text}] * bool(turn.reply.text)
    blocks += [
        {"type": "tool_use", "id": call_id, "name": tool, "input": own} for call_id, tool, own in turn.calls
    ]
    total, read, written, for_an_hour = turn.input
    usage = {
        "input_tokens": total - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": written - for_an_hour,
            "ephemeral_1h_input_tokens": for_an_hour,
        },
        "output_tokens": turn.output_tokens,
    }
    head = {
        "id": f"msg_{turn.id}",
        "type": "message",
        "role": "assistant",
        "model": turn.request.get("model"),
    }
    stop = {"stop_reason": "tool_use" if turn.calls else "end_turn", "stop_sequence": None}
    begun = head | dict.fromkeys(stop) | {"content": [], "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": begun}]
    for n, block in enumerate(blocks):
        empty: Json = {"text": ""} if "text" in block else {"input": {}}
        delta = {"type": "text_delta", "text": block["text"]} if "text" in block else None
        delta = delta or {"type": "input_json_delta", "partial_json": compact(block["input"])}
        events.append({"type": "content_block_start", "index": n, "content_block": block | empty})
        events.append({"type": "content_block_delta", "index": n, "delta": delta})
        events.append({"type": "content_block_stop", "index": n})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": turn.output_tokens}})
    return head | stop | {"content": blocks, "usage": usage}, [*events, {"type": "message_stop"}]


# By how their paths end.
WRITERS: dict[str, Callable[[PlayedTurn], Written]] = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/messages": _messages,
}


def stream_of(events: list[Json]) -> str:
    frames = [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {compact(e)}\n\n" for e in events]
    return "".join(frames) + "data: [DONE]\n\n" * ("type" not in events[-1])
