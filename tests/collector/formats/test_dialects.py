"""Real frameworks' traces give the figures that were taken inside the tools and the model."""

import json

import pytest

from support.otlp import TRACES
from support.product import log_text, only_run, pick, rows, spanbench

COUNTS = ("tool_calls", "tool_errors", "files_opened", "repeat_reads", "search_iterations")
TOKENS = ("llm_calls", "input_tokens", "output_tokens")
SIZES = [155, 149, 12849, 149]


def imported(path):
    spanbench("import", path)
    events = rows("SELECT payload_chars, is_error, target FROM tool_events ORDER BY seq")
    return only_run(), events


def sizes(events, is_error=False):
    return [event["payload_chars"] for event in events if event["is_error"] == is_error]


@pytest.mark.parametrize(
    ("name", "cached"),
    [
        ("langgraph", 750),
        ("langgraph-two-instrumentors", 750),
        ("openai-agents", None),  # Its instrumentation does not record the cache.
        ("openai-agents-mcp", None),
        ("pydantic-ai", 750),
        ("pydantic-ai-nested-chat", 750),
        ("pydantic-ai-v2", 750),
        ("vercel-ai-6", 750),
    ],
)
def test_the_shared_task_gives_the_same_record_in_every_framework(shared_data, store, name, cached):
    run, events = imported(shared_data / "frameworks" / f"{name}.jsonl")
    assert pick(run, "status", *COUNTS, *TOKENS, "cached_tokens") == (
        "ok",
        5,
        1,
        2,
        1,
        1,
        6,
        2100,
        75,
        cached,
    )
    assert sizes(events) == SIZES
    truth = json.loads((shared_data / "frameworks" / f"{name}.truth.json").read_text())
    exact = sizes(events, is_error=True) == truth["chars_sent_to_model"][-1:]
    assert exact or any("failed call's size" in caveat for caveat in run["caveats"])
    for content in ("Pricing", "tax rate", "Errno", "ENOENT", "Traceback", "source tree"):
        assert content not in log_text(store)


def test_redacted_results_have_no_size(shared_data):
    run, events = imported(shared_data / "frameworks" / "openai-agents-redacted.jsonl")
    assert pick(run, "tool_calls", "tool_errors", "search_iterations", *TOKENS) == (5, 1, 1, 6, 2100, 75)
    assert sizes(events) == [None] * 4
    assert pick(run, "chars_surfaced", "files_opened") == (None, None)
    assert any("redacted" in caveat for caveat in run["caveats"])


def test_a_stream_without_usage_has_no_tokens(shared_data):
    run, events = imported(shared_data / "frameworks" / "openai-agents-no-usage.jsonl")
    assert pick(run, *COUNTS, *TOKENS) == (5, 1, 2, 1, 1, 6, None, None)
    assert sizes(events) == SIZES


def test_a_killed_agent_keeps_what_it_wrote(shared_data):
    run, events = imported(shared_data / "frameworks" / "pydantic-ai-killed.jsonl")
    assert pick(run, "status", *COUNTS, *TOKENS) == ("incomplete", 4, 0, 2, 1, 1, 5, 1500, 60)
    assert sizes(events) == SIZES


def test_usage_on_three_layers_with_merged_scopes_counts_once(shared_data, store):
    run, _ = imported(shared_data / "transcripts" / "otlp" / "tempo-export.json")
    assert pick(run, "status", "tool_calls", *TOKENS) == ("ok", 1, 2, 4648, 129)
    assert "kagent-crds" not in log_text(store)


def text_sent(result):
    return result if isinstance(result, str) else next(iter(result.values()))


@pytest.mark.parametrize(
    "name",
    ["strands", "strands-latest", "vercel-ai-7", "vercel-ai-7-streamed", "google-adk", "google-adk-schema-1"],
)
def test_our_recordings_match_what_the_model_was_sent(store, name):
    truth = json.loads((TRACES / f"{name}.truth.json").read_text("utf-8"))
    *results, error = map(len, map(text_sent, truth["results_sent"]))
    run, events = imported(TRACES / f"{name}.jsonl")
    assert pick(run, "status", *COUNTS, "llm_calls") == ("ok", 5, 1, 2, 1, 1, truth["llm_calls"])
    assert list(pick(run, "input_tokens", "cached_tokens", "output_tokens")) == truth["tokens"]
    assert sorted(sizes(events)) == sorted(results)  # Two of them ran at once.
    if name.startswith("vercel"):
        assert sizes(events, is_error=True) == [error - len("Error: ")]
        assert any("failed call's size" in caveat for caveat in run["caveats"])
    else:
        assert sizes(events, is_error=True) == [error]
    for content in ("Größe", "tax rate", "No such file", "Be brief"):
        assert content not in log_text(store)


def test_smolagents_final_answer_is_no_tool_call():
    # It rewords results on their way to the model, so the sizes are held to the same tools' under Strands.
    returned = json.loads((TRACES / "strands.truth.json").read_text("utf-8"))["results_sent"][:4]
    run, events = imported(TRACES / "smolagents.jsonl")
    assert pick(run, "status", *COUNTS, *TOKENS, "cached_tokens") == ("ok", 5, 1, 2, 1, 1, 5, 1500, 60, None)
    assert sorted(sizes(events)) == sorted(map(len, returned))


def test_content_is_kept_on_request(store):
    spanbench("import", TRACES / "strands.jsonl", "--keep-content")
    assert "Größe" in log_text(store) and "tax rate" in log_text(store)
