// The task in Vercel's AI SDK 7. Usage: node agent.mjs [stream]
import { readFileSync, readdirSync } from "node:fs";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
provider.register();
registerTelemetry(new OpenTelemetry());

const read = (path) => readFileSync(path, "utf8");
const grep = (pattern) =>
  readdirSync("src")
    .sort()
    .flatMap((name) =>
      read(`src/${name}`)
        .split("\n")
        .flatMap((line, index) => (line.includes(pattern) ? [`src/${name}:${index + 1}:${line}`] : [])),
    )
    .join("\n");

const task = {
  model: createOpenAICompatible({ name: "mock", baseURL: process.env.MODEL_URL })("mock"),
  system: "Be brief.",
  prompt: "Where is the tax rate applied?",
  stopWhen: stepCountIs(10),
  tools: {
    grep: tool({ inputSchema: z.object({ pattern: z.string() }), execute: ({ pattern }) => grep(pattern) }),
    read_file: tool({ inputSchema: z.object({ path: z.string() }), execute: ({ path }) => read(path) }),
  },
};
await (process.argv[2] === "stream" ? streamText(task).consumeStream() : generateText(task));
await provider.shutdown();
