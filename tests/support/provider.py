"""An agent that really makes a change, and a provider that bills it. They share no code with the replay."""

import random

from support.transcripts import Claude

SUMMARY = 2500


class Provider:
    """A request is a list of (name, tokens). Each prefix of one is cached until it has lain unused for a while."""

    def __init__(self, lifetime_s):
        self.lifetime_s, self.used = lifetime_s, {}

    def send(self, model, blocks, second):
        prefixes = [(model, *blocks[: n + 1]) for n in range(len(blocks))]
        alive = [p for p in prefixes if second - self.used.get(p, -1e9) <= self.lifetime_s]
        self.used |= dict.fromkeys(prefixes, second)
        read = sum(tokens for _, tokens in alive[-1][1:]) if alive else 0
        return {"fresh": 0, "read": read, "written": sum(tokens for _, tokens in blocks) - read}


def session(seed, branch, calls=45, cache="5m", model="claude-opus-4-5", **change):
    """The same seed gives the same work. `change` has the names of --what-if."""
    rng, provider = random.Random(seed), Provider(3600 if cache == "1h" else 300)
    claude = Claude(f"{branch}-{seed}", model=model).prompt()
    start = [("start", 22_000 - change.get("start_minus", 0))]
    history, came = [], {}

    def ask(name, blocks, output, *call):
        usage = provider.send(model, blocks, claude.second) | {"output": output, "gitBranch": branch}
        claude.call(name, *call, **usage) if call else claude.reply(name, **usage)
        if cache == "1h":
            claude.lines[-1]["message"]["usage"]["cache_creation"] = {
                "ephemeral_1h_input_tokens": usage["written"]
            }

    for number in range(1, calls + 1):
        output, result = rng.randrange(40, 400), round(rng.lognormvariate(6.8, 1.2)) + 20
        if (age := change.get("mask_after")) and number % change.get("mask_every", 1) == 0:
            history = [
                (f"masked {n}", 10) if number - came.get(n, number) >= age else (n, t) for n, t in history
            ]
        if sum(tokens for _, tokens in start + history) > change.get("compact_at", 1e9):
            ask(f"summary{number}", start + history, SUMMARY)
            claude.line("user", {"content": "s" * 4 * SUMMARY}, isCompactSummary=True)
            history = [(f"summary {number}", SUMMARY)]
        ask(f"c{number}", start + history, output, "Read", {"file_path": f"/repo/{rng.randrange(30)}.py"})
        result = min(result, change.get("cap_results", result))
        claude.second += rng.choices([5, 700, 5000], [20, 3, 0.5])[0]
        claude.result(f"c{number}", "x" * 4 * result)
        history += [(f"reply {number}", output), (f"result {number}", result)]
        came[f"result {number}"] = number + 1
    return claude
