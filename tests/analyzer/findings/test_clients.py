"""What a run would cost under each client, worked by hand."""

import json

import pytest

from spanbench_analyzer.findings.clients import Conversation
from spanbench_core.settings import Client, Price
from support.index import write_scenario
from support.product import ROOT, pick, spanbench, summary

PRICE = Price(1e6, 0, 1e5, 2e6)  # A dollar a token, a tenth to read the cache and two to write it.
# Two calls with results of 400 and 200 tokens, beside 1,000 of schemas. Its replies are read 0 + 100 + 200 times.
RUN = Conversation(calls=2, fixed=1000, results=600, resent=1000, deferred=900, loaded=150)


@pytest.mark.parametrize(
    ("client", "tokens", "cost_usd"),
    [
        (Client(0, cache=False, price=PRICE), 4300, 4300),
        (Client(5000, price=PRICE), 19_300, 6800 * 2 + 12_500 * 0.1),
        # Four turns of 5,100; the loaded schemas are read in three, and the replies 0 + 100 + 200 + 300 times.
        (Client(5000, on_demand=True, price=PRICE), 22_450, 6150 * 2 + 16_300 * 0.1),
        (Client(0, price=Price(0, 1e6)), 4300, 300),
    ],
)
def test_a_runs_tokens_and_dollars(client, tokens, cost_usd):
    assert RUN.under(client) == pytest.approx((tokens, cost_usd))


def test_where_the_clients_disagree_no_winner_is_named_and_the_claim_says_for_whom_it_holds(project):
    (project / "a.txt").write_text("the needle\n")
    tools = [{"name": "lookup", "description": "Look it up. " * 600, "inputSchema": {"type": "object"}}]
    result = {"content": [{"type": "text", "text": "the needle"}]}
    (project / "can.json").write_text(json.dumps({"pages": {"": {"tools": tools}}, "result": result}))
    server = ["{python}", str(ROOT / "tests" / "agents" / "canned_server.py"), "can.json"]
    reads = [{"tool": "read_file", "arguments": {"path": "a.txt"}, "expect": ["needle"]}] * 3
    served = {"server": server, "reuse": True, "calls": [{"tool": "lookup", "expect": ["needle"]}]}
    spanbench("run", write_scenario(manual={"calls": reads}, can_warm=served), "--repeat", 5)
    found = summary()
    ranking, (comparison,) = found["ranking"], found["comparisons"]
    assert pick(ranking, "winner", "cheapest") == (
        None,
        {"bare": "manual", "coding": "can_warm", "on_demand": "can_warm"},
    )
    flip = ranking["flips"][0]
    assert pick(flip, "client", "below", "above") == ("bare", "manual", "can_warm")
    assert "more for an agent that has no prompt of its own" in comparison["quote"]
    assert "less for an agent that has a prompt of 24,086 tokens, sends every schema" in comparison["quote"]
    assert "The cheapest mode depends on the client" in spanbench("analyze", "summarize").stdout

    sizes = {"under": flip["prompt_tokens"] - 1, "over": flip["prompt_tokens"] + 1}
    (project / "spanbench.toml").write_text(
        "".join(f"[clients.{name}]\nprompt_tokens = {size}\ncache = false\n" for name, size in sizes.items())
    )
    assert pick(summary()["ranking"]["cheapest"], "under", "over") == ("manual", "can_warm")
