// The official MCP client, against the example server. Usage: mcp_client.mjs URL, or mcp_client.mjs COMMAND...
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [command, ...args] = process.argv.slice(2), client = new Client({ name: "test", version: "1" });
await client.connect(args.length ? new StdioClientTransport({ command, args, env: process.env }) : new StreamableHTTPClientTransport(new URL(command)));
await client.listTools();
const results = await Promise.all(["callers", "source", "source", "absent"].map((name) => client.callTool({ name, arguments: { name: "charge" } })));
console.log(results.reduce((sum, result) => sum + result.content[0].text.length, 0));
await client.close();
