"""Importing 1 GB of real Claude Code transcripts, their usage beside ccusage, their profile, and the hook's start.

They are the real_projects of iansherr/claude-code-log, copied under new ids. The repository is cloned, unless
TRANSCRIPTS names that folder.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import SPANBENCH, in_turns, row, timed, together

from support.transcripts import Claude

SOURCE, COMMIT = "https://github.com/iansherr/claude-code-log", "f0d148a"
# Where a copy's number goes: over the end of a UUID's first group, and into every other id.
ID = re.compile(
    rb'[0-9a-f]{3}(?=-[0-9a-f]{4}-[0-9a-f]{4}-)|(?<=msg_|req_)|(?<=toolu_|agent-)|(?<="agentId":")'
)
CCUSAGE = [
    Path(__file__).parent / "node_modules" / ".bin" / "ccusage",
    "claude",
    "daily",
    "--offline",
    "--json",
]


def real_projects(scratch):
    if given := os.environ.get("TRANSCRIPTS"):
        return Path(given)
    subprocess.run(["git", "clone", "--quiet", SOURCE, scratch / "source"], check=True)
    subprocess.run(["git", "-C", scratch / "source", "checkout", "--quiet", COMMIT], check=True)
    return scratch / "source" / "test" / "test_data" / "real_projects"


def write_sessions(source, home, total_bytes):
    files = [(str(p.relative_to(source)).encode(), p.read_bytes()) for p in sorted(source.rglob("*.jsonl"))]
    pieces = [[ID.split(text) for text in file] for file in files]
    for copy in range(-(-total_bytes // sum(len(text) for _, text in files))):
        for file in pieces:
            name, text = ((b"%03x" % copy).join(own) for own in file)
            path = home / "projects" / name.decode()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)


def spanbench(home, *words, **options):
    return timed(*SPANBENCH, *words, SPANBENCH_STORE=str(home / "store"), **options)


def usage(home, anew=False):
    if anew:
        shutil.rmtree(home / "store", ignore_errors=True)
    return together(spanbench(home, "import", home / "projects"), spanbench(home, "analyze", "usage"))


def usage_after_growing(home):
    path = max((home / "projects").glob("*/*.jsonl"), key=lambda own: (own.stat().st_size, own))
    reply = Claude(path.stem, second=path.stat().st_size).reply(path.stat().st_size).lines[0]
    with path.open("a") as file:
        file.write(json.dumps(reply) + "\n")
    return usage(home)


def profile(home):
    shutil.rmtree(home / "store" / "cache" / "all")
    return spanbench(home, "analyze", "profile")


def main(scratch):
    large, small = scratch / "large", scratch / "small"
    source = real_projects(scratch)
    write_sessions(source, large, 10**9)
    write_sessions(source, small, 10**8)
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
    row("the next `profile`", [spanbench(large, "analyze", "profile")], "the first", whole)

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
