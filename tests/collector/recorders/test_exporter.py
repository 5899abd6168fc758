"""JsonlSpanExporter on a TracerProvider of the user's own, and the lines that it writes."""

import json
import math
import subprocess
import sys

import pytest
from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import spanbench as api
from spanbench_collector.log.otlp import decode_spans
from spanbench_collector.log.spans import encode_line
from spanbench_core import vocabulary as v
from support.otlp import span, tool
from support.product import log_text, only_run, pick, rows, runs, spanbench

CALL = tool("PRIVATE").attributes


@pytest.fixture
def tracer():
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(api.JsonlSpanExporter()))
    yield provider.get_tracer("app")
    provider.shutdown()


def decoded(line):
    (found,) = decode_spans(json.loads(line.decode()))
    return found


def test_inside_a_run_calls_are_measured_and_their_content_dropped(tracer, store):
    with api.run("triage"):
        tracer.start_span("execute_tool read_file", attributes=CALL).end()
    assert pick(only_run(), "tool_calls", "chars_surfaced", "files_opened") == (1, 7, 1)
    assert "PRIVATE" not in log_text(store)


def test_outside_a_run_spans_can_be_queried_and_imported_as_one(tracer, store):
    with tracer.start_as_current_span("checkout", attributes={"order.id": "A-7"}):
        tracer.start_span("execute_tool read_file", attributes=CALL).end()
    assert rows("SELECT attributes['order.id'] AS id FROM spans WHERE name = 'checkout'") == [{"id": "A-7"}]
    assert runs() == [] and "PRIVATE" not in log_text(store)
    spanbench("import", store.log, "--scenario", "triage", "--store", "other")
    assert pick(only_run("--store", "other"), "scenario_id", "status", "chars_surfaced") == (
        "triage",
        "ok",
        7,
    )


def test_the_process_own_length_limit_makes_a_size_unknown(monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "40")
    program = f"""
import spanbench
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(spanbench.JsonlSpanExporter()))
with spanbench.run("triage"):
    provider.get_tracer("app").start_span("call", attributes={tool("x" * 99).attributes}).end()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert pick(only_run(), "tool_calls", "chars_surfaced") == (1, None)


def test_an_unwritable_store_is_one_warning(tracer, store, capsys):
    store.root.write_text("a file in the way")
    for _ in range(3):
        tracer.start_span("checkout").end()
    assert capsys.readouterr().err.count("cannot record") == 1


def test_a_line_is_otlp_that_the_official_schema_takes():
    one = span("a", {"n": 2**62, "f": math.inf, "b": b"\xff", "l": [1, 2]}, resource={"r": ["x"]})
    (batch,) = Parse(encode_line(one), ExportTraceServiceRequest()).resource_spans
    values = [entry.value for entry in batch.scope_spans[0].spans[0].attributes]
    assert (values[0].int_value, values[1].double_value, values[2].bytes_value) == (2**62, math.inf, b"\xff")
    assert [entry.key for entry in batch.resource.attributes] == ["r", v.FORMAT]


def test_odd_values_still_make_a_readable_line():
    odd = {"nan": math.nan, "lone": "a\ud800b", "huge": 2**70}
    found = decoded(encode_line(span("\udc00", odd, resource=odd)))
    for attributes in (found.attributes, found.resource):
        assert math.isnan(attributes["nan"]) and (attributes["lone"], attributes["huge"]) == (
            "a?b",
            str(2**70),
        )


def test_resources_that_python_finds_equal_are_written_apart():
    values = [
        decoded(encode_line(span("a", resource={"r": value}))).resource["r"] for value in (1, True, 1.0)
    ]
    assert list(map(type, values)) == [int, bool, float]


def test_a_span_over_the_line_limit_loses_its_bulk_and_says_so():
    line = encode_line(span("a", {"small": 1, "bulk": "x" * v.MAX_LINE_BYTES}))
    assert decoded(line).attributes.keys() == {"small", v.CAVEATS}
