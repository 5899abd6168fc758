"""Real agents on real SDKs, with the gateway as their model and no key."""

import json
import re

import pytest

from support.desk_agent import CHANGES, command_of, make_desk, tell, write_desk
from support.product import ROOT, accept_as_printed, log_text, only_run, pick, rows, runs, spanbench

pytestmark = pytest.mark.usefixtures("quick_start")
needs_node = pytest.mark.skipif(
    not (ROOT / "tests/node/node_modules").is_dir(), reason="`make test` installs it, given npm"
)


def on_node(*values):
    return pytest.param(*values, marks=needs_node)


def check(code, samples=1):
    done = spanbench(
        "check", "--base", "main", "--json", "--samples", samples, "--markdown", "../pr.md", code=code
    )
    with open("../pr.md") as comment:
        return json.loads(done.stdout)["scenarios"][0], comment.read().replace("\\", "")


@pytest.mark.parametrize(
    "agent",
    [
        on_node("node responses stream"),
        *(f"python {api}{how}" for api in ("anthropic", "chat", "responses") for how in ("", " stream")),
        "python pydantic-ai",
        *(on_node(f"node {api}") for api in ("anthropic stream", "chat stream", "chat")),
    ],
)
@pytest.mark.thorough_cases
def test_each_api_is_played_and_each_call_counts_once(project, store, agent):
    write_desk(project, agent)
    spanbench("run", "orders.toml")
    run, calls = only_run(), rows("FROM llm_calls ORDER BY seq")
    assert pick(run, "status", "driver", "llm_calls", "tool_calls", "answer_quality") == (
        "ok",
        "script",
        3,
        3,
        "high",
    )
    assert calls[0]["cached_tokens"] == 0 and calls[2]["cached_tokens"] > 0.85 * calls[2]["input_tokens"]
    assert (
        calls[0]["input_tokens"] < calls[1]["input_tokens"] < calls[2]["input_tokens"] and run["cost_usd"] > 0
    )
    assert "its model was a script" in str(run["claim_reasons"]) and not rows("FROM billed_calls")
    assert "kindly" not in log_text(store) and "shipped." not in log_text(store)


@pytest.mark.parametrize(
    ("agent", "change"),
    [
        on_node("node anthropic", "broken cache"),
        on_node("node responses", "dearer model"),
        ("python chat", "broken cache"),
        ("python anthropic", "longer prompt"),
    ],
)
@pytest.mark.thorough_cases
def test_a_dearer_agent_fails_with_its_cause_until_it_is_accepted(project, agent, change):
    make_desk(project, agent)
    tell(project, **CHANGES[change][0])
    case, comment = check(1)
    assert "cost" in case["regressed"] and re.search(
        rf"Cost: \$0\.\d+ → \$0\.\d+ .*{CHANGES[change][1]}", comment
    )
    assert ("Times were not judged" in comment) == (agent == "python chat")
    accept_as_printed(project, comment)
    assert "cost" in [change["metric"] for change in check((0, 1))[0]["accepted"]]


@needs_node
@pytest.mark.thorough
def test_a_change_cannot_price_its_own_model(project):
    make_desk(project, "node chat")
    tell(project, gpt="gpt-5")
    with open("spanbench.toml", "a") as settings:
        settings.write('[prices."gpt-5"]\ninput = 0.01\noutput = 0.01\n')
    case, comment = check((1, 2))
    assert case["losses"] == ["prices have changed"] and "the change edits [prices]" in comment


@needs_node
@pytest.mark.parametrize(
    ("replies", "problem"),
    [
        (
            '[{ tool = "order", arguments = { id = 7 } }]',
            "the agent asks for reply 2, and `replies` has only 1",
        ),
        (
            '[{ tool = "orders" }]',
            'reply 1 calls "orders", which the agent does not offer. Did you mean "order"?',
        ),
        ('[{ text = "shipped" }, { text = "Sure." }]', "the agent ended after 1 of the 2 replies"),
    ],
)
def test_an_agent_that_leaves_its_script_fails_and_says_where(project, replies, problem):
    write_desk(project, "node chat", replies)
    assert problem in spanbench("run", "orders.toml", code=2).stderr and only_run()["problem"] == problem


def test_an_agent_that_never_asks_fails_and_has_no_real_key(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    mode = {"command": ["sh", "-c", "echo $OPENAI_API_KEY > key"], "replies": [{"text": "Hello."}]}
    (project / "s.json").write_text(json.dumps({"scenario_id": "s", "modes": {"m": mode}}))
    assert "asked for none of the replies" in spanbench("run", "s.json", code=2).stderr
    assert (project / "key").read_text() == "scripted\n"


@pytest.mark.parametrize(
    ("mode", "said"),
    [
        ({"command": ["a"], "replies": [{"txt": "a"}]}, 'Did you mean "text"?'),
        ({"command": ["a"], "replies": [{"arguments": {"a": 1}}]}, 'a reply needs a "text"'),
        ({"calls": [{"tool": "grep"}], "replies": [{"text": "a"}]}, "has replies, and no command"),
    ],
)
def test_a_script_that_cannot_be_played_is_refused(project, mode, said):
    (project / "s.json").write_text(json.dumps({"scenario_id": "s", "modes": {"m": mode}}))
    assert said in spanbench("run", "s.json", code=2).stderr


@needs_node
def test_a_recorded_run_becomes_a_script_with_the_same_calls(project):
    write_desk(project, "node anthropic")
    spanbench("run", "orders.toml", "--keep-content")
    assert "Wrote the model's 3 replies" in spanbench("init", "--from-run", "last").stdout
    (file,) = (project / "scenarios").iterdir()
    file.write_text(
        re.sub(r"command = .*", f"command = {json.dumps(command_of('node anthropic'))}", file.read_text())
    )
    assert "{ calls = [{" in file.read_text()
    spanbench("run", file)
    assert [pick(run, "status", "llm_calls", "tool_calls") for run in runs()] == [("ok", 3, 3)] * 2


@pytest.mark.parametrize("agent", ["python pydantic-ai", "python chat", "python anthropic"])
@pytest.mark.thorough_cases
def test_a_predicted_saving_is_what_the_changed_agent_saves(project, agent):
    def recorded(**told):
        tell(project, **{"lines": 900} | told)
        spanbench("run", "orders.toml")
        return runs()[-1]

    write_desk(project, agent)
    before = recorded()
    first = rows("SELECT max(input_tokens) AS n FROM llm_calls WHERE seq = 1")[0]["n"]
    per_token = 4 if agent == "python chat" else 3  # The script's characters to a token.
    capped, lighter = recorded(lines=2000 * per_token // 21), recorded(rules=150)
    fewer = (
        first
        - rows(f"SELECT input_tokens AS n FROM llm_calls WHERE seq = 1 AND run_id = '{lighter['run_id']}'")[
            0
        ]["n"]
    )
    for change, after in (("cap-results=2000", capped), (f"start-minus={fewer}", lighter)):
        profile = json.loads(
            spanbench("analyze", "profile", before["run_id"], "--what-if", change, "--json").stdout
        )
        real = before["cost_usd"] - after["cost_usd"]
        print(agent, change, profile["what_if"]["saving_usd"] / real)
        assert (
            profile["what_if"]["saving_usd"] == pytest.approx(real, rel=0.05)
            and "script" in profile["caveats"][0]
        )
