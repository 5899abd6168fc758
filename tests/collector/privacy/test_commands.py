"""Of a command, the log keeps only what is known to be safe, and still tells repeats."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanbench as api
from spanbench_collector.measure.tools import ToolCall, ToolRules, tool_attributes
from spanbench_collector.privacy.content import clean_attributes, clean_name, masked_values
from spanbench_collector.privacy.masking import mask_command
from spanbench_core import vocabulary as v
from support.product import log_text, rows, spanbench, spanbench_process

SECRET = "swordfish"  # Of no shape, and as much like a subcommand or a file as can be.
LOGINS = [
    f"docker login -p {SECRET}",
    f"redis-cli -a {SECRET}",
    f"aws configure set aws_secret_access_key {SECRET}",
    f"npm config set //host/:_authToken {SECRET}",
    f"mongosh -p {SECRET}",
    f"sqlcmd -P {SECRET}",
    f"gh secret set N --body {SECRET}",
    f"echo {SECRET} | sudo -S true",
]


def target(command, tool="Bash", keep_content=False):
    call = ToolCall(tool, {"command": command})
    return tool_attributes(call, ToolRules(keep_content=keep_content), None, ())[v.TARGET]


@pytest.mark.parametrize("command", LOGINS)
def test_a_login_keeps_its_secret_on_no_way_in(command):
    words = shlex.split(command)
    seen = [
        target(command),
        target(["bash", "-lc", command]),
        target(command, tool="deploy"),
        target(words, tool="deploy"),
        mask_command(words),
        mask_command(["sh", "-c", command]),
        clean_attributes({"process.command_line": command, "process.argv": words, "step": command}, "short"),
        masked_values({v.COMMAND: words, "job": {"cmd": command}}),
        clean_name(command),
    ]
    assert SECRET not in str(seen)
    assert SECRET in target(command, keep_content=True) or "_auth" in command or "secret_" in command


@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "unheard-of {}",
        "unheard-of -p{}",
        "unheard-of --pin={}",
        "unheard-of {}.txt",
        "PIN={} make",
        "env PIN={} make",
        "export PIN={}",
        "vault login {}",
        "git remote add origin https://{}@host/repo.git",
        "git config user.pin {}.x",
        "curl https://host/{}/v1",
        "pytest --pin {}.x",
        "python -c 'login(\"{}\")'",
        "python login.py {}",
        "uv run --with x login {}",
        "sudo -S true <<< {}",
        "cat > .env <<'END-OF'\n{} x\nEND-OF",
        "sed -i 's/old/{}/' .env",
        "sed -i .bak s/old/{}/ .env",
        "awk -f x.awk pin={} a.txt",
        "find . -exec login {} ;",
        "ls # {}",
        "# {}\nls",
        'login "a; {} b',
        'login "$(echo "a;{} b")"',
        "pins=({} other)",
        "ssh host 'login {}'",
    ],
)
def test_a_value_is_dropped_wherever_it_stands(template):
    call = ToolCall("Bash", {"command": template.format(SECRET)})
    assert SECRET not in str(tool_attributes(call, ToolRules(), None, ()))


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("cd src && grep -rn 'def send' . | head -20", None),
        ("sed -n '1,40p' src/a.py", None),
        ("uv run python -m pytest -q tests/test_a.py::test_b 2>&1 | tail -n 5", None),
        ("git diff -- src/a.py", None),
        ("npm run build", None),
        ("docker login -u me -p abc host", "docker login -u … -p …"),
        ("git commit -m 'Mend it'", "git commit -m …"),
        ("sed -i 's/a/b/' src/a.py", "sed -i … src/a.py"),
        ("cat > src/a.py <<EOF\nx = 1\nEOF", "cat > src/a.py <<…"),
        ("CI=1 bash -lc 'cat a.py; login abc'", "CI=… bash -lc 'cat a.py; login …'"),
    ],
)
def test_programs_files_and_patterns_stay(command, kept):
    logged = target(command)
    assert logged == command if kept is None else logged.rpartition(" #")[0] == kept
    assert target(logged) == logged  # As when a run record is imported.


@given(st.lists(st.text("ab -=\n'\"|;#$(<\\…", max_size=12).map("login {}".format), min_size=2, max_size=2))
def test_targets_are_equal_only_if_the_commands_are(commands):
    first, second = commands
    assert (target(first) == target(second)) == (first.strip() == second.strip())


def test_a_tag_is_shared_by_the_users_processes_and_confirms_no_guess_elsewhere(tmp_path, monkeypatch):
    script = "from spanbench_collector.measure.targets import *; print(ascii(target_attributes(input(), True, False)))"
    ours = target(LOGINS[0])
    assert ascii(ours) in subprocess.check_output([sys.executable, "-c", script], input=LOGINS[0], text=True)
    (tmp_path / "no-folder").touch()
    for home in ("elsewhere", "no-folder"):
        monkeypatch.setenv("HOME", str(tmp_path / home))
        assert ours != target(LOGINS[0]) == target(LOGINS[0])


def test_a_servers_command_keeps_its_files_and_placeholders():
    Path("docs").mkdir()
    command = ["npx", "-y", "@scope/server@1.2", "docs", "{repo}/src", "--pin", SECRET]
    assert mask_command(command) == [*command[:-1], "REDACTED"]
    assert mask_command(command, keep_content=True) == command
    assert mask_command(["http://localhost:8000/mcp"]) == ["http://localhost:8000/mcp"]
    assert mask_command([f"https://me@host.test/s/{SECRET}/mcp"]) == ["https://host.test/REDACTED"]


def test_no_command_reaches_the_store_or_a_report_and_repeats_are_counted(store):
    Path("s.json").write_text('{"scenario_id": "s"}')
    spanbench("run", "s.json", "--", "true", "-p", SECRET)
    with api.run("api"):
        for command in [*LOGINS, LOGINS[0], "docker login -p other"]:
            with api.tool("bash", target=command) as call:
                call.result("denied")
    events = [{"tool_name": "Bash", "kind": "other", "target": text, "command": text} for text in LOGINS]
    Path("events.json").write_text(json.dumps(events))
    spanbench("record", "s.json", "--mode", "m", "--events", "events.json")
    Path("run.json").write_text(json.dumps({"scenario_id": "s", "mode": "m", "events": events}))
    spanbench("import", "run.json")
    spanbench("analyze", "summarize", "--html")
    assert [
        path for path in store.root.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ] == []
    logins = "FROM tool_events WHERE route = 'api' AND target LIKE 'docker login -p %'"
    assert rows(f"SELECT count(*) AS n {logins} GROUP BY target ORDER BY n") == [{"n": 1}, {"n": 2}]


def test_a_command_is_known_by_its_argument_or_its_tool_whatever_its_kind():
    command = f"unheard-of {SECRET}"
    declared = tool_attributes(ToolCall("Bash", target=command, kind="other"), ToolRules(), None, ())
    assert SECRET not in str([target(command, tool="deploy"), declared])


@pytest.mark.parametrize("name", ["run", "proxy"])
def test_a_programs_arguments_are_kept_on_request(store, name):
    spanbench_process(name, "--", "true", SECRET, input="")
    spanbench_process(name, "--", f"true {SECRET}", input="", code=127)
    assert SECRET not in log_text(store)
    spanbench_process(name, "--keep-content", "--", "true", SECRET, input="")
    assert SECRET in log_text(store)
