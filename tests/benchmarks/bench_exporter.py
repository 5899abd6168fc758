"""Time to export one span, beside OpenTelemetry's own JSON file exporter. Both use a simple processor.

Needs opentelemetry-exporter-otlp-json-file, which pins its SDK, so give it a venv of its own. Rounds
alternate and the best of each counts, so that a busy machine slows both alike. The first ratio covers a
span's whole life; the second leaves out the SDK's own work, as timed with an exporter that does nothing.
"""

import tempfile
import time
from pathlib import Path

from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

import spanbench

ROUNDS, SPANS = 25, 400
FILE = 'def rate(country):\n    return RATES["de"]  # Größe\n' * 41


class NoExporter(SpanExporter):
    def export(self, spans):
        return SpanExportResult.SUCCESS


def request(n):
    return "GET /orders", {
        "http.request.method": "GET",
        "url.full": f"https://shop.example/orders/{n}?page=2",
        "server.address": "shop.example",
        "server.port": 443,
        "http.response.status_code": 200,
        "order.id": f"order-{n}",
    }


def tool_call(n):
    return "execute_tool read_file", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "read_file",
        "gen_ai.tool.call.id": f"call_{n}",
        "gen_ai.tool.call.arguments": f'{{"path": "src/module_{n % 200}.py"}}',
        "gen_ai.tool.call.result": FILE,
    }


def model_call(n):
    return "chat mock", {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "mock",
        "gen_ai.response.id": f"chatcmpl-{n}",
        "gen_ai.input.messages": FILE * 4,
        "gen_ai.usage.input_tokens": 2000 + n,
        "gen_ai.usage.output_tokens": 40,
    }


def microseconds(exporters, make_span):
    providers = [TracerProvider() for _ in exporters]
    for provider, exporter in zip(providers, exporters, strict=True):
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    best = [float("inf")] * len(providers)
    for turn in range(ROUNDS):
        spans = [make_span(turn * SPANS + n) for n in range(SPANS)]
        for index, provider in enumerate(providers):
            tracer = provider.get_tracer("app")
            start = time.process_time()
            for name, attributes in spans:
                tracer.start_span(name, attributes=attributes).end()
            best[index] = min(best[index], (time.process_time() - start) / SPANS * 1e6)
    for provider in providers:
        provider.shutdown()
    return best


def main():
    for what, make_span in (("HTTP", request), ("tool", tool_call), ("model", model_call)):
        with tempfile.TemporaryDirectory() as folder:
            exporters = [spanbench.JsonlSpanExporter(folder), FileSpanExporter(Path(folder, "peer.jsonl"))]
            ours, peer, sdk = microseconds([*exporters, NoExporter()], make_span)
        print(
            f"| exporting one {what} span | {ours:.0f} µs | the official file exporter: {peer:.0f} µs "
            f"| {ours / peer:.2f}× ({(ours - sdk) / (peer - sdk):.2f}× without the SDK) |"
        )


if __name__ == "__main__":
    main()
