"""No finished span is lost, and the agent finishes normally, whatever happens to the process or the disk."""

import os
import random
import subprocess
import sys
import time

import pytest

import spanbench as api
from support.product import SPANBENCH, only_run, pick, rows, spanbench_process, summary

CALL = """
import os, sys, spanbench
def call(name):
    with spanbench.tool("read_file", target=str(name)) as tool:
        tool.result("four")
"""


def agent(script):
    return subprocess.run([sys.executable, "-c", CALL + script], capture_output=True, text=True, check=True)


def targets():
    return {row["target"] for row in rows("SELECT target FROM tool_events")}


@pytest.mark.thorough
def test_a_burst_of_100_000_spans():
    agent("""
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(spanbench.JsonlSpanExporter()))
tracer = provider.get_tracer("app")
for number in range(100_000):
    tracer.start_span("work", attributes={"late" if number == 25_000 else "n": number}).end()
os._exit(0)
""")
    counts = rows("SELECT count(*) AS spans, max(attributes['late']) AS late FROM spans")
    assert counts == [{"spans": 100_000, "late": "25000"}]


def test_kill_9_at_random_moments():
    script = """
with spanbench.run("s"):
    for number in range(10**6):
        call(f"{sys.argv[1]}-{number}")
        os.write(1, f"{sys.argv[1]}-{number}\\n".encode())
"""
    rng, finished = random.Random(3), set()
    for turn in range(6):
        with subprocess.Popen(
            [sys.executable, "-c", CALL + script, str(turn)], stdout=subprocess.PIPE, text=True
        ) as process:
            finished.add(process.stdout.readline().strip())
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
            finished.update(process.stdout.read().split())
    assert finished <= targets()
    assert summary()["status_counts"] == {"incomplete": 6}


@pytest.mark.thorough
def test_eight_processes_in_one_run(project):
    (project / "worker.py").write_text(CALL + "for n in range(250): call(f'{sys.argv[1]}-{n}')")
    script = 'for n in 1 2 3 4 5 6 7 8; do "$0" worker.py $n & done; wait'
    spanbench_process("run", "--", "sh", "-c", script, sys.executable)
    assert pick(only_run(), "tool_calls", "files_opened", "token_proxy") == (2000, 2000, 2000)


def test_fork_while_another_thread_is_writing():
    agent("""
import threading
with spanbench.run("s"):
    busy = threading.Thread(target=lambda: [call(f"thread-{n}") for n in range(1000)])
    busy.start()
    for child in range(10):
        if os.fork() == 0:
            for n in range(20):
                call(f"child-{child}-{n}")
            os._exit(0) if child % 2 else sys.exit(3)
    busy.join()
    for _ in range(10):
        os.wait()
""")
    assert pick(only_run(), "status", "tool_calls", "files_opened") == ("ok", 1200, 1200)


def test_a_disk_that_fills_up_and_is_freed():
    # A file size limit gives what a full disk does: one short write, and then errors.
    done = agent("""
import pathlib, resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
with spanbench.run("s"):
    call("before")
    size = next(pathlib.Path(os.environ["SPANBENCH_STORE"]).rglob("*.jsonl")).stat().st_size
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + 100, resource.RLIM_INFINITY))
    call("cut")
    call("refused")
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    call("after")
print("finished")
""")
    assert (done.stdout, done.stderr.count("cannot record")) == ("finished\n", 1)
    assert targets() == {"before", "after"}
    assert only_run()["status"] == "incomplete" and summary()["skipped_lines"] == 1


def test_nan_bytes_and_lone_surrogates_in_a_call():
    with api.run("s\ud800", notes="\udfff"), api.tool("read\udc80", target="caf\udce9.py") as call:
        call.result({"value": float("nan"), "data": b"\xff"})
    assert pick(only_run(), "status", "tool_calls", "files_opened") == ("ok", 1, 1)


def test_an_endless_file_and_a_full_disk_are_each_named():
    assert spanbench_process("record", "s", "--mode", "m", "--events", "/dev/zero", code=2).stderr == (
        "/dev/zero: holds over 128 MiB of text, or never ends. Name a smaller file.\n"
    )
    said = spanbench_process("run", "--output", "/dev/full", "--", "true", code=2).stderr.splitlines()[-1]
    assert said == "/dev/full: No space left on device. Free some space there, and run this again."


def test_import_into_a_read_only_store_says_so_once(store, project):
    for name in "abc":
        (project / f"{name}.json").write_text(f'{{"scenario_id": "{name}", "mode": "m", "events": []}}')
    spanbench_process("import", "a.json")
    for folder in (store.root, *store.root.rglob("*")):
        folder.chmod(0o555)
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    done = subprocess.run(
        [*unprivileged, *SPANBENCH, "import", "b.json", "c.json"], capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and line.startswith(str(store.root)) and "Permission denied" in line
