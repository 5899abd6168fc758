"""What a killed check leaves is gone after the next one, and nothing else is."""

import json
import subprocess
import sys
import time

import psutil
import pytest

from spanbench_collector.drivers.leftovers import owned_folder, sweep
from support.product import SPANBENCH
from support.shop import git
from support.toy import toy

__all__ = ["toy"]

# Each has an empty environment. The second leaves a member of its group behind, and ends.
OWNER = """
import os, subprocess, sys
from spanbench_collector.drivers.leftovers import owned_folder
with owned_folder() as owned:
    for script in ("trap '' HUP; echo $$; exec sleep 100", "read line; sleep 100 & echo $!"):
        options = dict(env={}, cwd=owned.path, start_new_session=True, stdin=subprocess.PIPE)
        owned.watch(child := subprocess.Popen(["/bin/sh", "-c", script], **options))
    child.communicate(b"\\n")
    os.kill(os.getpid(), 9)
"""


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def killed(toy):
    """The processes of an owner that was killed."""
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE) as owner:
        processes = [psutil.Process(int(owner.stdout.readline())) for _ in range(2)]
    yield [process.pid for process in processes]
    for process in filter(psutil.Process.is_running, processes):
        process.kill()


def test_the_next_folder_ends_the_groups_of_a_killed_owner(killed, tmp_path):
    assert all(map(is_alive, killed))
    with owned_folder() as owned:
        assert not any(map(is_alive, killed))
        assert {path.stem for path in (tmp_path / "scratch").iterdir()} == {owned.path.name}
    assert not list((tmp_path / "scratch").iterdir())


def test_a_process_that_merely_has_a_noted_pid_is_spared(killed, tmp_path):
    (notes,) = (tmp_path / "scratch").glob("*/notes")
    with subprocess.Popen(["sleep", "100"], start_new_session=True) as stranger:
        with notes.open("a") as file:
            print(json.dumps(["process", stranger.pid, time.time() - 60]), file=file)
        sweep()
        is_spared = stranger.poll() is None
        stranger.kill()
    assert is_spared and not notes.exists()


def test_a_running_check_is_spared_and_then_clears_up_after_itself():
    with owned_folder() as owned:
        owned.watch(child := subprocess.Popen(["sleep", "100"], start_new_session=True))
        with owned_folder():
            assert child.poll() is None and owned.path.is_dir()
    assert child.poll() is not None and not owned.path.exists()


@pytest.mark.parametrize("runs", [None, "server", "command"])
@pytest.mark.thorough_cases
def test_nothing_of_a_killed_check_outlives_the_next(toy, runs):
    (toy.folder / ".gitignore").write_text(".env\n")
    (toy.folder / ".env").write_text("KEY=hunter2hunter2\n")
    toy.tell(a={"wait_s": 100})
    if runs:
        hangs = f'{runs} = ["sh", "-c", "echo $$ >> $TOY_PIDS; exec sleep 100"]'
        plan = 'calls = [{ tool = "find" }]' if runs == "server" else ""
        (toy.folder / "s.toml").write_text(f'scenario_id = "s"\n[modes.m]\n{hangs}\n{plan}\n')
        (toy.folder / "spanbench.toml").write_text('[check]\nscenarios = ["s.toml"]\n')
    toy.merge()
    with subprocess.Popen([*SPANBENCH, "check", "--base", "main"]) as check:
        while check.poll() is None and not (toy.pids.exists() and toy.pids.read_text()):
            time.sleep(0.02)
        check.kill()
    assert is_alive(toy.pids.read_text().split()[0])
    assert len(list(toy.scratch.rglob(".env"))) == 2 and len(git("worktree", "list").splitlines()) == 3
    with owned_folder():  # As every check begins.
        pass
    toy.assert_nothing_is_left()
