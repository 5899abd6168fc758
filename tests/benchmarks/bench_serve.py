"""How many spans `spanbench serve` takes in a second of CPU, however they are spread over traces and runs."""

import subprocess
import sys
import tempfile

import httpx
import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from timing import ENVIRONMENT, SPANBENCH

BATCH = 512  # As a stock SDK sends them, in protobuf.


def batches(count, spread):
    for first in range(0, count, BATCH):
        request = ExportTraceServiceRequest()
        spans = request.resource_spans.add().scope_spans.add().spans
        for n in range(first, min(count, first + BATCH)):
            trace = 1 if spread == "one trace" else n + 1
            span = spans.add(
                name="execute_tool read", trace_id=trace.to_bytes(16), span_id=(n + 1).to_bytes(8)
            )
            span.start_time_unix_nano, span.end_time_unix_nano = 10**18 + n, 10**18 + n + 1
            facts = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "read",
                "gen_ai.tool.call.result": "x" * 200,
            }
            for key, text in (facts | {"spanbench.run.id": str(n // 10 if spread == "runs" else 0)}).items():
                span.attributes.add(key=key).value.string_value = text
        yield request.SerializeToString()


def cpu_seconds(count, spread):
    bodies, headers = list(batches(count, spread)), {"Content-Type": "application/x-protobuf"}
    with tempfile.TemporaryDirectory() as store, httpx.Client(trust_env=False, timeout=60) as client:
        command = [*SPANBENCH, "serve", "--port", "0", "--store", store]
        with psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=ENVIRONMENT
        ) as server:
            url = f"{server.stdout.readline().decode().strip()}/v1/traces"
            client.post(url, content=b"", headers=headers)  # It loads protobuf on first use.
            before = sum(server.cpu_times()[:2])
            for body in bodies:
                client.post(url, content=body, headers=headers).raise_for_status()
            seconds = sum(server.cpu_times()[:2]) - before
            server.terminate()
        query = [
            *SPANBENCH,
            "analyze",
            "sql",
            "SELECT sum(tool_calls) FROM runs",
            "--format",
            "csv",
            "--store",
            store,
        ]
        assert int(subprocess.check_output(query).split()[-1]) == count
    return seconds


def main():
    alone = cpu_seconds(11_000, "one trace")
    for spread, what in (("traces", "each a trace of one run"), ("runs", "in runs of 10 traces")):
        few, many = cpu_seconds(11_000, spread), cpu_seconds(110_000, spread)
        rates = f"{11_000 / few:,.0f} a CPU second | in one trace: {11_000 / alone:,.0f}"
        print(f"| `serve`, 11,000 spans, {what} | {rates} | {few / alone:.2f}× |")
        print(
            f"| the same with 110,000 | {many:.2f} s | 11,000: {few:.2f} s | {many / few:.2f}× |", flush=True
        )


if __name__ == "__main__":
    sys.exit(main())
