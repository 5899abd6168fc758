"""The official MCP client, against the example server. Usage: with_mcp_client.py URL"""

import sys

import anyio
from mcp import Client


async def main():
    async with Client(sys.argv[1]) as client:
        await client.list_tools()
        results = [
            await client.call_tool(name, {"name": "charge"})
            for name in ("callers", "source", "source", "absent")
        ]
    print(sum(len(result.content[0].text) for result in results))


anyio.run(main)
