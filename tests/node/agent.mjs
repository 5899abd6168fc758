// The agent of tests/agents, in Node. Usage: agent.mjs openai|anthropic|vercel-openai|vercel-anthropic [stream]
import fs from "node:fs";

globalThis.AI_SDK_LOG_WARNINGS = false;
const [kind, streams] = process.argv.slice(2);
const model = "scripted", messages = [{ role: "user", content: "Where is the haystack's secret?" }];
const schemas = Object.entries({ grep: "pattern", read_file: "path" })
  .map(([name, key]) => [name, { type: "object", properties: { [key]: { type: "string" } } }]);

function call(name, { pattern, path }) {
  let text = null;
  if (name === "grep") text = `src/a.py:1:${pattern}\n`;
  else if (fs.existsSync(path)) text = fs.readFileSync(path, "utf8");
  fs.appendFileSync("calls.jsonl", JSON.stringify([name, pattern ?? path, text && [...text].length]) + "\n");
  return text ?? `Error: no file ${path}`;
}

async function openai() {
  const api = new (await import("openai")).default().chat.completions;
  const request = { model, messages, tools: schemas.map(([name, parameters]) => ({ type: "function", function: { name, parameters } })) };
  for (;;) {
    const { message } = (await (streams ? api.stream(request).finalChatCompletion() : api.create(request))).choices[0];
    if (!message.tool_calls?.length) return message.content;
    messages.push(message);
    for (const use of message.tool_calls)
      messages.push({ role: "tool", tool_call_id: use.id, content: call(use.function.name, JSON.parse(use.function.arguments)) });
  }
}

async function anthropic() {
  const api = new (await import("@anthropic-ai/sdk")).default().messages;
  const request = { model, messages, max_tokens: 100, tools: schemas.map(([name, input_schema]) => ({ name, input_schema })) };
  for (;;) {
    const { content, stop_reason } = await (streams ? api.stream(request).finalMessage() : api.create(request));
    if (stop_reason !== "tool_use") return content[0].text;
    const results = content.map((use) => ({ type: "tool_result", tool_use_id: use.id, content: call(use.name, use.input) }));
    messages.push({ role: "assistant", content }, { role: "user", content: results });
  }
}

async function vercel(provider) {
  const ai = await import("ai"), made = (await import(`@ai-sdk/${provider}`))[provider];
  const tools = Object.fromEntries(schemas.map(([name, schema]) =>
    [name, ai.tool({ inputSchema: ai.jsonSchema(schema), execute: async (input) => call(name, input) })]));
  const request = { model: provider === "openai" ? made.chat(model) : made(model), messages, tools, stopWhen: ai.stepCountIs(9) };
  return (await (streams ? ai.streamText : ai.generateText)(request)).text;
}

console.log(await ({ openai, anthropic }[kind] ?? vercel)(kind.replace("vercel-", "")));
