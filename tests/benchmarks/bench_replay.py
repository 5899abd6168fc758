"""Summaries of a large log, and its size on disk. `--huge` adds ten million spans, which take 15 GB."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from large_log import SPANS_PER_RUN, write_log
from timing import SPANBENCH, row, timed

ROUNDS, RUNS = 3, 10_000
LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    for line in open(path, "rb"):
        json.loads(line)
"""


def analyze(store, *words, cold=False):
    if cold:
        for name in ("cache", "reports"):
            shutil.rmtree(store / name, ignore_errors=True)
        os.sync()
    return timed(*SPANBENCH, "analyze", *words, "--store", store)


def bytes_a_span(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / (RUNS * SPANS_PER_RUN)


def main(folder):
    large, small = folder / "large", folder / "small"
    write_log(large, range(RUNS), 50)
    write_log(small, range(RUNS), 1)
    loop, first, again, one_more = [], [], [], []
    for turn in range(ROUNDS):
        first.append(analyze(large, "summarize", cold=True))
        again.append(analyze(large, "summarize"))
        write_log(large, range(RUNS + turn, RUNS + turn + 1), 1)
        one_more.append(analyze(large, "summarize"))
        loop.append(timed(sys.executable, "-c", LOOP, large / "log"))
    row("the first summary of 1M spans", first, "a `json.loads` loop", loop)
    row("the next summary", again, "the same loop", loop)
    row("the summary after one more run", one_more, "the same loop", loop)
    row("the first summary, in 10,000 files", [analyze(small, "summarize", cold=True)], "in 200", first)
    before = bytes_a_span(small / "log")
    row("`analyze compact` of 1M spans", [analyze(small, "compact")], "the same loop", loop)
    analyze(small, "summarize", cold=True)
    after = bytes_a_span(small / "log")
    print(
        f"| the log after `analyze compact` | {after:.0f} bytes a span; "
        f"{bytes_a_span(small):.0f} with cache and reports | before: {before:.0f} | {after / before:.2f}× |"
    )
    on_dask, on_threads = (
        [analyze(large, "replay", *more, cold=True)] for more in (["--scheduler", "local"], [])
    )
    row("`analyze replay --scheduler local`", on_dask, "on threads", on_threads)
    if "--huge" in sys.argv:
        write_log(large, range(RUNS + ROUNDS, 10 * RUNS), 50)
        row("the first summary of 10M spans", [analyze(large, "summarize", cold=True)], "1M spans", first)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
