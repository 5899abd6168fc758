"""An openai-agents agent. With the argument "mcp", the same tools come from an MCP server."""

import asyncio
import sys
from pathlib import Path

from agents.mcp import MCPServerStdio
from file_tools import QUESTION, grep, read_file

from agents import Agent, Runner, function_tool, set_trace_processors

set_trace_processors([])  # The default one uploads traces.


async def ask(**tools):
    return (await Runner.run(Agent("finder", model="scripted", **tools), QUESTION)).final_output


async def main():
    if "mcp" not in sys.argv:
        return await ask(tools=[function_tool(grep), function_tool(read_file)])
    command = {"command": sys.executable, "args": [str(Path(__file__).with_name("file_tools_server.py"))]}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        return await ask(mcp_servers=[server])


print(asyncio.run(main()))
