"""Plans, made against a real MCP server over both transports."""

import json
import socket
import subprocess
import sys
import time

import psutil
import pytest

from support.index import SCENARIO, SERVER, write_scenario
from support.product import log_text, only_run, pick, rows, runs, spanbench

pytestmark = pytest.mark.usefixtures("quick_start")

STDIO = [sys.executable, str(SERVER), "--with-faults"]
CALLERS = {"tool": "callers", "arguments": {"name": "charge"}, "expect": ["src/user_3.py"]}
SOURCE = {"tool": "source", "arguments": {"name": "charge"}}


def test_a_short_scenario_measures_a_server_as_worked_out_by_hand(project, store):
    (project / "server.py").write_text(SERVER.read_text())
    (project / "s.toml").write_text(SCENARIO)
    assert len(SCENARIO.splitlines()) < 15
    spanbench("run", "s.toml", "--repeat", 2)

    # callers gives 20 lines of 29 characters and 61 digits, and source gives 19 + 30 × 25 characters.
    first, second, instructions = 641, 769, len("Ask for a symbol's callers first.")
    schemas = {row["tool_name"]: row["chars"] for row in rows("FROM tool_schemas")}
    assert set(schemas) == {"callers", "source", "grep", "read_file", "list_files"}
    for run in runs():
        fixed = run["tool_schema_chars"]
        assert 0 < fixed - sum(schemas.values()) <= 7  # The brackets and commas of two lists.
        assert run["context_proxy"] == -(-(3 * (fixed + instructions) + 2 * first + second) // 4)
        assert pick(run, "token_proxy", "files_surfaced", "answer_quality") == (353, 20, "high")
        assert pick(run, "driver", "servers", "input_tokens") == ("plan", ["index 1.2"], None)
        assert run["setup_ms"] > run["wall_ms"] >= run["time_to_full_proof_ms"]
    assert "order.price" not in log_text(store)


def test_a_cold_mode_pays_for_the_servers_start():
    spanbench("run", write_scenario(cold={"server": STDIO, "calls": [CALLERS]}))
    assert only_run()["time_to_full_proof_ms"] > only_run()["setup_ms"] > 0


@pytest.mark.thorough
def test_streamable_http_gives_the_same_counts():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([sys.executable, SERVER, str(port)]) as server:
        try:
            while not psutil.Process(server.pid).net_connections():
                assert server.poll() is None
                time.sleep(0.05)
            url = f"http://127.0.0.1:{port}"
            modes = {"http": f"{url}/mcp", "stdio": STDIO[:2], "wrong_path": f"{url}/none"}
            plans = {name: {"server": at, "calls": [CALLERS, SOURCE]} for name, at in modes.items()}
            done = spanbench("run", write_scenario(**plans))
        finally:
            server.kill()
    http, stdio, wrong = rows("SELECT status, token_proxy, context_proxy, servers FROM runs ORDER BY mode")
    assert http == stdio and http["token_proxy"] == 353
    assert wrong["status"] == "failed" and "the server failed as it started" in done.stderr


@pytest.mark.thorough
def test_each_fault_has_its_message_and_the_experiment_goes_on():
    modes = {
        "unknown": {"server": STDIO, "calls": [{"tool": "caller"}]},
        "hung": {"server": STDIO, "calls": [{"tool": "hang"}], "call_timeout_s": 0.2},
        "dead": {"server": STDIO, "calls": [CALLERS, {"tool": "die"}]},
        "absent": {"server": ["no-such-server"], "calls": [CALLERS]},
        "crashing": {"server": [sys.executable, "-c", "exit('no index')"], "calls": [CALLERS]},
        "mute": {"server": ["sleep", "60"], "calls": [CALLERS], "start_timeout_s": 0.2},
        "missed": {"server": STDIO, "calls": [{**SOURCE, "expect": ["refund"]}, CALLERS]},
    }
    before = psutil.Process().children(recursive=True)
    done = spanbench("run", write_scenario(**modes))
    for message in (
        'call 1 names an unknown tool, "caller". Did you mean "callers"?',
        "the server hung in hang, and gave no answer within 0.2 s (the key call_timeout_s)",
        'the server ended or hung up in die (its last words: "out of memory")',
        'cannot start "no-such-server"',
        'as it started (its last words: "no index")',
        "the server hung as it started",
        'the result of call 1, to source, lacks "refund". It began: def charge',
    ):
        assert message in done.stderr
    assert "Runs: 1 ok, 6 failed" in done.stdout
    (missed,) = rows("FROM runs WHERE status = 'ok'")
    assert pick(missed, "answer_quality", "evidence_pct", "time_to_full_proof_ms") == ("medium", 50, None)
    assert psutil.Process().children(recursive=True) == before


@pytest.mark.parametrize(("reuse", "servers"), [(True, 1), (False, 2)])
@pytest.mark.thorough_cases
def test_only_reuse_keeps_a_server_between_runs(reuse, servers):
    scenario = write_scenario(warm={"server": STDIO, "reuse": reuse, "calls": [{"tool": "pid"}]})
    spanbench("run", scenario, "--repeat", 2, "--keep-content")
    said = rows(
        "SELECT DISTINCT attributes['gen_ai.tool.call.result'] AS text FROM spans WHERE kind = 'tool'"
    )
    assert len(said) == servers and not any(psutil.pid_exists(int(row["text"].split()[0])) for row in said)


@pytest.mark.thorough
def test_the_settings_give_a_mode_its_defaults_and_a_trimmed_list_costs_less(project):
    server = json.dumps(STDIO)
    (project / "spanbench.toml").write_text(
        f'[modes.all]\nserver = {server}\n[modes.few]\nserver = {server}\ntools = ["callers"]\ncalls_from = "all"'
    )
    spanbench("run", write_scenario(all={"calls": [CALLERS]}), "--mode", "all", "--mode", "few")
    whole, few = rows("FROM runs ORDER BY mode")
    assert whole["token_proxy"] == few["token_proxy"] and whole["context_proxy"] > few["context_proxy"]


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ({"command": "agent --fast"}, 'list its words: ["agent", "--fast"]'),
        ({"calls": [SOURCE], "server": "my-server --stdio"}, 'list its words: ["my-server", "--stdio"]'),
        ({"calls": [SOURCE], "command": ["true"]}, "has both command and calls"),
        ({"server": STDIO}, "has no command, calls or model"),
        ({"calls": [{**SOURCE, "expects": ["x"]}]}, "A call has tool, arguments, expect and capture"),
        ({"calls": [SOURCE], "reuse": True}, 'Name it "m_warm"'),
        ({"calls_from": "other"}, 'takes calls_from "other"'),
        ({"model": "m"}, "no base_url"),
    ],
)
def test_a_mistake_in_a_mode_is_named_before_anything_runs(store, mode, message):
    done = spanbench("run", write_scenario(m=mode), code=2)
    assert message in done.stderr and "s.json" in done.stderr and not store.log_files()
