"""google-genai's Interactions API, and OpenAI's plain completions. Usage: with_interactions.py [stream]"""

import sys

from google import genai
from openai import OpenAI

stream, client = "stream" in sys.argv, genai.Client()


def interact(**given):
    reply = client.interactions.create(model="gemini-2.5-flash", stream=stream, **given)
    return list(reply)[-1].interaction if stream else reply


first = interact(input="Why?", tools=[{"type": "function", "name": "read_file"}])
result = {"type": "function_result", "call_id": "c1", "name": "read_file", "result": "abc"}
last = interact(input=[result], previous_interaction_id=first.id)
plain = OpenAI().completions.create(model="gpt-3.5-turbo-instruct", prompt="Why?", stream=stream)
plain = list(plain)[-1] if stream else plain
print(first.usage.total_input_tokens + last.usage.total_input_tokens + plain.usage.prompt_tokens)
