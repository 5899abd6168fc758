"""Summaries and checks over a large log, each beside its peer. `--huge` adds 10M spans: 15 GB of disk.

Rounds alternate between the two sides and the median of each counts, so a busy machine slows both alike.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from large_log import write_log

ROUNDS, RUNS = 3, 10_000
SPANBENCH = [sys.executable, "-m", "spanbench"]
LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in open(path, "rb"):
        json.loads(line)
"""


def timed(*command):
    """Seconds, and peak memory in MB."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FORGE_")}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment)
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0, said
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def summarize(store, cold):
    if cold:
        for name in ("cache", "reports"):
            shutil.rmtree(store / name, ignore_errors=True)
        os.sync()
    return timed(*SPANBENCH, "analyze", "summarize", "--store", store)


def replay(store, *options):
    shutil.rmtree(store / "cache")
    return timed(*SPANBENCH, "analyze", "replay", "--store", store, *options)


def row(what, ours, peer_name, peer, target):
    seconds, beside = (statistics.median(taken for taken, _ in side) for side in (ours, peer))
    memory = max(megabytes for _, megabytes in ours)
    print(
        f"| {what} | {seconds:.2f} s, {memory:.0f} MB | {peer_name}: {beside:.2f} s "
        f"| {seconds / beside:.2f}× | {target} |",
        flush=True,
    )


def summaries(folder):
    large, small = folder / "large", folder / "small"
    write_log(large, range(RUNS), 50)
    write_log(small, range(RUNS), 1)
    loop, first, again, one_more, in_small = [], [], [], [], []
    for turn in range(ROUNDS):
        first.append(summarize(large, cold=True))
        again.append(summarize(large, cold=False))
        write_log(large, range(RUNS + turn, RUNS + turn + 1), 1)
        one_more.append(summarize(large, cold=False))
        loop.append(timed(sys.executable, "-c", LOOP, large / "log"))
        in_small.append(summarize(small, cold=True))
    row("first summary, 1M spans", first, "`json.loads` loop", loop, "at most 0.75×, under 1 GB")
    row("the next one", again, "the same loop", loop, "at most 0.1×")
    row("after one more run", one_more, "the same loop", loop, "at most 0.1×")
    row("first summary, in 10,000 files", in_small, "200 files", first, "at most 1.5×")
    few, many = zip(
        *[[summarize(store, cold=False) for store in (large, small)] for _ in range(7)], strict=True
    )
    row("the next one, in 10,000 files", many, "200 files", few, "at most 1.5×")
    checks(small, folder / "empty")
    on_dask, on_threads = ([replay(large, *options)] for options in (["--scheduler", "local"], []))
    row("`analyze replay --scheduler local`", on_dask, "on threads", on_threads, "none")
    if "--huge" in sys.argv:
        shutil.rmtree(small)
        write_log(large, range(RUNS + ROUNDS, 10 * RUNS), 50)
        row(
            "first summary, 10M spans",
            [summarize(large, cold=True)],
            "1M spans",
            first,
            "at most 12×, under 2 GB",
        )


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.02)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def checks(full, empty):
    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def gate(command, store, cold=False):
            if cold:
                shutil.rmtree(store / "cache")
            return timed(*SPANBENCH, command, f"http://127.0.0.1:{server.server_port}/", "--store", store)

        for store in (full, empty):
            gate("baseline", store)
        for what, cold in (
            ("`check` with 1M spans in 10,000 files", False),
            ("the same with no cache", True),
        ):
            ours, peer = zip(
                *[(gate("check", full, cold), gate("check", empty, cold)) for _ in range(5)], strict=True
            )
            row(what, ours, "an empty store", peer, "at most 1.5×")
        server.shutdown()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        summaries(Path(scratch))
