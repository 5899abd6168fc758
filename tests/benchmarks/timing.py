"""Times whole processes, and prints a row of the table: ours, its peer, and their ratio."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

SPANBENCH = [sys.executable, "-m", "spanbench"]
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(("FORGE_", "PYTHONDONT"))},
    # An installed package has its bytecode, and a checkout may not.
    "PYTHONPYCACHEPREFIX": str(Path(tempfile.gettempdir(), "spanbench-bench-bytecode")),
}


def timed(*command, stdin=b"", **variables):
    """Seconds, and the peak memory of its largest process in MB."""
    start, pipe = time.perf_counter(), subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, env=ENVIRONMENT | variables
    )
    process.stdin.write(stdin)
    process.stdin.close()
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 0, said
    return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def together(*timings):
    return sum(seconds for seconds, _ in timings), max(memory for _, memory in timings)


def in_turns(rounds, *sides):
    """Each side's timings. They take turns, so that a busy machine slows all alike."""
    return list(zip(*[[side() for side in sides] for _ in range(rounds)], strict=True))


def row(what, ours, peer_name, peer):
    seconds, beside = (statistics.median(taken for taken, _ in side) for side in (ours, peer))
    memory = max(megabytes for _, megabytes in ours)
    print(
        f"| {what} | {seconds:.2f} s, {memory:.0f} MB | {peer_name}: {beside:.2f} s | {seconds / beside:.2f}× |",
        flush=True,
    )
