"""The built-in agent, against a scripted model on loopback."""

import sys

import pytest

from agents.scripted_model import ScriptedModel
from spanbench_collector.drivers.calls import agent
from support.index import SERVER, write_scenario
from support.product import log_text, only_run, pick, spanbench

KEY = "plain-words-that-look-like-no-key"
ASKED = {"question": "Where is the needle?", "expect": {"files": ["src/a.py"], "answer": ["src/a.py"]}}


@pytest.fixture
def model(project, monkeypatch):
    (project / "src").mkdir()
    (project / "src" / "a.py").write_text("needle\n")
    (project / "src" / "b.py").write_text("hay\n")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(agent, "_PAUSES_S", (0, 0))
    with ScriptedModel() as model:
        yield model


def ask(model, *options, code=0, **keys):
    mode = {"model": "scripted", "base_url": f"{model.url}/v1", **keys}
    return spanbench("run", write_scenario(ASKED, agent=mode), *options, code=code)


def test_the_model_picks_the_calls_and_its_usage_is_logged(model, store):
    model.refusals = (2,)
    ask(model, "--keep-content", server=[sys.executable, str(SERVER)])
    run = only_run()
    assert pick(run, "llm_calls", "input_tokens", "cached_tokens", "output_tokens") == (5, 500, 200, 35)
    assert pick(run, "tool_calls", "tool_errors", "files_opened", "repeat_reads") == (5, 1, 2, 1)
    assert pick(run, "driver", "models", "answer_quality") == ("model", ["scripted"], "high")

    headers, request = model.last
    assert headers["Authorization"] == f"Bearer {KEY}" and KEY not in log_text(store)
    assert {tool["function"]["name"] for tool in request["tools"]} == {
        *("grep", "read_file", "list_files", "callers", "source")
    }
    assert "Ask for a symbol's callers first." in request["messages"][0]["content"]
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    assert results[:3] == ["src/a.py:1:needle", "needle\n", "hay\n"]
    assert run["chars_surfaced"] == sum(map(len, results))


@pytest.mark.parametrize(
    ("limit", "replies", "message"),
    [
        ({"max_turns": 2}, 2, "no answer within 2 turns"),
        ({"token_budget": 300}, 3, "used 321 tokens without an answer, and token_budget is 300"),
    ],
)
def test_a_limit_fails_the_run_and_keeps_its_bill(model, limit, replies, message):
    assert message in ask(model, code=2, **limit).stderr
    assert model.replies == replies and pick(only_run(), "status", "input_tokens") == (
        "failed",
        100 * replies,
    )


@pytest.mark.parametrize(
    ("status", "message"), [(401, "refused the key"), (400, "answered 400"), (429, "answered 429")]
)
def test_a_refusal_that_quotes_the_key_is_reported_without_it(model, store, status, message):
    model.refusals, model.refusal = range(9), (status, f"Bad key {KEY}")
    done = ask(model, code=2)
    assert message in done.stderr and KEY not in done.stderr + log_text(store)


def test_the_server_is_not_handed_the_key(model):
    tell = [
        sys.executable,
        "-c",
        "import os; exit('has it' if 'OPENAI_API_KEY' in os.environ else 'lacks it')",
    ]
    assert '"lacks it"' in ask(model, code=2, server=tell).stderr


def test_an_endpoint_that_is_down_is_named(model):
    with ScriptedModel() as gone:
        pass
    assert "cannot reach the model at 127.0.0.1" in ask(gone, code=2).stderr
