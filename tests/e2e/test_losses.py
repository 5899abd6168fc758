"""Whatever goes wrong between an agent and the log, its run is exact or it is incomplete."""

import json
import os
import sys
from pathlib import Path

import pytest

from agents.harness import model, python_of  # noqa: F401
from support.index import write_scenario
from support.product import only_run, pick, spanbench, summary

# ruff: noqa: F811

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")

PRELUDE = """
import os, resource, sys
from opentelemetry import trace
def calls(count, pause=lambda: None):
    facts = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "read", "gen_ai.tool.call.result": "four"}
    for _ in range(count):
        trace.get_tracer("app").start_span("execute_tool read", attributes=facts).end()
        pause()
limits = resource.getrlimit(resource.RLIMIT_NOFILE)
def no_descriptors():
    os.closerange(3, 256)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
"""
# By name: the agent, and its run's status, calls and lost records.
AGENTS = {
    "a brief shortage of descriptors": (
        "calls(2); no_descriptors(); calls(3); resource.setrlimit(resource.RLIMIT_NOFILE, limits); calls(5)",
        ("ok", 10, 0),
    ),
    "a shortage to the end": ("calls(2); no_descriptors(); calls(8)", ("incomplete", 2, 8)),
    "a kill during a shortage": ("calls(2); no_descriptors(); calls(8); os._exit(0)", ("incomplete", 2, 8)),
    "a daemon that reuses our descriptor": (
        "calls(5); os.closerange(3, 256); mine = [open('mine', 'a') for _ in range(9)]; calls(5)\n"
        "[file.write('x') and file.close() for file in mine]; assert open('mine').read() == 'x' * 9",
        ("ok", 10, 0),
    ),
    "vcrpy in a forked worker": (
        "import vcr\ncalls(2)\nif os.fork() == 0:\n"
        "    with vcr.use_cassette('tape.yaml') as tape: calls(8)\n"
        "    os._exit(len(tape))\nassert os.wait()[1] == 0",
        ("ok", 10, 0),
    ),
    "a test that patches http.client and socket": (
        "from unittest.mock import patch\n"
        "with patch('http.client.HTTPConnection') as http, patch('socket.socket', side_effect=OSError): calls(5)\n"
        "calls(5); assert not http.called",
        ("ok", 10, 0),
    ),
    "gevent without threads": (
        "import gevent.monkey; gevent.monkey.patch_all(thread=False)\n"
        "gevent.joinall([gevent.spawn(calls, 5, gevent.sleep) for _ in range(50)], raise_error=True)",
        ("ok", 250, 0),
    ),
    "a sampler that drops spans": (
        "from opentelemetry.sdk.trace import TracerProvider, sampling\n"
        "calls(2); trace.set_tracer_provider(TracerProvider(sampling.ALWAYS_OFF)); calls(8)",
        ("incomplete", 2, 1),
    ),
    "a span that cannot be sent": (
        "calls(9); trace.get_tracer('app').start_span('x', start_time='soon').end()",
        ("incomplete", 9, 1),
    ),
}


def run(script, *options):
    Path("agent.py").write_text(PRELUDE + script)
    return spanbench("run", *options, "--", python_of(".venv-agents"), "agent.py")


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.thorough_cases
def test_the_hook_is_exact_or_says_how_much_is_missing(store, name):
    script, expected = AGENTS[name]
    said, record = run(script).stderr, only_run()
    assert pick(record, "status", "tool_calls", "lost_records") == expected
    if expected[2]:
        assert f"INCOMPLETE: {expected[2]} record(s)" in said and record["token_proxy"] is None
    assert not list(store.cache.glob("lost/*"))


def test_a_mode_that_lost_calls_supports_no_claim():
    for mode, script in (("manual", "calls(10)"), ("tool", "calls(2); no_descriptors(); calls(8)")):
        run(script, "s", "--mode", mode)
    (comparison,) = summary()["comparisons"]
    assert pick(comparison, "scenario_count", "claim") == (0, "internal-only")


def test_a_reply_that_never_reached_us_is_a_loss(model):
    run("""import httpx
with httpx.stream("POST", os.environ["OPENAI_BASE_URL"] + "/chat/completions", json={"messages": [], "stream": True}):
    os._exit(0)""")
    assert pick(only_run(), "status", "lost_records") == ("incomplete", 1)


API = """
import os, resource, spanbench
def call():
    with spanbench.tool("read") as tool:
        tool.result("four")
"""


@pytest.mark.parametrize(
    "start", ["", "call(); os.fork() and os._exit(os.wait()[1]); "], ids=["joining", "forked"]
)
def test_a_child_that_cannot_write_to_the_log_is_a_loss(start):
    ending = "resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3)); call(); os._exit(0)"
    spanbench("run", "--", sys.executable, "-c", f"{API}spanbench.tool; {start}{ending}")
    assert only_run()["status"] == "incomplete"


@pytest.mark.parametrize(("kept", "missing"), [(0, 3), (2, 1)], ids=["deleted", "cut at a line's end"])
def test_a_log_file_that_goes_missing_is_noticed(store, kept, missing):
    command = [sys.executable, "-c", f"{API}call(); call(); call()"]
    spanbench("run", write_scenario(manual={"command": command}))
    assert pick(only_run(), "status", "tool_calls") == ("ok", 3)
    (path,) = (path for path in store.log.rglob("*.jsonl") if "run_start" not in path.read_text())
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:kept])) if kept else path.unlink()
    spanbench("mark", "plan-changed", "--run", only_run()["run_id"])  # It must not make up the number.
    assert pick(only_run(), "status", "lost_records", "token_proxy") == ("incomplete", missing, None)
    assert f"{missing} of its 3 records are gone" in str(only_run()["caveats"])


def test_an_imported_file_that_is_cut_is_noticed_and_mended_by_importing_again(store):
    events = [{"tool_name": "read", "payload_chars": 4}] * 3
    Path("run.json").write_text(json.dumps({"scenario_id": "s", "mode": "manual", "events": events}))
    spanbench("import", "run.json")
    (path,) = store.log.rglob("*.jsonl")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    assert pick(only_run(), "status", "lost_records") == ("incomplete", 1)
    spanbench("import", "run.json")
    assert pick(only_run(), "status", "token_proxy") == ("ok", 3)
