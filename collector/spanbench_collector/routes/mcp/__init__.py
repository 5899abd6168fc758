"""The MCP proxy: it stands between a client and a stdio server, and records their tool calls."""
