"""The Claude Code hook, fed the payloads that the agent sends."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from support.product import ROOT, SPANBENCH, only_run, pick, rows, spanbench, spanbench_process
from support.transcripts import Claude, save

SESSION = Claude().prompt().call("a").result("a", "     1→x = 1")
SESSION.call("b", "Bash", {"command": "rg y"}).result("b", "Exit code 2", is_error=True)


def payload(event, **fields):
    transcript = str(Path("s1.jsonl").absolute())
    common = {"session_id": "s1", "transcript_path": transcript, "cwd": "/repo", "hook_event_name": event}
    return json.dumps({**common, **fields})


def read_payload():
    response = {"type": "text", "file": {"filePath": "/repo/a.py", "content": "x = 1"}}
    call = {"tool_name": "Read", "tool_input": {"file_path": "/repo/a.py"}, "tool_response": response}
    return payload("PostToolUse", **call, tool_use_id=SESSION.id("toolu", "a"), duration_ms=12)


def failure_payload():
    call = {"tool_name": "Bash", "tool_input": {"command": "rg y"}, "error": "Exit code 2"}
    return payload("PostToolUseFailure", **call, tool_use_id=SESSION.id("toolu", "b"))


def hook(text, *options):
    with mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode()))):
        done = spanbench("hook", *options)
    assert done.stdout == ""
    return done.stderr


@pytest.fixture(autouse=True)
def _no_project_of_the_caller(monkeypatch):
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)


def test_calls_show_at_once_and_the_end_of_the_turn_completes_the_run():
    assert hook(read_payload(), "--mode", "Index") + hook(failure_payload()) + hook(failure_payload()) == ""
    columns = ("tool_name", "kind", "elapsed_ms", "payload_chars", "opened_files", "is_error", "route")
    assert [pick(row, *columns) for row in rows("FROM tool_events ORDER BY seq")] == [
        ("Read", "read", 12, 5, ["a.py"], False, "hook"),
        ("Bash", "search", None, 11, [], True, "hook"),
    ]
    live = only_run()
    assert pick(live, "status", "mode", "input_tokens") == ("incomplete", "index", None)
    assert any("inexact" in caveat for caveat in live["caveats"])

    save("s1.jsonl", SESSION.lines)
    assert hook(payload("Stop")) == ""
    names = ("status", "mode", "tool_calls", "chars_surfaced", "input_tokens", "caveats")
    assert pick(only_run(), *names) == ("ok", "index", 2, 23, 200, [])
    assert "1 unchanged" in spanbench("import", "s1.jsonl").stdout


@pytest.mark.parametrize("hook_first", [True, False])
def test_transcript_wins_whichever_is_written_first(hook_first):
    path = save("s1.jsonl", SESSION.lines)
    steps = [lambda: hook(read_payload()), lambda: spanbench("import", path)]
    for step in steps if hook_first else reversed(steps):
        step()
    spanbench("import", path, "--store", "alone")
    assert only_run() == only_run("--store", "alone")


def test_agent_under_the_run_command_is_recorded_in_that_run():
    save("s1.jsonl", SESSION.lines)
    call_hook = f"subprocess.run({[*SPANBENCH, 'hook']}, input=payload.encode())"
    agent = f"import subprocess, sys\nfor payload in sys.argv[1:]: {call_hook}"
    command = [sys.executable, "-c", agent, read_payload(), payload("Stop")]
    spanbench_process("run", "login", "--mode", "index", "--", *command)
    spanbench("import", "s1.jsonl")
    names = ("scenario_id", "mode", "origin", "tool_calls", "input_tokens")
    assert pick(only_run(), *names) == ("login", "index", "live", 2, 200)
    assert any("before the run began" in caveat for caveat in only_run()["caveats"])


def test_documented_settings_and_events_file_work():
    page = (ROOT / "docs" / "import.md").read_text(encoding="utf-8")
    settings, events = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.S))
    save("s1.jsonl", SESSION.lines)
    sent = {"PostToolUse": read_payload(), "PostToolUseFailure": failure_payload()}
    for event, (entry,) in settings["hooks"].items():
        program, command, *options = entry["hooks"][0]["command"].split()
        assert (program, command) == ("spanbench", "hook")
        assert hook(sent.get(event) or payload(event), *options) == ""
    assert pick(only_run(), "status", "tool_calls") == ("ok", 2)

    save("events.json", events)
    spanbench(*re.search(r"^spanbench (record .*)", page, re.M)[1].split(), "--store", "typed")
    assert pick(only_run("--store", "typed"), "origin", "chars_surfaced", "files_opened") == (
        "declared",
        6032,
        1,
    )


def test_edit_has_no_size_until_the_transcript_gives_it():
    call = {"tool_name": "Edit", "tool_use_id": "t", "tool_response": {"originalFile": "x" * 9000}}
    hook(payload("PostToolUse", **call))
    assert pick(only_run(), "tool_calls", "chars_surfaced") == (1, None)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("", []),
        ("[1]", []),
        ('{"session_id": "s1", "tool_name": "Read"}', []),
        (None, ["--nonsense"]),
        (None, ["--mode"]),
        (None, ["extra"]),
        (None, ["--scenario", "absent.toml"]),
        (None, ["--store", "a-file"]),
    ],
)
def test_exits_0_with_one_remark_whatever_is_wrong(store, text, options):
    Path("a-file").touch()
    remarks = hook(read_payload() if text is None else text, *options)
    assert remarks.startswith("spanbench hook recorded nothing: ") and remarks.count("\n") == 1
    assert not store.root.exists()


def test_bad_settings_and_other_events_do_not_stop_the_agent(store):
    assert hook(payload("PreToolUse", tool_name="Read", tool_use_id="t")) + hook(payload("SessionEnd")) == ""
    Path("spanbench.toml").write_text("nonsense = 1")
    assert "spanbench.toml" in hook(read_payload())
    assert not store.root.exists()


def test_loads_nothing_heavy(store):
    command = [sys.executable, "-X", "importtime", *SPANBENCH[1:], "hook"]
    done = subprocess.run(command, input=read_payload(), capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.stdout == "" and store.log_files() and "msgspec" in loaded
    assert not loaded & {"duckdb", "polars", "opentelemetry", "httpx", "pydantic", "rich", "sqlite3"}
