"""Prints the study's tables from each trial's summary. Usage: tables.py STORE..."""

import json
import sys
from pathlib import Path

from spanbench_analyzer.render.figures import dollars, number


def cell(own, is_baseline):
    if is_baseline:
        return dollars(own["cost_usd"])
    bounds = [f"{1 - pct / 100:.2f}" for pct in (own["ci95"] or ())[::-1]]
    doubt = f" ({' to '.join(bounds)})" if len(set(bounds)) > 1 else ""
    return f"{dollars(own['cost_usd'])}, {1 - own['savings_pct'] / 100:.2f}×{doubt}"


for store in map(Path, sys.argv[1:]):
    ranking = json.loads((store / "reports" / "summary.json").read_text())["ranking"]
    clients = list(ranking["cheapest"])
    print(
        f"\n{store.name}\n\n| mode | calls | result tokens | input tokens, for coding |",
        " | ".join(clients),
        "|",
    )
    print("|---|" + "--:|" * (3 + len(clients)))
    for entry in sorted(ranking["modes"], key=lambda own: own["clients"][1]["cost_usd"]):
        tokens = entry["tool_calls"], entry["token_proxy"], entry["clients"][1]["tokens"]
        costs = (cell(own, entry["mode"] == ranking["against"]) for own in entry["clients"])
        print(
            "|", " | ".join([" ".join([entry["mode"], *entry["doubts"]]), *map(number, tokens), *costs]), "|"
        )
    print(ranking["flips"] or "")
