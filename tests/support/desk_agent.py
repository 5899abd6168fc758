"""The support agents as a git repository with a script, and changes that make them dearer."""

import json

from agents.harness import AGENTS, python_of
from support.product import ROOT
from support.shop import commit, git

USUAL = {"rules": 300, "claude": "claude-sonnet-4-5", "gpt": "gpt-5-mini"}
REPLIES = """[
  { tool = "order", arguments = { id = 7 } },
  { text = "And the others.", calls = [
    { tool = "order", arguments = { id = 8 } }, { tool = "order", arguments = { id = 9 } },
  ] },
  { text = "They have shipped." },
]"""
# By name: what the agent is told, and the cause that the gate must give.
CHANGES = {
    "broken cache": (
        {"clock": "%H:%M:%S"},
        r"the system prompt now differs from one call to the next, at character \d+, so the cache is never read",
    ),
    "dearer model": (
        {"claude": "claude-opus-4-5", "gpt": "gpt-5"},
        r"the model is (claude-opus-4-5|gpt-5), where it was",
    ),
    "longer prompt": ({"rules": 360}, r"the system prompt grew from 4,650 to 5,580 tokens"),
}


def command_of(agent):
    runtime, *words = agent.split()
    if runtime == "node":
        return ["node", str(ROOT / "tests" / "node" / "support_desk.mjs"), *words]
    return [str(python_of(".venv-agents")), str(AGENTS / "support_desk.py"), *words]


def tell(folder, **changes):
    (folder / "support_desk.json").write_text(json.dumps(USUAL | changes))


def write_desk(folder, agent, replies=REPLIES):
    tell(folder)
    (folder / "spanbench.toml").write_text('[check]\nscenarios = ["orders.toml"]\n')
    mode = f"[modes.support]\ncommand = {json.dumps(command_of(agent))}\nreplies = {replies}\n"
    (folder / "orders.toml").write_text(f'scenario_id = "orders"\n[expect]\nanswer = ["shipped"]\n{mode}')


def make_desk(folder, agent):
    write_desk(folder, agent)
    git("init", "--quiet", "--initial-branch", "main", folder=folder)
    commit(folder)
    git("switch", "--quiet", "--create", "change", folder=folder)
