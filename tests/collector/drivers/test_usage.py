"""What is read of a server's processes from outside."""

import os
import subprocess
import sys

import pytest

from spanbench_collector.children import usage

# For each line it works 50 ms in a thread that ends, in a child that ends, and in a worker that stays.
PARENT = """
import os, sys, threading, time
def work():
    until = time.thread_time() + 0.05
    while time.thread_time() < until: pass
orders, replies = os.pipe(), os.pipe()
if not os.fork():
    os.close(orders[1])
    held = b"x" * 50_000_000
    while os.write(replies[1], b".") and os.read(orders[0], 1): work()
    os._exit(0)
while os.read(replies[0], 1) and not print(flush=True) and sys.stdin.readline():
    thread = threading.Thread(target=work); thread.start(); thread.join()
    os.waitpid(os.fork() or work() or os._exit(0), 0)
    os.write(orders[1], b".")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep no account of children")
@pytest.mark.parametrize("has_fine_clock", [True, False])
def test_threads_children_and_workers_all_count(has_fine_clock, monkeypatch):
    if not has_fine_clock:
        monkeypatch.setattr(usage, "_fine_clock", lambda pid: None)
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=-1, stdout=-1, bufsize=0) as parent:
        parent.stdout.readline()
        tree = usage.ProcessTree(parent.pid)
        before = tree.cpu_ms()
        with tree.on_one_core():
            assert [len(os.sched_getaffinity(member.pid)) for member in tree.members()] == [1, 1]
            for _ in range(2):
                parent.stdin.write(b"\n")
                parent.stdout.readline()
        assert 260 < tree.cpu_ms() - before < 390 and 50e6 < tree.memory_bytes() < 90e6
        assert all(os.sched_getaffinity(member.pid) == os.sched_getaffinity(0) for member in tree.members())
