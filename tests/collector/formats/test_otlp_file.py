"""Importing OTLP/JSON files."""

import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spanbench as api
from spanbench_collector.log.files import write_whole
from spanbench_collector.log.otlp import decode_spans
from spanbench_collector.log.spans import Event, encode_line
from spanbench_core import vocabulary as v
from support.otlp import message, root, span, tool, write_trace
from support.product import log_text, only_run, pick, rows, runs, spanbench


def imported(*spans):
    spanbench("import", write_trace("task.jsonl", *spans))
    return sorted(pick(run, "scenario_id", "mode", "status", "tool_calls") for run in runs())


def test_a_file_of_several_traces_is_one_run():
    later = {"trace": "b", "at": 200}
    assert imported(tool(), root(), tool(**later), root(**later)) == [("task", "manual", "ok", 2)]
    assert pick(only_run(), "wall_ms", "origin", "revision") == (300, "imported", None)


def test_resources_name_their_runs():
    resources = [{v.RUN_ID: "1", v.SCENARIO_ID: "s", v.MODE: mode} for mode in ("Manual", "index")]
    resources.append({**resources[1], v.RUN_ID: "2"})
    spans = [make(trace=n, resource=r) for n, r in enumerate(resources) for make in (tool, root)]
    assert imported(*spans) == [("s", "index", "ok", 1), ("s", "index", "ok", 1), ("s", "manual", "ok", 1)]


def test_labels_on_one_span_name_the_whole_file():
    labels = {v.SCENARIO_ID: "s", v.MODE: "index"}
    assert imported(tool(), root(labels), tool(trace="b"), root(trace="b")) == [("s", "index", "ok", 2)]


def test_one_trace_can_hold_several_runs():
    first, second = (span(name, {v.SCENARIO_ID: name}) for name in ("a", "b"))
    calls = [tool(parent=first.span_id), tool(at=1, parent=second.span_id), tool(at=9, parent=second.span_id)]
    found = imported(*calls, first, second, root({v.MODE: "index"}))
    assert found == [("a", "index", "ok", 1), ("b", "index", "ok", 2)]


@pytest.mark.parametrize(
    ("spans", "status"),
    [
        ([tool()], "incomplete"),
        ([tool(), root(is_error=True)], "failed"),
        ([tool(is_error=True), root()], "ok"),
        ([tool(parent=None, is_error=True)], "ok"),
        ([tool(), root(), span("poll", trace="b")], "ok"),
    ],
)
def test_the_root_of_the_calls_says_how_the_run_ended(spans, status):
    assert imported(*spans) == [("task", "manual", status, 1)]


def test_a_parent_in_another_process_is_not_missing():
    export = message(tool())
    export["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["flags"] = 0x301
    Path("task.json").write_text(json.dumps(export))
    spanbench("import", "task.json")
    assert only_run()["status"] == "ok"


def test_importing_again_adds_only_what_is_new(store):
    assert imported(tool()) == [("task", "manual", "incomplete", 1)]
    assert imported(tool(), tool(at=9), root()) == [("task", "manual", "ok", 2)]
    before = log_text(store)
    assert "1 unchanged" in spanbench("import", "task.jsonl").stdout
    assert log_text(store) == before
    spanbench("import", "task.jsonl", "--scenario", "triage", "--mode", "index", "--label", "v2")
    assert pick(only_run(), "scenario_id", "mode", "revision") == ("triage", "index", "v2")


@pytest.mark.parametrize(
    "save",
    [
        lambda export: json.dumps(export, indent=2).replace("\n", "\r\n").encode("utf-16"),
        lambda export: json.dumps([export]).encode("utf-8-sig"),
        lambda export: gzip.compress(json.dumps(export).encode()),
        lambda export: f'{{"resourceLogs": []}}\n\n{json.dumps(export)}\n'.encode(),
        lambda export: json.dumps({"batches": export["resourceSpans"]}).encode(),
    ],
    ids=["powershell", "array", "gzip", "with logs", "tempo"],
)
def test_files_as_tools_save_them(save):
    Path("task.json").write_bytes(save(message(tool("Größe"), root())))
    spanbench("import", "task.json")
    assert pick(only_run(), "status", "chars_surfaced") == ("ok", 5)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda text: text[:90], "task.jsonl:1: the JSON is cut short"),
        (lambda text: text.replace('"spanId"', '"other"'), "task.jsonl:1: not OTLP: a span lacks 'spanId'"),
        (lambda text: text.replace('"startTimeUnixNano": "', '"startTimeUnixNano": "-'), "out of range"),
        (lambda text: '{"resourceSpans": []}', "holds no spans"),
    ],
)
def test_a_broken_file_is_named_and_writes_nothing(store, spoil, said):
    path = write_trace("task.jsonl", tool(), root())
    path.write_text(spoil(path.read_text()))
    assert said in spanbench("import", path, code=2).stderr
    assert store.log_files() == []


def test_a_torn_line_leaves_lower_bounds():
    path = write_trace("task.jsonl", tool(), root(), tool())
    path.write_text(path.read_text()[:-30])
    spanbench("import", path)
    assert pick(only_run(), "tool_calls", "chars_surfaced", "lost_records") == (1, None, 1)


def test_our_own_log_imports_whole(store, log):
    with api.run("triage", mode="index"), api.tool("read_file", target="a.py") as call:
        call.result("four")
    run_id = log.add_run("other")
    # What a child process adds to a run, a correction of it, and a span of no run.
    child = {v.RUN_ID: run_id, v.KIND: "tool", v.RECORDER: "api"}
    write_whole(store, run_id, [span("late", {**child, v.PAYLOAD_CHARS: 1})])
    write_whole(store, run_id, [span("late", {**child, v.PAYLOAD_CHARS: 2, v.SEQUENCE: 1})])
    write_whole(store, "spans", [root({"order.id": "A-7"})])
    spanbench("import", store.log, "--store", "copy")
    query = "SELECT digest FROM spans ORDER BY digest"
    assert runs("--store", "copy") == runs() and rows(query, "--store", "copy") == rows(query)
    assert "0 new, 0 updated" in spanbench("import", store.log, "--store", "copy").stdout


def test_a_log_of_a_newer_format_is_refused(store, log):
    log.add_run()
    Path("new.jsonl").write_text(
        log_text(store).replace('format","value":{"intValue":"1"', 'format","value":{"intValue":"2"')
    )
    assert "Upgrade spanbench" in spanbench("import", "new.jsonl", code=2).stderr


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@settings(max_examples=500)
@given(st.data())
def test_a_message_with_any_value_anywhere_is_read_or_refused(data):
    more = {"n": 1, "f": 0.5, "b": b"x", "l": [1], "t": True}
    export = message(tool(more=more, is_error=True, events=[Event("e", 1, more)], resource=more))
    owner, key = data.draw(st.sampled_from(list(places(export))))
    owner[key] = data.draw(
        st.sampled_from([None, True, -1, 1e999, 2**70, "", "é=", "\ud800", [], [[]], {"a": 1}])
    )
    try:
        spans = decode_spans(export)
    except ValueError as error:
        assert str(error).startswith("not OTLP")
    else:
        assert all(len(decode_spans(json.loads(encode_line(one)))) == 1 for one in spans)
