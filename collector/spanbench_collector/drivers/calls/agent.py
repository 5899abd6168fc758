"""A small tool loop on an OpenAI-compatible endpoint, in which the model picks the calls."""

import os
import re
import time

import httpx

from spanbench_collector.drivers.probe.loopback import is_loopback, try_both_addresses
from spanbench_collector.formats.loose import Json, mapping, mappings, parsed
from spanbench_collector.formats.model_apis import openai_chat
from spanbench_collector.formats.model_apis.addresses import origin_of
from spanbench_collector.log.spans import compact
from spanbench_core import vocabulary as v
from spanbench_core.settings.modes import Mode
from .server import RunFailed
from .toolbox import Toolbox

KEY_VARIABLE = "OPENAI_API_KEY"
MAX_TURNS = 30
TOKEN_BUDGET = 1_000_000

_PROMPT = "You answer a question about a code repository. Look it up with the tools, then reply with the answer alone."
_REPLY_SECONDS = 600
_PAUSES_S = (1, 5)  # Before each retry.
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504, 529)


def converse(mode: Mode, question: str, toolbox: Toolbox) -> str:
    """The model's answer. Raises RunFailed."""
    messages = opening(question, toolbox.instructions)
    turns, spent = mode.max_turns or MAX_TURNS, 0
    budget = TOKEN_BUDGET if mode.token_budget is None else mode.token_budget
    with _client(mode) as client:
        for _ in range(turns):
            if spent >= budget:
                raise RunFailed(
                    f"the model used {spent:,} tokens without an answer, and token_budget is {budget:,}"
                )
            toolbox.refresh()
            # The API allows a tool's name fewer characters than MCP does.
            names = {re.sub(r"[^\w-]", "_", name, flags=re.A)[:64]: name for name in toolbox.offered}
            tools = [function_of(toolbox.offered[name] | {"name": alias}) for alias, name in names.items()]
            request = {"model": mode.model, "messages": messages, "tools": tools}
            start_ns, body = _post(client, request, toolbox.deadline)
            reply, recording = openai_chat.FORMAT.read_reply(body), toolbox.recording
            reply.call.model = reply.call.model or mode.model
            reply.call.provider = reply.call.provider or origin_of(str(client.base_url))
            seen_by = {v.RECORDER: "agent"}
            recording.add([recording.run.llm_span(reply.call, start_ns, time.time_ns(), seen_by)])
            # A server that reports no usage must not be let off the budget.
            spent += (reply.call.input_tokens or len(compact(request)) // 4) + (reply.call.output_tokens or 0)
            choice = mappings(body["choices"])[0]
            message = mapping(choice.get("message"))
            if not reply.asks:
                return str(message.get("content") or "")
            asked = [
                call | {"id": call.get("id") or f"call_{len(messages)}_{n}"}
                for n, call in enumerate(mappings(message.get("tool_calls")))
            ]
            messages.append(message | {"role": "assistant", "tool_calls": asked})
            for call, ask in zip(asked, reply.asks, strict=False):
                answer = toolbox.call(names.get(ask.name, ask.name), parsed(ask.arguments or "{}"))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": answer.text or ""})
            toolbox.flush()
    raise RunFailed(f"the model gave no answer within {turns} turns (the key max_turns)")


def opening(question: str, instructions: str | None) -> list[Json]:
    system = "\n\n".join(filter(None, [_PROMPT, instructions]))
    return [{"role": "system", "content": system}, {"role": "user", "content": question}]


def function_of(tool: Json) -> Json:
    own = {"name": tool["name"], "description": tool.get("description") or ""}
    return {"type": "function", "function": own | {"parameters": tool.get("inputSchema")}}


def _client(mode: Mode) -> httpx.Client:
    url, key = httpx.URL(mode.base_url or ""), os.environ.get(mode.api_key_env or KEY_VARIABLE, "").strip()
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    client = httpx.Client(base_url=url, headers=headers, trust_env=not is_loopback(url.host))
    try_both_addresses(client)
    return client


def _post(client: httpx.Client, request: Json, deadline: float) -> tuple[int, Json]:
    """When the request that was answered began, and the reply."""
    content = compact(request).encode(errors="replace")
    for pause_s in (*_PAUSES_S, None):
        start_ns, timeout_s = time.time_ns(), min(_REPLY_SECONDS, deadline - time.monotonic())
        try:
            response = client.post("chat/completions", content=content, timeout=max(timeout_s, 0.001))
        except httpx.TimeoutException:
            raise RunFailed(f"the model gave no reply within {max(timeout_s, 0):.0f} s") from None
        except httpx.HTTPError as error:
            # The text of a protocol error can quote a header.
            problem = f"cannot reach the model at {client.base_url.host} ({type(error).__name__})"
            raise RunFailed(f"{problem}. Check base_url") from None
        if response.status_code not in _PASSING_FAULTS or pause_s is None:
            break
        time.sleep(pause_s)
    body, status = mapping(parsed(response.content)), response.status_code
    if response.is_success and mappings(body.get("choices")):
        return start_ns, body
    if status in (401, 403):  # The reply may quote a part of the key.
        raise RunFailed(f"the model's endpoint refused the key, with status {status}. Check its variable")
    said = " ".join(str(mapping(body.get("error")).get("message") or response.text).split())
    raise RunFailed(f"the model's endpoint answered {status} with no completion: {said}")
