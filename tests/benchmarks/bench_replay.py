"""Summaries of a large log, and its size on disk. `--huge` adds ten million spans, which take 15 GB."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from large_log import SPANS_PER_RUN, write_log
from timing import SPANBENCH, row, timed

ROUNDS, RUNS = 3, 10_000
WEEK = "--since", "2025-12-24", "--until", "2025-12-30"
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


def figures(store):
    """Those of the last summary. A period's rests on fewer spans, and has no count of the rest."""
    report = json.loads((store / "reports" / "summary.json").read_text())
    about_the_rest = "seal", "evidence", "options", "runs_outside", "undated_runs", "newest_run_at"
    return {name: value for name, value in report.items() if name not in about_the_rest}


def main(store):
    write_log(store, range(RUNS))
    loop, week, first, again, one_more = [], [], [], [], []
    for turn in range(ROUNDS):
        week.append(analyze(store, "summarize", *WEEK, cold=True))
        of_week = figures(store)
        first.append(analyze(store, "summarize", cold=True))
        again.append(analyze(store, "summarize"))
        analyze(store, "summarize", *WEEK)
        assert figures(store) == of_week and of_week["run_count"] > 100
        write_log(store, range(RUNS + turn, RUNS + turn + 1))
        one_more.append(analyze(store, "summarize"))
        loop.append(timed(sys.executable, "-c", LOOP, store / "log"))
    row("a week's summary of a year's 1M spans, with no cache", week, "a `json.loads` loop", loop)
    row("the first summary of all", first, "the same loop", loop)
    row("the next summary", again, "the same loop", loop)
    row("the summary after one more run", one_more, "the same loop", loop)
    before = bytes_a_span(store / "log")
    row("`analyze compact`", [analyze(store, "compact")], "the same loop", loop)
    row("the first summary after that", [analyze(store, "summarize")], "the same loop", loop)
    kept = figures(store)
    row(
        "a week's summary after that, with no cache",
        [analyze(store, "summarize", *WEEK, cold=True)],
        "the same loop",
        loop,
    )
    analyze(store, "summarize", cold=True)
    assert figures(store) == kept
    after = bytes_a_span(store / "log")
    print(
        f"| the log after `analyze compact` | {after:.0f} bytes a span; "
        f"{bytes_a_span(store):.0f} with cache and reports | before: {before:.0f} | {after / before:.2f}× |"
    )
    on_dask, on_threads = (
        [analyze(store, "replay", *more, cold=True)] for more in (["--scheduler", "local"], [])
    )
    row("`analyze replay --scheduler local`", on_dask, "on threads", on_threads)
    if "--huge" in sys.argv:
        write_log(store, range(RUNS + ROUNDS, 10 * RUNS))
        row("the first summary of 10M spans", [analyze(store, "summarize", cold=True)], "1M spans", first)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
