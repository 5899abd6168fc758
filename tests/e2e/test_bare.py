"""A program does under the wrapper, and under the proxy, what it does bare."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from spanbench_collector.drivers.experiments.placeholders import fill_command
from support.product import SPANBENCH

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")

COUNTS_SIGNALS = """
import os, signal, sys, time
seen = []
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: seen.append(number))
time.sleep(0.5)  # Until the proxy has loaded.
top = int(open("top").read())
(os.killpg if sys.argv[1] == "group" else os.kill)(top, getattr(signal, sys.argv[2]))
for _ in range(50):
    time.sleep(0.01)
print(seen)
"""
ALARM = """
import os, signal, time
from opentelemetry import trace
def ring(*_): raise TimeoutError
signal.signal(signal.SIGALRM, ring)
tracer, caught = trace.get_tracer("app"), 0
tracer.start_span("first").end()
fstat = os.fstat
def interrupted(number):
    os.fstat = fstat
    signal.raise_signal(signal.SIGALRM)
os.fstat = interrupted
try:  # An alarm in the middle of a system call of the hook's. Bare, it comes from the second line.
    tracer.start_span("work").end()
    if "SPANBENCH_HOOK" not in os.environ: os.fstat(1)
except TimeoutError:
    caught += 1
for _ in range(20):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.003)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            tracer.start_span("work").end()
        time.sleep(1)  # The signal may come a little after the timer reads 0.
    except TimeoutError:
        caught += 1
print(caught)
"""
INTERRUPTED = "import os, time; time.sleep(0.5); os.killpg(0, 2); time.sleep(9)"
RUN, PROXY, ANSWERED = "run --", "proxy --", "run answer.toml --"

# By name: the wrappers to try, a script in which @ stands for one, and its output.
CASES = {
    "inherited descriptors": ([RUN, PROXY], "@ sh -c 'cat $0 >&3' <(echo hi) 3>log; cat log", "hi\n"),
    "a signal to the group": (
        [RUN, PROXY],
        "echo $$ > top; exec @ PYTHON signals.py group SIGTERM",
        "[15]\n",
    ),
    "Ctrl-C": ([RUN], "echo $$ > top; exec @ PYTHON signals.py group SIGINT", "[2]\n"),
    "kill -INT on a terminal": ([RUN, PROXY], "echo $$ > top; exec @ PYTHON signals.py one SIGINT", "[2]\n"),
    "Ctrl-C in a loop": ([RUN, PROXY], f"for n in 1 2; do echo $n; @ PYTHON -c '{INTERRUPTED}'; done", "1\n"),
    "exit 130 in a loop": ([RUN], "for n in 1 2; do @ sh -c 'exit 130'; echo $?; done", "130\n130\n"),
    "an alarm's exception": ([RUN], "@ PYTHON alarm.py", "21\n"),
    "a daemon": (
        [ANSWERED],
        "@ sh -c '(until [ -e go ]; do sleep 0.05; done; echo late) & echo early'; touch go",
        "early\nlate\n",
    ),
    "an f-string": ([RUN], """@ PYTHON -c 'mode = 1; print(f"{mode}", {mode})'""", "1 {1}\n"),
    "a shell's variable": ([RUN], "repo=mine @ sh -c 'echo ${repo}'", "mine\n"),
}


def on_a_terminal(script):
    import fcntl
    import pty
    import termios

    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # As when the shell stays open.

    ours, theirs = pty.openpty()
    options = {"stdin": theirs, "start_new_session": True, "preexec_fn": take_terminal, "timeout": 60}
    try:
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, **options)
    finally:
        os.close(ours)
        os.close(theirs)
    Path("go").unlink(missing_ok=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize("name", CASES)
@pytest.mark.thorough_cases
def test_wrapped_is_as_bare(name):
    wrappers, script, output = CASES[name]
    Path("signals.py").write_text(COUNTS_SIGNALS)
    Path("alarm.py").write_text(ALARM)
    Path("answer.toml").write_text('scenario_id = "s"\nexpect.answer = ["early"]\n')
    script = script.replace("PYTHON", sys.executable)
    bare = on_a_terminal(script.replace("@", ""))
    assert bare[1] == output
    for wrapper in wrappers:
        assert on_a_terminal(script.replace("@", f"{shlex.join(SPANBENCH)} {wrapper}")) == bare, wrapper


@pytest.mark.parametrize(
    ("given", "filled"),
    [
        ("agent --mode={mode} {other} {{mode}} {{other}}", "agent --mode=M {other} {mode} {{other}}"),
        ("grep -e {mode}", "grep -e M"),
        ("python agent.py -c {mode}", "python agent.py -c M"),
        (
            """python -u -c 'open("{mode}/x"), "{mode}".format()' {mode}""",
            """python -u -c 'open("M/x"), "{mode}".format()' M""",
        ),
        ("node -e 'const {mode} = o; `${mode}`'", "node -e 'const {mode} = o; `${mode}`'"),
        (
            """sh -c 'cd {mode}; python -c "f{x}"; echo f"{mode}"'""",
            """sh -c 'cd M; python -c "f{x}"; echo f"{mode}"'""",
        ),
    ],
)
def test_placeholders_are_filled_and_code_is_left_alone(given, filled):
    assert fill_command(shlex.split(given), {"mode": "M"}) == shlex.split(filled)
