import base64
import gzip
import json
import math

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import spanbench as api
from spanbench_collector.log.files import write_whole
from spanbench_collector.log.spans import Event, Span, encode_line
from spanbench_core import vocabulary as v
from spanbench_core.store import find_store
from support.product import T0, log_text, only_run, rows, runs, spanbench, summary

ODD = {
    "nan": math.nan,
    "inf": -math.inf,
    "bytes": b"\xff\x00",
    "surrogate": "a\ud800b",
    "key \udc00": 1,
    "huge": 2**80,
    "list": [1, 2],
    "empty": [],
    "nested": {"a": [None]},
    "lines": "a\nb\u2028c",
}


def span(number=1, **attributes):
    return Span("work", "a" * 32, f"{number:016x}", T0, T0 + 5, attributes)


def test_the_official_protobuf_classes_parse_every_line(store):
    with api.run("triage"):
        with api.setup(), api.tool("read_file", target="a.py") as call:
            call.result("text")
        api.mark("good-answer", answer_quality="high")
    odd = span(**ODD)
    odd.events, odd.is_error = [Event("exception", T0, {"a": 1.5})], True
    write_whole(store, "odd", [odd])

    names = []
    for line in log_text(store).split("\n")[:-1]:
        message = json.loads(line)
        (body,) = message["resourceSpans"][0]["scopeSpans"][0]["spans"]
        for key in {"traceId", "spanId", "parentSpanId"} & body.keys():
            body[key] = base64.b64encode(bytes.fromhex(body[key])).decode()
        (batch,) = json_format.ParseDict(message, ExportTraceServiceRequest()).resource_spans
        parsed = batch.scope_spans[0].spans[0]
        assert (len(parsed.trace_id), len(parsed.span_id)) == (16, 8)
        assert {a.key: a.value.int_value for a in batch.resource.attributes}[v.FORMAT] == 1
        names.append(parsed.name.split()[0])
    assert sorted(names) == ["execute_tool", "mark", "run", "run_start", "setup", "work"]


def test_odd_values_cost_no_span(store):
    write_whole(store, "odd", [span(1), span(2, **ODD), span(3, big="x" * 9_000_000, small=1), span(4)])
    found = rows("SELECT attributes FROM spans ORDER BY span_id")
    assert len(found) == 4
    odd = found[1]["attributes"]
    assert (odd["nan"], odd["bytes"], odd["surrogate"], odd["huge"]) == ("NaN", "/wA=", "a?b", str(2**80))
    assert (odd["list"], odd["empty"], odd["nested"]) == ('["1","2"]', "[]", '{"a": [null]}')
    assert found[2]["attributes"].keys() == {"small", v.CAVEATS}


GOOD = encode_line(span(9))
BAD_LINES = {
    "cut": (GOOD[:80], "cut short"),
    "zeros": (b"\0" * 50, "not JSON"),
    "not utf-8": (GOOD.replace(b"work", b"w\xffk").strip(), "not JSON"),
    "two on a line": (GOOD.strip() * 2, "not JSON"),
    "other json": (b'{"a": 1}', "no OTLP span"),
    "number": (b"7", "no OTLP span"),
    "null": (b"null", "no OTLP span"),
    "no id": (GOOD.replace(b"spanId", b"other").strip(), "no id"),
    "bad time": (GOOD.replace(str(T0).encode(), b"soon").strip(), "times"),
    "no value": (encode_line(span(9, a=7, b=2)).replace(b'"intValue":"7"', b"").strip(), "no value"),
    "deep": (b"[" * 200_000 + b"]" * 200_000, "no OTLP span|nests too deeply"),
    "long": (b'"' + b"x" * 20_000_000 + b'"', "over the limit"),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_a_bad_line_is_counted_and_located_and_its_neighbours_are_read(store, name):
    line, problem = BAD_LINES[name]
    store.log.mkdir(parents=True)
    (store.log / "a.jsonl").write_bytes(
        encode_line(span(1)) + b"\n \r\n" + line + b"\n" + encode_line(span(2))
    )

    done = spanbench("analyze", "sql", "SELECT count(*) AS n FROM spans", "--format", "json")
    assert json.loads(done.stdout) == [{"n": 2}]
    (message,) = done.stderr.splitlines()
    assert "a.jsonl:4: line" in message and any(words in message for words in problem.split("|"))
    assert summary()["skipped_lines"] == 1


def test_a_span_logged_twice_counts_once_and_a_correction_wins(store):
    write_whole(store, "a", [span(1, n=1), span(2, n=2, **{v.SEQUENCE: 1}), span(3)])
    write_whole(store, "b", [span(1, n=1), span(2, n=0), span(3, **{v.SEQUENCE: 1, v.RETRACTED: True})])
    assert rows("SELECT attributes['n'] AS n FROM spans ORDER BY n") == [{"n": "1"}, {"n": "2"}]


def test_gzipped_logs_are_read_as_they_are_and_a_cut_one_keeps_what_it_has(log, store):
    log.add_run()
    before = summary()
    path = store.log / store.log_files()[0]
    packed = gzip.compress(path.read_bytes())
    path.with_suffix(".jsonl.gz").write_bytes(packed)
    path.unlink()
    assert summary() == before

    path.with_suffix(".jsonl.gz").write_bytes(packed[:-6])
    assert only_run()["token_proxy"] == 100
    assert "gzip data" in summary()["skipped"][0]["problem"]


def test_a_newer_format_gets_a_clear_message(store):
    store.log.mkdir(parents=True)
    (store.log / "a.jsonl").write_bytes(GOOD.replace(b'"intValue":"1"', b'"intValue":"2"'))
    assert "log format 2" in spanbench("analyze", "runs", code=2).stderr


def test_a_store_may_lie_in_any_folder(tmp_path):
    odd = tmp_path / "it's [a]=b café*"
    with api.run("triage", store=odd):
        pass
    assert len(runs("--store", odd)) == 1


def test_where_the_store_is(project, tmp_path, monkeypatch):
    monkeypatch.delenv("SPANBENCH_STORE")
    (project / ".git").mkdir()
    (project / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(project / "a" / "b")
    assert find_store().root == project / ".spanbench"
    (project / "a" / ".spanbench").mkdir()
    assert find_store().brain == project / "a" / ".spanbench" / "brain"
    (tmp_path / "home" / "forge" / "brain").mkdir(parents=True)
    assert find_store().root == tmp_path / "home" / "forge" / "brain" / "spanbench"
    monkeypatch.setenv("FORGE_BRAIN_PATH", str(tmp_path / "other"))
    assert find_store("here").brain == tmp_path / "other"
