// The support agent of tests/agents, on Vercel's AI SDK. Usage: support_desk.mjs anthropic|chat|responses [stream]
import fs from "node:fs";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import * as ai from "ai";

globalThis.AI_SDK_LOG_WARNINGS = false;
const [kind, streams] = process.argv.slice(2);
const told = JSON.parse(fs.readFileSync("support_desk.json", "utf8"));
const system = () => ({
  role: "system",
  content: (told.clock ? `Now: ${new Date().toISOString()}. ` : "") + "Answer kindly, and look each order up before you speak of it. ".repeat(told.rules),
  providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
});
const order = ai.tool({
  inputSchema: ai.jsonSchema({ type: "object", properties: { id: { type: "integer" } } }),
  execute: async ({ id }) => `Order ${id} has shipped. `.repeat(10),
});
const reply = await (streams ? ai.streamText : ai.generateText)({
  model: kind === "anthropic" ? anthropic(told.claude) : openai[kind](told.gpt),
  prompt: "Where are orders 7, 8 and 9?",
  prepareStep: () => ({ system: system() }),
  tools: { order },
  stopWhen: ai.stepCountIs(9),
});
console.log(await reply.text);
