"""Importing 200 MB of transcripts beside a bare json.loads pass, and the hook's start beside typer's.

Every figure is of a whole process. The sessions have the density of real ones: a call or a reply in about
every 4 KB. Usage: python bench_import.py [FOLDER_OF_TRANSCRIPTS]
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.transcripts import Claude, save

TOTAL_BYTES = 200 * 10**6
SPANBENCH = [sys.executable, "-m", "spanbench"]
BARE_PASS = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl"):
    with open(path, encoding="utf-8") as lines:
        for line in lines:
            json.loads(line)
"""


def session(name, calls, rng):
    def code(lines):
        return [f'    value_{rng.randrange(999)} = lookup("key", {n})' for n in range(lines)]

    claude = Claude(name, model="claude-sonnet-4-5-20250929").prompt()
    for n in range(calls):
        path, lines = f"/repo/src/module_{rng.randrange(60)}.py", code(rng.randrange(10, 130))
        text, usage = "\n".join(lines), {"read": rng.randrange(10**5), "output": rng.randrange(20, 900)}
        claude.reply(n, text="I will look at how this module handles it. " * 4, **usage)
        if n % 4 == 0:
            claude.call(n, "Read", {"file_path": path}, **usage)
            numbered = "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines, 1))
            claude.result(n, numbered, toolUseResult={"type": "text", "file": {"content": text}})
        elif n % 4 == 1:
            command = f"rg -n lookup_{rng.randrange(10**6)} src | head -30"
            hits = "\n".join(f"src/module_{k % 9}.py:{k}:{line}" for k, line in enumerate(lines[:30]))
            claude.call(n, "Bash", {"command": command}, **usage)
            claude.result(n, hits, toolUseResult={"stdout": hits, "stderr": ""})
        else:
            change = {"file_path": path, "old_string": text[:400], "new_string": text[-500:]}
            outcome = {**change, "originalFile": text * 2, "structuredPatch": [{"lines": lines[:20]}]}
            claude.call(n, "Edit", change, **usage).result(n, text[:700], toolUseResult=outcome)
    return claude.lines


def write_sessions(folder):
    rng, size, count = random.Random(1), 0, 0
    while size < TOTAL_BYTES:
        count += 1
        lines = session(f"session-{count}", rng.choice([10, 40, 40, 150]), rng)
        size += save(folder / f"session-{count}.jsonl", lines).stat().st_size


def measure(command, stdin=b""):
    """Seconds and peak resident megabytes."""
    began, peak = time.perf_counter(), 0
    child = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    child.stdin.write(stdin)
    child.stdin.close()
    while child.poll() is None:
        try:
            peak = max(peak, child.memory_info().rss)
        except psutil.Error:
            break
        time.sleep(0.002)
    assert child.wait() == 0, command
    return time.perf_counter() - began, peak / 1e6


def row(what, ours, peer_name, peer, target, more=""):
    print(f"| {what} | {ours:.3f} s{more} | {peer_name}: {peer:.3f} s | {ours / peer:.2f}× | {target} |")


def main(scratch):
    folder, store = Path(sys.argv[1]) if sys.argv[1:] else scratch / "transcripts", scratch / "store"
    if not sys.argv[1:]:
        write_sessions(folder)
    os.environ["SPANBENCH_STORE"] = str(store)
    # Start from compiled modules on both sides, as an installed package does.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
    bare, first, again = [], [], []
    for _ in range(3):
        shutil.rmtree(store, ignore_errors=True)
        bare.append(measure([sys.executable, "-c", BARE_PASS, folder])[0])
        first.append(measure([*SPANBENCH, "import", folder]))
        again.append(measure([*SPANBENCH, "import", folder])[0])
    spans = sum(path.read_bytes().count(b"\n") for path in store.glob("log/*/*"))
    megabytes = sum(path.stat().st_size for path in folder.rglob("*.jsonl")) / 1e6
    what, memory = f"import {megabytes:.0f} MB into {spans:,} spans", f", {max(m for _, m in first):.0f} MB"
    row(what, min(first)[0], "json.loads pass", min(bare), "at most 3×, under 300 MB", memory)
    row("the same import again", min(again), "json.loads pass", min(bare), "none")

    call = {"session_id": "live", "tool_name": "Bash", "tool_input": {"command": "rg -n 'key: ' src"}}
    hook, typer = [], []
    for n in range(15):
        payload = json.dumps({**call, "tool_use_id": f"toolu_{n}", "tool_response": {"stdout": "a.py:1:x"}})
        hook.append(measure([*SPANBENCH, "hook"], payload.encode())[0])
        typer.append(measure([sys.executable, "-c", "import typer"])[0])
    assert sum(path.read_bytes().count(b"\n") for path in store.glob("log/*/*")) == spans + 16
    row("`spanbench hook`", min(hook), "import typer", min(typer), "at most 2×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
