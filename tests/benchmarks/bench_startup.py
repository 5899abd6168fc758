"""What an agent waits for: the start of the short commands, and one MCP call through the proxy."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import spanbench

PROGRAM = str(Path(sys.executable).with_name("spanbench"))
SERVER = r"""
import json, sys
text = "def rate(country):\n    return RATES[country]\n" * 90
for line in sys.stdin:
    result = {"content": [{"type": "text", "text": text}]}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": result}), flush=True)
"""


def start_up():
    with spanbench.run("benchmark") as run:
        pass
    payload = {"session_id": "s", "hook_event_name": "PostToolUse", "tool_name": "Read", "tool_use_id": "t"}
    commands = {
        "peer": [sys.executable, "-c", "import typer"],
        "`--help`": [PROGRAM, "--help"],
        "`mark`": [PROGRAM, "mark", "good-answer", "--run", run.run_id],
        "`hook`": [PROGRAM, "hook"],
    }
    taken = {name: [] for name in commands}
    for _ in range(30):
        for name, command in commands.items():
            start = time.perf_counter()
            done = subprocess.run(
                command, input=json.dumps(payload), text=True, capture_output=True, check=True
            )
            taken[name].append(1000 * (time.perf_counter() - start))
            assert not done.stderr, done.stderr
    peer = statistics.median(taken.pop("peer"))
    for name, times in taken.items():
        ours = statistics.median(times)
        print(f"| {name} | {ours:.0f} ms | `import typer`: {peer:.0f} ms | {ours / peer:.2f}× |")


def proxy():
    server = [sys.executable, "-c", SERVER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(server, **pipes) as direct,
        subprocess.Popen([PROGRAM, "proxy", "--", *server], **pipes) as ours,
    ):
        taken = {direct: [], ours: []}
        for number in range(3000):
            call = {"name": "view", "arguments": {"file_path": f"src/module_{number % 50}.py"}}
            request = json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": call})
            for process, times in taken.items():
                start = time.perf_counter()
                os.write(process.stdin.fileno(), request.encode() + b"\n")
                process.stdout.readline()
                times.append(1000 * (time.perf_counter() - start))
    peer, proxied = map(statistics.median, taken.values())
    print(
        f"| one MCP call with a 4 kB result | {proxied:.2f} ms | the direct call: {peer:.2f} ms "
        f"| {proxied - peer:.2f} ms more |"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SPANBENCH_STORE"] = folder
        start_up()
        proxy()
