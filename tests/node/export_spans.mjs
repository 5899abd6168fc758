// Sends one task with one tool call to $OTEL_EXPORTER_OTLP_ENDPOINT. Usage: node export_spans.mjs http|proto
import { context, trace } from "@opentelemetry/api";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";

const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${process.argv[2]}`);
const provider = new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] });
const tracer = provider.getTracer("node-agent");

const task = tracer.startSpan("task", { attributes: { "spanbench.scenario.id": "from-node" } });
const attributes = {
  "gen_ai.operation.name": "execute_tool",
  "gen_ai.tool.name": "read_file",
  "gen_ai.tool.call.arguments": JSON.stringify({ path: "src/a.js" }),
  "gen_ai.tool.call.result": "launch 🚀",
};
tracer.startSpan("execute_tool read_file", { attributes }, trace.setSpan(context.active(), task)).end();
task.end();
await provider.forceFlush();
await provider.shutdown();
