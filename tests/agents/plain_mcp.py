"""As much of the SDK's MCPServer as the example index uses, for tables of cases: the SDK takes a second to import."""

import json
import sys


class MCPServer:
    def __init__(self, name, version, instructions, **_):
        self.about = {"serverInfo": {"name": name, "version": version}, "instructions": instructions}
        self.tools = {}

    def tool(self, **_):
        return lambda function: self.tools.setdefault(function.__name__, function)

    def run(self):
        methods = {"initialize": self._start, "tools/list": self._list, "tools/call": self._call}
        for ask in (ask for ask in map(json.loads, sys.stdin) if "id" in ask):
            reply = {"error": {"code": -32601, "message": "no such method"}}
            if method := methods.get(ask["method"]):
                reply = {"result": method(**ask.get("params", {}))}
            print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], **reply}), flush=True)

    def _start(self, **_):
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **self.about}

    def _list(self, **_):
        takes = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
        tools = self.tools.items()
        return {
            "tools": [{"name": n, "description": tool.__doc__, "inputSchema": takes} for n, tool in tools]
        }

    def _call(self, name, arguments, **_):
        try:
            return {"content": [{"type": "text", "text": self.tools[name](**arguments)}]}
        except Exception as error:
            return {"content": [{"type": "text", "text": f"{name} failed: {error!r}"}], "isError": True}
