"""A loop over the bare OpenAI SDK. Usage: with_openai.py chat|responses [stream]"""

import json
import sys

from file_tools import QUESTION, SCHEMAS, call
from openai import OpenAI

client, streams = OpenAI(), "stream" in sys.argv


def with_chat():
    tools = [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in SCHEMAS.items()]
    messages = [{"role": "user", "content": QUESTION}]
    while True:
        request = {"model": "scripted", "messages": messages, "tools": tools}
        if streams:
            with client.chat.completions.stream(**request) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = client.chat.completions.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for use in message.tool_calls:
            text, _ = call(use.function.name, json.loads(use.function.arguments))
            messages.append({"role": "tool", "tool_call_id": use.id, "content": text})


def with_responses():
    tools = [{"type": "function", "name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
    request = {"input": QUESTION}
    while True:
        reply = client.responses.create(model="scripted", tools=tools, stream=streams, **request)
        if streams:  # Leaves the stream open, as many agents do.
            reply = next(event.response for event in reply if event.type == "response.completed")
        outputs = [
            {
                "type": "function_call_output",
                "call_id": i.call_id,
                "output": call(i.name, json.loads(i.arguments))[0],
            }
            for i in reply.output
            if i.type == "function_call"
        ]
        if not outputs:
            return reply.output_text
        request = {"input": outputs, "previous_response_id": reply.id}


print(with_responses() if "responses" in sys.argv else with_chat())
