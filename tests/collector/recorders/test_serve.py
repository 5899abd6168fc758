"""`spanbench serve`, and how it sorts spans into runs."""

import os
import shutil
import subprocess
import time

import httpx
import psutil
import pytest

from spanbench_collector.measure.tools import ToolRules
from spanbench_collector.recorders.otlp.sorter import RunSorter
from spanbench_collector.runs.recording import Recording, new_run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario
from support.otlp import TRACES, message, root, span, tool
from support.product import ROOT, only_run, pick, rows, runs, spanbench, standing

NODE = ROOT / "tests" / "node"


def serving(*options, **variables):
    return standing("serve", "--port", "0", *options, **variables)


def send(sorter, *spans):
    for one in spans:
        sorter.add([one])


def table(*names):
    return sorted(pick(run, *names) for run in runs())


@pytest.fixture
def sorter(store):
    now = [0.0]
    made = RunSorter(store, ToolRules(), clock=lambda: now[0])
    made.wait = lambda seconds: now.append(now.pop() + seconds)
    return made


def test_what_was_answered_survives_a_kill():
    with (
        serving("--scenario", "triage", "--mode", "Index") as server,
        httpx.Client(trust_env=False) as client,
    ):
        for line in (TRACES / "strands.jsonl").read_bytes().splitlines():
            headers = {"Content-Type": "application/json"}
            client.post(f"{server.url}/v1/traces", content=line, headers=headers).raise_for_status()
        server.kill()
    fields = ("scenario_id", "mode", "status", "tool_calls", "llm_calls", "input_tokens", "caveats")
    assert pick(only_run(), *fields) == ("triage", "index", "ok", 5, 5, 1500, [])


@pytest.mark.parametrize(("exporter", "compression"), [("http", "none"), ("proto", "gzip")])
def test_a_real_node_exporter_reaches_the_receiver(exporter, compression):
    if not shutil.which("node") or not (NODE / "node_modules").is_dir():
        pytest.skip("needs Node, and `npm install --no-package-lock` in tests/node")
    with serving(SPANBENCH_TOKEN="open-sesame") as server:
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
            "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20open-sesame",
        }
        command = ["node", NODE / "export_spans.mjs", exporter]
        subprocess.run(command, env={**os.environ, **variables}, check=True, timeout=60)
    assert server.returncode == 0 or os.name == "nt"
    fields = ("scenario_id", "status", "tool_calls", "chars_surfaced", "files_opened")
    assert pick(only_run(), *fields) == ("from-node", "ok", 1, len("launch 🚀"), 1)


def test_serving_beyond_loopback_without_a_token_is_refused():
    assert "SPANBENCH_TOKEN" in spanbench("serve", "--host", "0.0.0.0", code=2).stderr


def test_a_run_is_incomplete_until_its_root_comes_and_a_retry_counts_once(sorter):
    send(sorter, tool(at=10), tool(at=10))
    assert table("status", "tool_calls") == [("incomplete", 1)]
    send(sorter, root())
    assert table("status", "tool_calls", "wall_ms") == [("ok", 1, 100)]


def test_each_process_is_a_run_until_it_falls_silent(sorter):
    def task(trace, pid):
        resource = {"service.name": "coder", "process.pid": pid}
        send(sorter, tool(trace=trace, resource=resource), root(trace=trace, resource=resource))

    task("a", 1)
    task("b", 2)
    sorter.wait(299)
    task("c", 1)
    sorter.wait(301)
    task("d", 1)
    assert table("scenario_id", "tool_calls") == [("coder", 1), ("coder", 1), ("coder", 2)]
    assert sum("2 traces were taken as one run" in str(run["caveats"]) for run in runs()) == 1


def test_a_slow_call_does_not_split_its_trace(sorter):
    send(sorter, tool())
    sorter.wait(1000)
    send(sorter, tool(at=50), root())
    assert table("status", "tool_calls") == [("ok", 2)]


def test_labels_on_the_root_alone_move_its_trace(sorter):
    for trace, mode in (("a", "manual"), ("b", "index")):
        labels = {v.SCENARIO_ID: "triage", v.MODE: mode}
        send(sorter, tool(trace, trace=trace), tool(trace=trace, at=9), root(labels, trace=trace))
    assert table("scenario_id", "mode", "status", "tool_calls") == [
        ("triage", "index", "ok", 2),
        ("triage", "manual", "ok", 2),
    ]
    assert rows("SELECT count(*) AS n FROM spans WHERE kind = 'tool'") == [{"n": 4}]


def test_a_named_run_goes_on_across_processes_and_restarts(sorter, store):
    first, second = ({v.RUN_ID: "../nightly 7", "process.pid": pid} for pid in (1, 2))
    send(sorter, tool(resource=first), root(resource=first))
    later = {"trace": "b", "at": 400, "resource": second}
    send(RunSorter(store, ToolRules()), tool(**later), root(**later))
    assert table("tool_calls", "wall_ms", "caveats") == [(2, 500, [])]


def test_many_runs_at_once_do_not_use_up_the_open_files(sorter, store):
    for at in (0, 9):
        send(sorter, *(tool(at=at, trace=n, resource={v.RUN_ID: n}) for n in range(100)))
    assert sum(file.path.startswith(str(store.log)) for file in psutil.Process().open_files()) <= 64
    assert table("tool_calls") == [(2,)] * 100


def test_spans_can_join_a_live_run_without_ending_it(sorter, store):
    recording = Recording(new_run(Scenario("triage"), "index"), store)
    recording.start()
    resource = {v.RUN_ID: recording.run.run_id}
    send(sorter, tool(resource=resource), root(resource=resource))
    assert table("scenario_id", "mode", "status", "tool_calls") == [("triage", "index", "incomplete", 1)]


def test_an_ordinary_service_and_a_shared_mcp_server_make_no_run(sorter):
    served = span("tools/call grep", {"mcp.method.name": "tools/call"}, trace="b", otlp_kind=2)
    send(sorter, root({"order.id": "A-7"}), served)
    assert runs() == []
    assert rows("SELECT attributes['order.id'] AS id FROM spans WHERE name = 'task'") == [{"id": "A-7"}]


def test_an_unwritable_store_is_a_503_and_the_retry_is_recorded(store):
    store.root.write_text("a file in the way")
    with serving() as server, httpx.Client(trust_env=False) as client:
        body = message(tool(), root())
        assert client.post(f"{server.url}/v1/traces", json=body).status_code == 503
        store.root.unlink()
        assert client.post(f"{server.url}/v1/traces", json=body).status_code == 200
    assert table("status", "tool_calls") == [("ok", 1)]


@pytest.mark.parametrize("resource", [{}, {v.RUN_ID: "nightly"}])
def test_a_restart_in_the_middle_of_a_trace_leaves_no_run_that_passes_for_whole(sorter, store, resource):
    send(sorter, tool(resource=resource))
    send(RunSorter(store, ToolRules()), tool(at=50, resource=resource), root(resource=resource))
    assert {run["status"] for run in runs()} == {"incomplete"}
    assert sum(run["tool_calls"] for run in runs()) == 2
    assert any("was not running for all of a trace" in str(run["caveats"]) for run in runs())


def test_a_trace_that_began_while_nobody_listened_is_incomplete(sorter):
    call, top = tool(), root()
    call.start_ns = call.end_ns = top.end_ns = time.time_ns() + 1000
    top.start_ns = top.end_ns - 60 * 10**9
    send(sorter, call, top)
    assert table("status") == [("incomplete",)]
