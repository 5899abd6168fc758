"""What capture costs: to start and stop, at Python's start, and for each HTTP request and span."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from spanbench_collector.recorders.wrapper.capture import capture
from spanbench_collector.runs.recording import Recording, new_run
from spanbench_core.store import Store
from spanbench_scenarios.scenario import Scenario

ROUNDS = 30
TIMED_LOOP = """
import time
{setup}
step()
start = time.perf_counter()
for _ in range(1000):
    step()
print(time.perf_counter() - start)
"""
STEPS = {
    "one model call, on a transport that answers at once": """
import httpx
transport = httpx.MockTransport(lambda request: httpx.Response(200, json={"choices": []}))
client = httpx.Client(transport=transport)
step = lambda: client.post("http://127.0.0.1/chat/completions", json={"messages": []})
""",
    "one span of the app's SDK": """
from opentelemetry.sdk.trace import TracerProvider
tracer = TracerProvider().get_tracer("app")
step = lambda: tracer.start_span("work").end()
""",
}


def elapsed_ms(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def python(code, environment):
    return subprocess.check_output([sys.executable, "-c", code], env=environment)


def row(what, ours_ms, peer, peer_ms):
    print(f"| {what} | {ours_ms:.2f} ms | {peer} | {peer_ms:.2f} ms | {ours_ms / peer_ms:.2f}× |")


def main(folder):
    # An installed package has its bytecode, and a checkout may not.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(folder, "bytecode"))
    recording = Recording(new_run(Scenario("bench"), "manual"), Store(Path(folder)))

    def start_and_stop():
        with capture(recording, os.environ):
            pass

    with capture(recording, os.environ) as session:
        both = session.environment, os.environ
        starts = [[elapsed_ms(lambda e=e: python("pass", e)) for e in both] for _ in range(ROUNDS)]
        hooked, bare = map(statistics.median, zip(*starts, strict=True))
        row("starting Python with the hook", hooked, "without it", bare)
        for what, setup in STEPS.items():
            ours, theirs = (float(python(TIMED_LOOP.format(setup=setup), e)) for e in both)
            row(what, ours, "without capture", theirs)
    cycle = statistics.median(elapsed_ms(start_and_stop) for _ in range(ROUNDS))
    row("starting and stopping capture", cycle, "starting Python", bare)
    recording.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
