"""Every call that was sent counts once, and one whose usage is unknown makes each total a lower bound."""

import json

import pytest

from agents import scripted_model
from agents.harness import AGENTS, calls_made, model, python_of  # noqa: F401
from spanbench_collector.formats.intake import normalise
from spanbench_collector.log.files import write_whole
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario
from support.gate import Page, serve
from support.product import MS, T0, log_text, only_run, pick, rows, runs, spanbench, summary
from support.wire import INTERACTION, interaction_events, logged_exchanges

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("quick_start")

TOTALS = ("input_tokens", "cost_usd", "known_input_tokens", "llm_calls", "claim")


def stream(tokens):
    message = {"model": "claude-opus-4-8", "usage": {"input_tokens": tokens, "output_tokens": 1}}
    return [
        {"type": "message_start", "message": message},
        {"type": "message_delta", "usage": {"output_tokens": 0}},
    ]


def evidence(run):
    call = run.tool_span(ToolCall("grep", result="x"), T0, T0 + MS, {v.RECORDER: "api"})
    return [call, *(run.mark_span(name, T0 + MS, None, None) for name in ("good-answer", "full-proof"))]


WHOLE, CUT = ("messages", stream(100_000)), ("messages", stream(100_000)[:1], 200, "RemoteProtocolError")


def test_streams_that_break_off_count_their_input_and_earn_no_claim(store):
    for _ in range(5):
        logged_exchanges(store, [WHOLE] * 3, more=evidence)
        logged_exchanges(store, [CUT, CUT, CUT, WHOLE], mode="lean", more=evidence)
    found = {pick(run, *TOTALS, "known_cost_usd") for run in runs()}
    assert found == {
        (300_000, 1.5, 300_000, 3, "public-claim-worthy", 1.5),
        (None, None, 400_000, 4, "internal-only", 2),
    }
    assert pick(summary()["comparisons"][0], "claim", "quote") == ("internal-only", None)


GEMINI_SO_FAR = {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 2}}


@pytest.mark.parametrize(
    ("exchange", "stated"),
    [
        pytest.param(CUT, 100_000, id="cut"),
        pytest.param(CUT[:2], 100_000, id="closed"),
        pytest.param(("messages", [*CUT[1], {"type": "error"}]), 100_000, id="error-event"),
        pytest.param(("models/m:streamGenerateContent", [GEMINI_SO_FAR]), 7, id="gemini"),
        pytest.param(("interactions", {"status": "in_progress"}), 0, id="background"),
        pytest.param(("messages", [], None, "ReadTimeout"), 0, id="timeout"),
        pytest.param(("api/generate", [], None, "ConnectionClosedError"), 0, id="unread-and-unanswered"),
        pytest.param(("messages", [], 504), 0, id="504"),
        pytest.param(("api/generate", {"response": "So."}), 0, id="unread"),
    ],
)
def test_a_call_of_unknown_usage_makes_every_total_a_lower_bound(store, exchange, stated):
    logged_exchanges(store, [WHOLE, exchange], more=evidence)
    run = only_run()
    assert pick(run, *TOTALS[:3], "claim") == (None, None, 100_000 + stated, "internal-only")
    for command in ("usage", "profile"):
        said = spanbench("analyze", command).stdout
        assert "≥ $" in said and f"≥ {100_000 + stated:,}" in said


def test_a_request_that_was_refused_or_never_sent_costs_nothing(store):
    refused = [("messages", {}, 429), ("messages", [], None, "ConnectError"), ("api/generate", {}, 401)]
    logged_exchanges(store, [*refused, ("messages/count_tokens", {}), WHOLE], more=evidence)
    assert pick(only_run(), *TOTALS) == (100_000, 0.5, 100_000, 1, "public-claim-worthy")


def test_a_run_whose_only_call_was_not_read_makes_the_sum_of_all_a_lower_bound(store):
    logged_exchanges(store, [("api/generate", {})], mode="other")
    assert "not read" in spanbench("analyze", "usage").stdout + spanbench("analyze", "profile").stdout
    logged_exchanges(store, [WHOLE])
    (day,) = json.loads(spanbench("analyze", "usage", "--json").stdout)
    assert pick(day, "calls", "cost_usd", "unread_runs") == (1, 0.5, 1)
    assert "≥ $0.50" in spanbench("analyze", "summarize", "--html").stdout
    assert "≥ $0.50" in (store.reports / "summary.html").read_text()


def test_a_cut_reply_in_the_first_releases_log_makes_a_lower_bound(store):
    run = Run(Scenario("s"), "manual")
    caveat = {v.CAVEATS: ["a model's reply ended in an error; any tokens it used are not counted"]}
    call = run.llm_span(LlmCall("gpt-4o", None, 9, 0, 1), T0, T0, {})
    write_whole(store, run.run_id, [call, run.end_span(T0, T0, "ok", caveat)])
    assert pick(only_run(), *TOTALS) == (None, None, 9, 1, "internal-only")


@pytest.mark.parametrize(("error", "total"), [("APITimeoutError", None), ("RateLimitError", 9)])
def test_a_frameworks_call_that_timed_out_is_of_unknown_usage(store, error, total):
    run, chat = Run(Scenario("s"), "manual"), {v.OPERATION: "chat"}
    spans = [
        run.span("chat", T0, T0 + 1, {**chat, "error.type": error}, is_error=True),
        run.span("chat", T0 + 2, T0 + 3, {**chat, v.INPUT_TOKENS: 9, v.OUTPUT_TOKENS: 1}),
    ]
    write_whole(
        store, run.run_id, [*(normalise(span, run) for span in spans), run.end_span(T0, T0 + 3, "ok", {})]
    )
    assert pick(only_run(), "input_tokens", "known_input_tokens") == (total, 9)


@pytest.mark.parametrize("words", [["--", "new-ids"], ["--"], ["--gateway", "--"]], ids=" ".join)
@pytest.mark.thorough_cases
def test_a_call_through_a_python_router_counts_once(model, words):
    cut = words.index("--") + 1
    spanbench("run", *words[:cut], python_of(".venv-agents"), AGENTS / "with_router.py", *words[cut:])
    assert pick(only_run(), "llm_calls", "input_tokens", "tool_calls", "status") == (
        model.replies,
        model.replies * scripted_model.INPUT_TOKENS,
        len(calls_made()),
        "ok",
    )


@pytest.mark.parametrize(
    ("route", "how"), [([], "whole"), (["--gateway"], "stream")], ids=["hook", "gateway"]
)
@pytest.mark.thorough_cases
def test_interactions_and_plain_completions_are_read(model, monkeypatch, capfd, route, how):
    def interaction(name, _):
        said = [{"type": "model_output", "content": [{"type": "text", "text": "So."}]}]
        whole = {**INTERACTION, "id": name, **({"steps": said} if model.replies > 1 else {})}
        return whole, interaction_events(whole)

    usage = {"prompt_tokens": 500, "completion_tokens": 5, "total_tokens": 505}
    plain = {"id": "p", "model": "gpt-3.5-turbo-instruct", "choices": [{"text": "So."}], "usage": usage}
    monkeypatch.setitem(scripted_model.FORMATS, "interactions", interaction)
    monkeypatch.setitem(scripted_model.FORMATS, "completions", lambda *_: (plain, [plain]))
    monkeypatch.setattr(scripted_model, "_turn", lambda _: 0)
    spanbench("run", *route, "--", python_of(".venv-agents"), AGENTS / "with_interactions.py", how)
    assert capfd.readouterr().out == "200500\n"  # As the SDKs read it.
    assert pick(only_run(), "llm_calls", "input_tokens", "cached_tokens", "output_tokens") == (
        3,
        200_500,
        80_000,
        2005,
    )
    assert rows("SELECT tool_name, target, payload_chars FROM tool_events") == [
        {"tool_name": "read_file", "target": "a.py", "payload_chars": 3}
    ]
    calls = rows("SELECT thread, reply_chars FROM llm_calls ORDER BY seq")
    assert [call["thread"] for call in calls[:2]] == ["main"] * 2 and [
        c["reply_chars"] for c in calls[1:]
    ] == [3, 3]


KEY = "lowercasekey"
ASKER = """
import os, httpx
with httpx.Client(base_url=os.environ["OPENAI_BASE_URL"]) as client:
    client.get("vector_stores")
    for path in ("chat/completions", "api/chat"):
        client.post(path, json={"model": "m", "messages": []})
"""


@pytest.mark.parametrize("route", [[], ["--gateway"]], ids=["hook", "gateway"])
def test_a_key_in_a_base_urls_path_is_not_logged_and_an_unread_api_is_noticed(
    store, model, monkeypatch, route
):
    with serve() as site:
        for path in ("chat/completions", "api/chat"):
            site.pages[f"/{KEY}/v1/{path}"] = Page(b'{"usage": {"total_tokens": 9}}')
        monkeypatch.setenv("OPENAI_BASE_URL", f"{site.url}/{KEY}/v1")
        done = spanbench("run", *route, "--", python_of(".venv-agents"), "-c", ASKER)
    assert KEY not in log_text(store) + done.stderr + spanbench("analyze", "summarize").stdout
    assert "/REDACTED/v1/chat/completions" in log_text(store) and only_run()["has_unread"]


def test_a_key_in_the_url_of_an_apps_own_span_is_not_logged():
    url = f"https://gateway.test/{KEY}/v1beta/models/gemini-2.5-pro:generateContent"
    span = normalise(Run(Scenario("s"), "manual").span("POST", T0, T0, {"url.full": url}), None)
    assert span.attributes["url.full"] == url.replace(KEY, "REDACTED")
