"""The gate on agents whose model is a script.

bench_scripts.py changes               a broken cache, a dearer model and a longer prompt, on each agent
bench_scripts.py unchanged [CHECKS]    false alarms on each agent
bench_scripts.py estimate PATH...      the script's estimate of real sessions' input, against what they were billed
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from spanbench_collector.formats.model_apis.prompts import Block
from spanbench_collector.recorders.gateway.prefix_cache import PrefixCache, tokens_of
from support.desk_agent import CHANGES, make_desk, tell
from support.product import SPANBENCH

AGENTS = ("python pydantic-ai", "python anthropic", "python responses stream", "node chat stream")
CALLS = """SELECT run_id, thread, epoch, model, _turns.input_tokens, chars, text_count, reply_chars, input_usd,
    input, cache_read, cache_write, hour_write_tokens > 0 AS is_hour, cache_write_1h
FROM _turns JOIN (SELECT run_id, seq, reply_chars FROM llm_calls) USING (run_id, seq)
JOIN (SELECT run_id, seq, input_usd, hour_write_tokens FROM billed_calls) USING (run_id, seq)
JOIN (SELECT DISTINCT ON (model) * FROM prices WHERE above_tokens < 0 AND tier IS NULL ORDER BY rank DESC) USING (model)
WHERE regexp_matches(model, 'claude|gpt') ORDER BY run_id, thread, turn"""


@contextlib.contextmanager
def command():
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "project")).mkdir()
        place = {"cwd": folder, "env": os.environ | {"SPANBENCH_STORE": f"{name}/store"}}
        yield (
            folder,
            lambda *words: subprocess.run([*SPANBENCH, *words], capture_output=True, text=True, **place),
        )


def changes():
    for agent in AGENTS:
        with command() as (folder, run):
            make_desk(folder, agent)
            for name, (told, cause) in CHANGES.items():
                tell(folder, **told)
                done = run("check", "--base", "main")
                said = re.search(r"Cost: .*", " ".join(done.stdout.split()).partition(". Scenario")[0])
                verdict = "its cause" if said and re.search(cause, said[0]) else "NO CAUSE"
                print(
                    f"{agent}, {name}: exit {done.returncode}, {verdict}: {said and said[0][:170]}",
                    flush=True,
                )


def unchanged(checks="20"):
    for agent in AGENTS:
        with command() as (folder, run):
            make_desk(folder, agent)
            failed = [
                done.stdout for _ in range(int(checks)) if (done := run("check", "--base", "main")).returncode
            ]
        print(f"{agent}: {len(failed)} of {checks} did not pass", *failed, flush=True)


def estimate(*paths):
    """A transcript lacks the first prompt, so that is given its real size. Each later block is as long as it was."""
    with command() as (_, run):
        run("import", *(str(Path(path).resolve()) for path in paths))
        rows = json.loads(run("analyze", "sql", "--format", "json", CALLS).stdout)
    contexts = defaultdict(list)
    for row in rows:
        contexts[row["run_id"], row["thread"], row["epoch"]].append(row)
    for calls in (calls for calls in contexts.values() if len(calls) >= 5):
        model, cache, dollars, tokens = calls[0]["model"], PrefixCache(), 0, 0
        start = calls[0]["input_tokens"] * 10**6 // tokens_of(["x" * 10**6], model)
        blocks = [Block("system", "x" * start, "")]
        for last, call in zip([None, *calls], calls, strict=False):
            if last:
                parts = max(call["text_count"], 1)
                sizes = [(last["reply_chars"] or 0) // parts] * parts + [call["chars"] // parts] * parts
                blocks += [Block("messages", "x" * size) for size in sizes]
            own = cache.send({"model": model, "cache_control": {"type": "ephemeral"}}, blocks, False)
            write = call["cache_write_1h" if call["is_hour"] else "cache_write"]
            plain = own.total - own.read - own.written
            dollars += (plain * call["input"] + own.read * call["cache_read"] + own.written * write) / 1e6
            tokens += own.total
        real_tokens, real_dollars = (
            sum(call[name] for call in calls) for name in ("input_tokens", "input_usd")
        )
        grown = (own.total - calls[0]["input_tokens"]) / (
            calls[-1]["input_tokens"] - calls[0]["input_tokens"]
        )
        print(
            f"{model}, {len(calls)} calls: input tokens {tokens / real_tokens - 1:+.0%}, of which the growth "
            f"{grown - 1:+.0%}; their dollars {dollars / real_dollars - 1:+.0%} of ${real_dollars:.3f}"
        )


if __name__ == "__main__":
    {"changes": changes, "unchanged": unchanged, "estimate": estimate}[sys.argv[1]](*sys.argv[2:])
