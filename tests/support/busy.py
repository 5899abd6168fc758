"""Processes that run beside a benchmark."""

import contextlib
import os
import subprocess
import sys

# It works and rests by turns, for up to 2 s and 1 s, as other jobs on a shared runner do.
COMPETITOR = """
import random, time
while True:
    until = time.monotonic() + random.uniform(0, 2)
    while time.monotonic() < until: pass
    time.sleep(random.uniform(0, 1))
"""


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def busy_machine():
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count()):
            stack.enter_context(running([sys.executable, "-c", COMPETITOR]))
        yield
