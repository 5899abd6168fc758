"""Chat completions with no SDK. Usage: with_plain_http.py requests|curl [stream]"""

import json
import os
import subprocess
import sys

from file_tools import QUESTION, call

URL, streams = os.environ["OPENAI_BASE_URL"] + "/chat/completions", "stream" in sys.argv
messages = [{"role": "user", "content": QUESTION}]


def ask():
    body = json.dumps({"model": "scripted", "messages": messages, "stream": streams}).encode()
    if "curl" in sys.argv:
        text = subprocess.check_output(["curl", "-sN", "--data-binary", "@-", URL], input=body).decode()
    else:
        import requests

        text = requests.post(URL, body).content.decode()
    if not streams:
        return json.loads(text)["choices"][0]["message"] if "choices" in text else ask()
    events = [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]
    if not events:
        return ask()
    deltas, uses = [choice["delta"] for event in events for choice in event["choices"]], {}
    for part in (part for delta in deltas for part in delta.get("tool_calls", ())):
        if uses.setdefault(part["index"], part) is not part:
            uses[part["index"]]["function"]["arguments"] += part["function"]["arguments"]
    return {**deltas[0], "tool_calls": list(uses.values())}


while (message := ask()).get("tool_calls"):
    messages.append(message)
    for use in message["tool_calls"]:
        text, _ = call(use["function"]["name"], json.loads(use["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": use["id"], "content": text})
print(message["content"])
