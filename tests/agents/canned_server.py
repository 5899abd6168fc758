"""A stdio MCP server that answers as the JSON file in its argument says, and notes each request beside it.

`pages` are its tool lists by cursor, `later` those after its first call, and `result` is every call's, with
$query for the argument of that name.
"""

import json
import sys
from pathlib import Path

script = json.loads(Path(sys.argv[1]).read_text())
pages = script.get("pages") or {"": {"tools": [{"name": "lookup", "inputSchema": {"type": "object"}}]}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


with open(f"{sys.argv[1]}.log", "a", buffering=1) as log:
    for ask in map(json.loads, sys.stdin):
        method, params = ask.get("method"), ask.get("params") or {}
        print(method, file=log)
        if method == "initialize":
            about = {
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "can", "version": "1"},
            }
            send(id=ask["id"], result={"protocolVersion": "2025-06-18", **about})
        elif method == "tools/list":
            send(id=ask["id"], result=pages[params.get("cursor", "")])
        elif method == "tools/call":
            if "later" in script:
                pages = script.pop("later")
                send(method="notifications/tools/list_changed")
            query = json.dumps(params.get("arguments", {}).get("query", ""))[1:-1]
            send(id=ask["id"], result=json.loads(json.dumps(script["result"]).replace("$query", query)))
        elif "id" in ask:
            send(id=ask["id"], error={"code": -32601, "message": "no such method"})
