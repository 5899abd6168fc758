"""The demo's support agent. It needs only the standard library."""

import json
import os
import time
import urllib.request
from typing import Any

RULES = "Answer kindly, and look each order up before you speak of it. " * 300


def plain() -> str:
    return RULES


def with_the_time() -> str:
    return f"Now: {time.time()}. {RULES}"


SYSTEM = plain


def ask(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    system = [{"type": "text", "text": SYSTEM(), "cache_control": {"type": "ephemeral"}}]
    tools = [{"name": "order", "input_schema": {"type": "object"}}]
    body = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100,
        "system": system,
        "tools": tools,
        "messages": messages,
    }
    url = f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return list(json.load(reply)["content"])


if __name__ == "__main__":
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Where are my orders?"}]
    while (said := ask(messages))[-1]["type"] == "tool_use":
        result = {"type": "tool_result", "tool_use_id": said[-1]["id"], "content": "It has shipped."}
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    print(said[-1]["text"])
