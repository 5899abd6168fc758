"""Importing 1 GB of Claude Code transcripts and asking for their usage, beside ccusage; and the hook's start.

The sessions have the density of real ones: a call or a reply in about every 4 kB.
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from timing import SPANBENCH, in_turns, row, timed, together

from support.transcripts import Claude, save

CCUSAGE = [
    Path(__file__).parent / "node_modules" / ".bin" / "ccusage",
    "claude",
    "daily",
    "--offline",
    "--json",
]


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


def write_sessions(home, total_bytes):
    rng, size, count = random.Random(1), 0, 0
    while size < total_bytes:
        count += 1
        lines = session(f"session-{count}", rng.choice([10, 40, 40, 150]), rng)
        size += save(home / "projects" / "repo" / f"session-{count}.jsonl", lines).stat().st_size


def spanbench(home, *words, **options):
    return timed(*SPANBENCH, *words, SPANBENCH_STORE=str(home / "store"), **options)


def usage(home, anew=False):
    if anew:
        shutil.rmtree(home / "store", ignore_errors=True)
    return together(spanbench(home, "import", home / "projects"), spanbench(home, "analyze", "usage"))


def usage_after_growing(home):
    path = home / "projects" / "repo" / "session-1.jsonl"
    reply = Claude("session-1", second=path.stat().st_size).reply(path.stat().st_size).lines[0]
    with path.open("a") as file:
        file.write(json.dumps(reply) + "\n")
    return usage(home)


def profile(home):
    shutil.rmtree(home / "store" / "cache" / "all")
    return spanbench(home, "analyze", "profile")


def main(scratch):
    large, small = scratch / "large", scratch / "small"
    write_sessions(large, 10**9)
    write_sessions(small, 10**8)
    first, grown, peer, tenth = in_turns(
        3,
        lambda: usage(large, anew=True),
        lambda: usage_after_growing(large),
        lambda: timed(*CCUSAGE, HOME=str(scratch), CLAUDE_CONFIG_DIR=str(large)),
        lambda: usage(small, anew=True),
    )
    row("the first `import` and `usage` of 1 GB", first, "ccusage", peer)
    row("both again, after one session grew", grown, "ccusage", peer)
    row("the first `import` and `usage` of 1 GB", first, "of 0.1 GB", tenth)
    whole, part = in_turns(3, lambda: profile(large), lambda: profile(small))
    row("`profile` of 1 GB, with no cache", whole, "of 0.1 GB", part)

    call = {"session_id": "live", "tool_name": "Bash", "tool_input": {"command": "rg -n 'key: ' src"}}
    payload = json.dumps({**call, "tool_use_id": "toolu_1", "tool_response": {"stdout": "a.py:1:x"}}).encode()
    hook, typer = in_turns(
        15,
        lambda: spanbench(large, "hook", stdin=payload),
        lambda: timed(sys.executable, "-c", "import typer"),
    )
    row("`spanbench hook`", hook, "importing typer", typer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
