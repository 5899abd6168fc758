"""The HTTP server behind the receiver, the gateway and the MCP proxy, and how the last two pass requests on."""
