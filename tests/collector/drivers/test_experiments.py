import json
import signal
import subprocess
import sys
import time

import psutil
import pytest

from support.product import SPANBENCH, log_text, only_run, pick, runs, spanbench, spanbench_process

PYTHON = [sys.executable, "-c"]
READ = "import spanbench\nwith spanbench.tool('read_file', target='a.py') as call: call.result('the fact')\n"


def scenario(project, modes, name="s", **fields):
    (project / "scenarios").mkdir(exist_ok=True)
    (project / "scenarios" / f"{name}.json").write_text(
        json.dumps({"scenario_id": name, "modes": modes, **fields})
    )


def test_streams_and_the_exit_code_pass_through(project):
    agent = READ + "import sys; print(input().upper()); print('a remark', file=sys.stderr); sys.exit(7)"
    done = spanbench_process(
        "run", "s", "--mode", "x", "--output", "r.json", "--", *PYTHON, agent, input="hi\n", code=7
    )
    own, ours = done.stderr.splitlines()
    assert (done.stdout, own) == ("HI\n", "a remark")
    assert "captured 1 tool call by api" in ours
    assert pick(json.loads((project / "r.json").read_text()), "status", "mode", "chars_surfaced") == (
        "failed",
        "x",
        8,
    )


def test_no_tool_events_is_a_loud_warning_and_null_counts():
    done = spanbench_process("run", "--", *PYTHON, "pass")
    assert "WARNING" in done.stderr and "No Python process imported" in done.stderr
    assert pick(only_run(), "status", "tool_calls", "token_proxy", "files_opened") == ("ok", None, None, None)


def test_a_missing_program_exits_as_a_shell_does():
    assert 'cannot start "no-such-agent"' in spanbench_process("run", "--", "no-such-agent", code=127).stderr


def test_child_processes_and_shell_scripts_join_the_run(project, store):
    (project / "agent.py").write_text(READ)
    script = '"$0" agent.py && "$0" agent.py && "$0" -m spanbench mark good-answer --answer-quality high'
    spanbench_process("run", "s", "--", "sh", "-c", script, sys.executable, "--api-key", "hunter2-hunter2")
    record = only_run()
    assert pick(record, "tool_calls", "repeat_reads", "answer_quality") == (2, 1, "high")
    assert 0 < record["time_to_first_good_answer_ms"] < record["wall_ms"]
    assert "hunter2" not in log_text(store)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.thorough_cases
def test_signals_reach_the_agent_and_another_terminal_can_mark(number):
    agent = f"import signal, sys, time\nsignal.signal({int(number)}, lambda *_: sys.exit(9))\n"
    agent += "print(flush=True)\ntime.sleep(60)"
    command = [*SPANBENCH, "run", "--", *PYTHON, agent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as wrapper:
        wrapper.stdout.readline()
        assert only_run()["status"] == "incomplete"
        spanbench("mark", "full-proof", "--run", only_run()["run_id"])
        wrapper.send_signal(number)
    assert wrapper.returncode == 9
    assert only_run()["time_to_full_proof_ms"] > 0


def test_the_agent_runs_on_when_the_store_is_unwritable(project):
    (project / "file").write_text("")
    done = spanbench_process("run", "--store", "file/store", "--", *PYTHON, "print('answer')")
    assert (done.stdout, done.stderr.count("cannot record")) == ("answer\n", 1)


def test_the_answer_key_is_checked_but_never_handed_over(project):
    question = "$(touch pwned); `id` {mode}"
    agent = (
        READ
        + "import os, sys; print(sys.argv[1:], os.environ['SPANBENCH_QUESTION'], 'key-a'); "
        + "open('env', 'w').write(str(os.environ))"
    )
    expect = {"facts": ["the fact"], "answer": ["key-a", "key-b"]}
    scenario(project, {}, question=question, expect=expect)
    done = spanbench_process(
        "run", "scenarios/s.json", "--", *PYTHON, agent, "{question}", "{mode}", "{other}"
    )
    assert done.stdout == f"{[question, 'manual', '{other}']} {question} key-a\n"
    assert not (project / "pwned").exists() and "key-b" not in (project / "env").read_text()
    assert only_run()["answer_quality"] == "medium" and only_run()["time_to_full_proof_ms"] > 0


def test_modes_are_interleaved_in_a_seeded_order_and_failures_do_not_stop_the_rest(project):
    for name in "ab":
        scenario(
            project,
            {"manual": {"command": ["true"]}, "broken": {"command": ["sh", "-c", "echo oops >&2; exit 3"]}},
            name,
        )
    orders = []
    for store, seed in (("one", 1), ("two", 1), ("three", 2)):
        done = spanbench("run", "scenarios", "--repeat", 3, "--seed", seed, "--store", store)
        orders.append([pick(run, "scenario_id", "mode", "status") for run in runs("--store", store)])
    assert orders[0] == orders[1] != orders[2]
    one_round = [
        (name, mode, status) for name in "ab" for mode, status in (("broken", "failed"), ("manual", "ok"))
    ]
    assert [sorted(orders[0][start : start + 4]) for start in (0, 4, 8)] == [one_round] * 3
    assert "6 ok, 6 failed" in done.stdout and 'exited with 3 (its last words: "oops")' in done.stderr


def test_each_cold_run_pays_for_its_setup_and_warm_runs_do_not(project):
    mode = {
        "setup": ["sh", "-c", 'sleep 0.6; touch "$0/index"', "{scratch}"],
        "command": ["test", "-e", "{scratch}/index"],
    }
    scenario(project, {"x_cold": mode, "x_warm": mode, "x_broken": {**mode, "setup": ["false"]}})
    spanbench("run", "scenarios/s.json")
    broken, cold, warm = sorted(runs(), key=lambda run: run["mode"])
    assert cold["wall_ms"] > cold["setup_ms"] >= 600 and warm["wall_ms"] < warm["setup_ms"]
    assert (cold["status"], warm["status"]) == ("ok", "ok") and "the setup exited with 1" in broken["caveats"]


def test_a_timeout_ends_the_whole_process_tree(project):
    # One descendant has left its parent, one its process group, and one ignores SIGTERM.
    script = "(sleep 60 & echo $! >> pids); setsid sleep 60 & echo $! >> pids; "
    script += "(trap '' TERM; exec sleep 60) & echo $! >> pids; wait"
    scenario(project, {"manual": {"command": ["sh", "-c", script]}})
    assert "timed out after 1 s" in spanbench("run", "scenarios", "--timeout", 1, code=2).stderr

    def is_alive(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids, deadline = (project / "pids").read_text().split(), time.monotonic() + 10
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [is_alive(pid) for pid in pids] == [False] * 3
    assert only_run()["status"] == "failed"


def test_mistakes_stop_an_experiment_before_its_first_run(project, store):
    scenario(project, {"manual": {"command": ["true"]}})
    assert 'no scenario has a mode "wram"' in spanbench("run", "scenarios", "--mode", "wram", code=2).stderr
    scenario(project, {"manual": {"command": "python agent.py"}}, "t")
    assert '["python", "agent.py"]' in spanbench("run", "scenarios", code=2).stderr
    assert not store.root.exists()


def test_init_writes_files_that_load_and_overwrites_none(project):
    spanbench("init")
    (project / "agent.py").write_text("print('the rate')")
    spanbench("run", "scenarios/", "--", sys.executable, "agent.py")
    assert pick(only_run(), "scenario_id", "answer_quality") == ("example", "high")
    settings = project / "spanbench.toml"
    lines = settings.read_text().splitlines()
    settings.write_text(
        "\n".join(
            line[2:] if line.startswith("# [") or (" = " in line and line[0] == "#") else line
            for line in lines
        )
    )
    spanbench("analyze", "summarize")
    assert "Kept spanbench.toml" in spanbench("init").stdout and "\n[http]" in settings.read_text()
