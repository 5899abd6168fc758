import json
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbench_collector.recorders.mcp import framing
from support.product import (
    ROOT,
    SPANBENCH,
    log_text,
    only_run,
    pick,
    rows,
    runs,
    spanbench,
    spanbench_process,
)

# Reads all that the client has to say, then answers with the bytes of a file.
CANNED = """
import sys
open("received", "wb").write(sys.stdin.buffer.read())
sys.stdout.buffer.write(open("replies", "rb").read())
sys.exit(int(sys.argv[1]))
"""


def by_line(message):
    return json.dumps(message, ensure_ascii=False).encode() + b"\r\n"


def by_length(message):
    body = json.dumps(message, ensure_ascii=False, indent=1).encode()
    return b"Content-Type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


def call(id, name, **arguments):
    return {
        "jsonrpc": "2.0",
        "id": id,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


def reply(id, text, **more):
    return {"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": text}], **more}}


def session(project, requests, replies, *options, frame=by_line, code=0):
    sent, answered = b"".join(map(frame, requests)), b"starting \xff\n" + b"".join(map(frame, replies))
    (project / "replies").write_bytes(answered)
    done = spanbench_process(
        "proxy", *options, "--", sys.executable, "-c", CANNED, code, input=sent, text=False, code=code
    )
    assert (done.stdout, (project / "received").read_bytes()) == (answered, sent)
    return done


def events():
    return [
        tuple(row.values())
        for row in rows("SELECT tool_name, kind, payload_chars, is_error FROM tool_events ORDER BY ALL")
    ]


@pytest.mark.parametrize("frame", [by_line, by_length])
def test_calls_in_flight_together_pass_unchanged_and_are_recorded(project, store, frame):
    tools = [{"name": "view", "description": "é"}]
    listing = [{"id": id, "method": "tools/list"} for id in ("l1", "l2")]
    requests = [
        *listing,
        call(1, "view", file_path="a.rs"),
        call("1", "seek", query="q"),
        [call(2, "ingest"), call(3, "glob")],
    ]
    replies = [
        *({"id": id, "result": {"tools": tools}} for id in ("l1", "l2")),
        {"id": 1, "method": "roots/list"},
        reply("1", '{"hits": [{"file_path": "b.rs"}]}'),
        [{"id": 3, "error": {"code": -32602, "message": "no pattern"}}, reply(2, "done")],
        reply(1, "価格 content", structuredContent={"text": "価格 content"}),
    ]
    session(project, requests, replies, "--mode", "m1nd_warm", frame=frame)
    assert events() == [
        ("glob", "search", 10, True),
        ("ingest", "other", 4, False),
        ("seek", "search", 33, False),
        ("view", "read", 10, False),
    ]
    record = only_run()
    assert pick(record, "status", "tool_calls", "chars_surfaced", "files_opened", "files_surfaced") == (
        "ok",
        3,
        53,
        1,
        2,
    )
    assert record["tool_schema_chars"] == len('[{"name":"view","description":"é"}]')
    assert "価格" not in log_text(store)


def test_calls_that_are_answered_later_asked_again_cancelled_or_never_answered(project):
    requests = [
        call(1, "task"),
        {"id": 2, "method": "tasks/result", "params": {"taskId": "t"}},
        call(3, "asks"),
        {**call(4, "asks"), "params": {"name": "asks", "arguments": {}, "inputResponses": {}}},
        call(5, "cancelled"),
        {"method": "notifications/cancelled", "params": {"requestId": 5}},
        call(6, "lost"),
    ]
    replies = [
        {"id": 1, "result": {"task": {"taskId": "t", "status": "working"}}},
        reply(2, "late"),
        {"id": 3, "result": {"resultType": "input_required", "inputRequests": {}}},
        reply(4, "no", isError=True),
        reply(5, "too late"),
    ]
    session(project, requests, replies, code=3)
    assert [(name, size, failed) for name, _, size, failed in events()] == [
        ("asks", 2, True),
        ("cancelled", None, True),
        ("lost", None, True),
        ("task", 4, False),
    ]
    assert pick(only_run(), "status", "chars_surfaced") == ("failed", None)


def test_bad_settings_do_not_take_the_server_away(project, store):
    (project / "spanbench.toml").write_text("nonsense = 1")
    assert b"records nothing" in session(project, [call(1, "view")], [reply(1, "x")]).stderr
    assert not store.root.exists()


@given(
    st.lists(st.tuples(st.booleans(), st.dictionaries(st.text(), st.text(), max_size=2)), max_size=5),
    st.integers(1, 40),
)
def test_framing_does_not_depend_on_how_the_bytes_arrive(messages, step):
    stream = b"".join((by_line if newline else by_length)(message) for newline, message in messages)
    framer = framing.Framer()
    found = [m for start in range(0, len(stream), step) for m in framer.feed(stream[start : start + step])]
    assert list(map(json.loads, found)) == [message for _, message in messages]


def test_an_oversized_message_is_passed_over_and_the_next_is_read(monkeypatch):
    monkeypatch.setattr(framing, "MAX_MESSAGE_BYTES", 100)
    framer, big = framing.Framer(), {"a": "x" * 200}
    assert framer.feed(by_line(big) + by_length(big) + by_line({})) == [b"{}\r\n"]
    assert framer.oversized == 2


CLIENT = """
import asyncio, sys
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

async def main(folder, *command):
    server = StdioServerParameters(command=command[0], args=[*command[1:], folder])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        await session.list_tools()
        calls = [("read_text_file", {"path": f"{folder}/{name}"}) for name in ("a.py", "b.py", "a.py", "gone.py")]
        calls.append(("search_files", {"path": folder, "pattern": "*.py"}))
        results = await asyncio.gather(*(session.call_tool(*call) for call in calls))
        print(sum(len(block.text) for result in results for block in result.content))

asyncio.run(main(*sys.argv[1:]))
"""


def test_the_official_client_talks_through_the_proxy_to_the_filesystem_server(project):
    python = ROOT / ".venv-agents" / "bin" / "python"
    server = ROOT / "tests/node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
    if not (python.exists() and server.exists()):
        pytest.skip("needs the MCP SDK and npm's filesystem server, which `make test` installs")
    (project / "a.py").write_text("Größe 🚀\n")
    (project / "b.py").write_text("x" * 300_000)

    # The client hands the proxy none of the run's variables, and has spans of its own for each call.
    done = spanbench_process(
        "run", "s", "--", python, "-c", CLIENT, project, *SPANBENCH, "proxy", "--", "node", server
    )
    record = only_run()
    assert pick(record, "tool_calls", "tool_errors", "files_opened", "repeat_reads", "search_iterations") == (
        5,
        1,
        2,
        1,
        1,
    )
    assert record["chars_surfaced"] == int(done.stdout) and record["tool_schema_chars"] > 1000
    assert "by proxy" in done.stderr


def test_the_proxy_ends_with_its_server_though_the_client_stays():
    with subprocess.Popen([*SPANBENCH, "proxy", "--", "sh", "-c", "exit 4"], stdin=subprocess.PIPE) as proxy:
        assert proxy.wait(60) == 4


def test_the_real_cases_of_listing_linking_and_summarising(project, shared_data):
    for name in ("list-order", "resource-links", "structured-summary"):
        folder = shared_data / "faults" / "mcp" / name
        sides = (json.loads((folder / f"{side}.json").read_text()) for side in ("requests", "replies"))
        session(project, *sides, "--scenario", name)
    made = {run["scenario_id"]: run for run in runs()}
    assert made["list-order"]["tool_schema_chars"] == 325
    assert made["resource-links"]["files_surfaced"] == 3 and made["resource-links"]["chars_surfaced"] > 0
    assert made["structured-summary"]["structured_proxy"] == 3100 / 4


@pytest.mark.parametrize(
    ("worse", "metric"), [(reply(1, "No.", isError=True), "failed_calls"), (reply(1, "[]"), "empty_results")]
)
def test_a_server_that_does_less_is_a_regression_through_the_proxy_too(project, worse, metric):
    for label, answer in [("old", reply(1, "src/a.py:1:x" * 99)), ("new", worse)]:
        session(project, [call(1, "seek", query="x")], [answer], "--label", label)
    changes = json.loads(spanbench("analyze", "compare", "old", "new", "--json", code=1).stdout)["changes"]
    assert {
        c["metric"]: c["verdict"] for c in changes if c["verdict"] != "PASS" and "_ms" not in c["metric"]
    } == {metric: "REGRESSION"}


def test_a_session_becomes_a_plan_without_what_fails_or_edits(project):
    requests = [call(1, "seek", query='a "b"'), call(2, "write_file", path="a.py"), call(3, "view", path="b")]
    replies = [reply(1, "src/a.py:1:x"), reply(2, "done"), reply(3, "no such file", isError=True)]
    session(project, requests, replies, "--keep-content")
    spanbench("init", "--from-run", "last")
    text = (project / "scenarios" / "mcp_plan.toml").read_text()
    mode = tomllib.loads(text)["modes"]["mcp"]
    assert mode["calls"] == [{"tool": "seek", "arguments": {"query": 'a "b"'}, "expect": ["src/a.py"]}]
    assert mode["server"][:2] == [sys.executable, "-c"] and "it changes files" in text and "it failed" in text
