"""An asynchronous loop over the bare Anthropic SDK. Usage: with_anthropic.py [stream]"""

import asyncio
import sys

from anthropic import AsyncAnthropic
from file_tools import QUESTION, SCHEMAS, call


async def main():
    tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]
    messages = [{"role": "user", "content": QUESTION}]
    request = {"model": "scripted", "max_tokens": 100, "tools": tools, "messages": messages}
    async with AsyncAnthropic() as client:
        while True:
            if "stream" in sys.argv:
                async with client.messages.stream(**request) as stream:
                    reply = await stream.get_final_message()
            else:
                reply = await client.messages.create(**request)
            if reply.stop_reason != "tool_use":
                return reply.content[0].text
            results = []
            for use in reply.content:
                text, failed = call(use.name, use.input)
                flag = {"is_error": True} if failed else {}
                results.append({"type": "tool_result", "tool_use_id": use.id, "content": text, **flag})
            messages += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results},
            ]


print(asyncio.run(main()))
