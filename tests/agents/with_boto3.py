"""A loop over Bedrock's Converse API. Usage: with_boto3.py [stream]"""

import json
import sys

import boto3
from file_tools import QUESTION, SCHEMAS, call

client, messages = boto3.client("bedrock-runtime"), [{"role": "user", "content": [{"text": QUESTION}]}]
tools = [{"toolSpec": {"name": name, "inputSchema": {"json": schema}}} for name, schema in SCHEMAS.items()]


def ask():
    request = {"modelId": "us.scripted-v1:0", "messages": messages, "toolConfig": {"tools": tools}}
    if "stream" not in sys.argv:
        return client.converse(**request)["output"]["message"]["content"]
    uses = []
    for event in client.converse_stream(**request)["stream"]:
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        if "contentBlockStart" in event:
            uses.append(event["contentBlockStart"]["start"]["toolUse"])
        elif "toolUse" in delta:
            uses[-1]["input"] = uses[-1].get("input", "") + delta["toolUse"]["input"]
        elif delta:
            said = [delta]
    return [{"toolUse": {**use, "input": json.loads(use["input"])}} for use in uses] or said


while "text" not in (content := ask())[0]:
    results = []
    for use in (block["toolUse"] for block in content):
        text, failed = call(use["name"], use["input"])
        result = {"toolUseId": use["toolUseId"], "content": [{"text": text}]}
        results.append({"toolResult": result | {"status": "error" if failed else "success"}})
    messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
print(content[0]["text"])
