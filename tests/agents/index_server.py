"""A small MCP server on the official SDK: on stdio, or on Streamable HTTP when it is given a port."""

import os
import sys
import time

from mcp.server import MCPServer

INSTRUCTIONS = "Ask for a symbol's callers first."
server = MCPServer("index", version="1.2", instructions=INSTRUCTIONS, log_level="CRITICAL")


@server.tool(structured_output=False)
def callers(name: str) -> str:
    """The functions that call a symbol."""
    return "".join(f"src/user_{n}.py:{n + 1}: {name}(order)\n" for n in range(20))


@server.tool(structured_output=False)
def source(name: str) -> str:
    """A symbol's definition."""
    return f"def {name}(order):\n" + "    total += order.price\n" * 30


if "--with-faults" in sys.argv:
    server.tool("hang", structured_output=False)(lambda: time.sleep(60))
    server.tool("die", structured_output=False)(
        lambda: print("out of memory", file=sys.stderr) or os._exit(9)
    )
    server.tool("pid", structured_output=False)(lambda: f"{os.getpid()} {os.environ.get('OPENAI_API_KEY')}")

if sys.argv[-1].isdigit():
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[-1]))
else:
    server.run()
