"""The two tools as an MCP server on stdio."""

from file_tools import grep, read_file
from mcp.server import MCPServer

server = MCPServer("files", log_level="CRITICAL")
server.tool()(grep)
server.tool()(read_file)
server.run()
