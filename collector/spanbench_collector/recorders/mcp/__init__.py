"""The MCP proxy: it stands between a client and a server, on stdio or HTTP, and records their tool calls."""
