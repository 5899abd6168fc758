"""A support agent. Usage: support_desk.py pydantic-ai|anthropic|chat|responses [stream]"""

import datetime
import json
import sys
from pathlib import Path

KIND, STREAMS = sys.argv[1], "stream" in sys.argv
TOLD = json.loads(Path("support_desk.json").read_text())
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
QUESTION = "Where are orders 7, 8 and 9?"


def system():
    now = f"Now: {datetime.datetime.now().strftime(TOLD['clock'])}. " if TOLD.get("clock") else ""
    return now + "Answer kindly, and look each order up before you speak of it. " * TOLD["rules"]


def order(id: int) -> str:
    """Look an order up."""
    return f"Order {id} has shipped. " * TOLD.get("lines", 10)


def with_pydantic_ai():
    from pydantic_ai import Agent

    agent = Agent(
        f"anthropic:{TOLD['claude']}", instructions=system, model_settings={"anthropic_cache": True}
    )
    agent.tool_plain(order)
    return agent.run_sync(QUESTION).output


def with_anthropic():
    from anthropic import Anthropic

    api, messages = Anthropic().messages, [{"role": "user", "content": QUESTION}]
    while True:
        prompt = [{"type": "text", "text": system(), "cache_control": {"type": "ephemeral"}}]
        request = {"model": TOLD["claude"], "max_tokens": 100, "system": prompt, "messages": messages}
        request["tools"] = [{"name": "order", "input_schema": SCHEMA}]
        if STREAMS:
            with api.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = api.create(**request)
        if not (uses := [block for block in reply.content if block.type == "tool_use"]):
            return reply.content[0].text
        results = [{"type": "tool_result", "tool_use_id": u.id, "content": order(**u.input)} for u in uses]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def with_chat():
    from openai import OpenAI

    api, messages = OpenAI().chat.completions, [{"role": "user", "content": QUESTION}]
    while True:
        request = {"model": TOLD["gpt"], "messages": [{"role": "system", "content": system()}, *messages]}
        request["tools"] = [
            {"type": "function", "function": {"name": "order", "parameters": SCHEMA, "strict": True}}
        ]
        if STREAMS:
            with api.stream(**request) as stream:
                said = stream.get_final_completion().choices[0].message
        else:
            said = api.create(**request).choices[0].message
        if not said.tool_calls:
            return said.content
        messages.append(said)
        for use in said.tool_calls:
            result = order(**json.loads(use.function.arguments))
            messages.append({"role": "tool", "tool_call_id": use.id, "content": result})


def with_responses():
    from openai import OpenAI

    api, more = OpenAI().responses, {"input": QUESTION}
    while True:
        request = {"model": TOLD["gpt"], "instructions": system(), **more}
        request["tools"] = [{"type": "function", "name": "order", "parameters": SCHEMA}]
        if STREAMS:
            with api.stream(**request) as stream:
                reply = stream.get_final_response()
        else:
            reply = api.create(**request)
        if not (uses := [item for item in reply.output if item.type == "function_call"]):
            return reply.output_text
        results = [
            {"type": "function_call_output", "call_id": u.call_id, "output": order(**json.loads(u.arguments))}
            for u in uses
        ]
        more = {"input": results, "previous_response_id": reply.id}


print(globals()[f"with_{KIND.replace('-', '_')}"]())
