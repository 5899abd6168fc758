"""What each agent's files say of the bill: tiers, routed models, totals, and tokens that they leave out."""

import json
from pathlib import Path

import pytest

from support import transcripts as t
from support.product import only_run, pick, rows, runs, spanbench
from support.transcripts import Claude, Codex, save

FIGURES = ("llm_calls", "input_tokens", "output_tokens", "tool_calls", "chars_surfaced")


def imported(records):
    spanbench("import", records if isinstance(records, str) else save("session.jsonl", records))
    return only_run()


def calls(*columns):
    return [pick(row, *columns) for row in rows("FROM llm_calls ORDER BY input_tokens")]


def test_codexs_tier_holds_until_its_settings_change():
    codex = Codex().tokens(1)
    for n, settings in enumerate(
        [{"service_tier": name} for name in ("priority", "default", "fast", "flex")] + [{}]
    ):
        codex.line("event_msg", type="thread_settings_applied", thread_settings=settings)
        codex.tokens(10 + 2 * n).tokens(11 + 2 * n)
    imported(codex.lines)
    expected = [name for name in ("priority", None, "priority", "flex", None) for _ in range(2)]
    assert [tier for (tier,) in calls("tier")] == [None, *expected]


def copilot(*sittings):
    """Each sitting is its replies' output tokens, and its total of input, output and requests, or None."""
    events = []
    for outputs, total in sittings:
        events.append(("session.resume" if events else "session.start", {"sessionId": "k1"}))
        events += [("assistant.message", {"content": "Ok.", "outputTokens": output}) for output in outputs]
        if total:
            stated = {
                "usage": {"inputTokens": total[0], "outputTokens": total[1]},
                "requests": {"count": total[2]},
            }
            events.append(("session.shutdown", {"modelMetrics": {"m": stated}}))
    return [
        {"type": kind, "data": data, "id": f"e{n}", "timestamp": t.at(n)}
        for n, (kind, data) in enumerate(events)
    ]


@pytest.mark.parametrize(
    ("later", "tokens", "is_unsure"),
    [
        pytest.param([([30, 40], (500, 70, 2))], 600, False, id="again"),
        pytest.param([([30, 40], (500, 90, 3))], 500, False, id="running"),
        pytest.param([([20], (100, 20, 1))], 200, False, id="again and alike"),
        pytest.param([([], (100, 20, 1))], 100, False, id="running and idle"),
        pytest.param([([None, None], (500, 70, 2))], 600, False, id="again by requests"),
        pytest.param([([5], (50, 5, 1))], 150, False, id="smaller"),
        pytest.param([([30, 40], (500, 70, 2)), ([9], (900, 79, 3))], 1000, False, id="upgraded"),
        pytest.param([([30, 40], (500, 200, 7))], 500, True, id="either"),
    ],
)
@pytest.mark.thorough_cases
def test_copilots_replies_show_whether_its_totals_started_again(later, tokens, is_unsure):
    run = imported(copilot(([20], (100, 20, 1)), *later))
    assert pick(run, "known_input_tokens", "has_unread") == (tokens, is_unsure)


def test_a_copilot_sitting_that_was_killed_is_in_no_later_total():
    run = imported(copilot(([20], (100, 20, 1)), ([7], None), ([30], (500, 50, 2))))
    assert pick(run, "llm_calls", "input_tokens", "known_input_tokens", "output_tokens") == (3, None, 500, 57)


def test_pi_counts_usage_entries_and_the_model_that_answered():
    lines = t.pi()
    lines[2]["message"]["responseModel"] = "chosen"
    warming = {
        "type": "usage",
        "id": "u",
        "timestamp": t.at(600),
        "model": "warm",
        "usage": {"cacheRead": 900},
    }
    summary = {"type": "compaction", "id": "c", "timestamp": t.at(601), "usage": {"input": 2000}}
    run = imported([*lines, warming, summary])
    assert pick(run, "input_tokens", "has_unread", "wall_ms") == (3055, False, 2000)
    assert calls("model", "input_tokens") == [("chosen", 155), ("warm", 900), ("chosen", 2000)]


def test_opencode_2s_database_and_export_are_one_run():
    export = t.opencode_2()
    for source in (t.save_opencode_2("o.db", export), export, dict(reversed(export.items()))):
        assert pick(imported(source), *FIGURES, "files_opened", "caveats") == (1, 155, 15, 1, 40, 1, [])


@pytest.mark.parametrize("table", ["session_v2", "session"])
def test_a_session_that_opencode_2_goes_on_with_counts_its_copies_once(table):
    t.save_opencode("o.db", t.opencode()).close()
    assert imported("o.db")["input_tokens"] == 155
    export = t.opencode_2()
    if table == "session_v2":  # Otherwise version 1 wrote the copies, under ids of their own.
        for n, message in enumerate(export["messages"]):
            message["id"] = f"ses_1-{n}"
    export["messages"] += t.opencode_2(second=60)["messages"]
    t.save_opencode_2("o.db", export, table=table)
    assert pick(imported("o.db"), *FIGURES) == (2, 310, 30, 2, 80)


def test_opencode_2s_subagents_count_in_their_session_and_forks_only_what_they_add():
    fork = t.opencode_2("ses_3", born=30, fork={"sessionID": "ses_1"})
    fork["messages"] += t.opencode_2("ses_3", second=60)["messages"]
    t.save_opencode_2("o.db", t.opencode_2(), t.opencode_2("ses_2", 5, parentID="ses_1"), fork)
    spanbench("import", "o.db")
    assert sorted(pick(run, "input_tokens", "tool_calls") for run in runs()) == [(155, 1), (310, 2)]


def test_opencode_2s_compaction_and_the_rest_of_its_total_count():
    def tokens(fresh, output, **cache):
        return {"input": fresh, "output": output, "reasoning": 5, "cache": {"read": 0, "write": 0} | cache}

    export = t.opencode_2(tokens=tokens(1130, 40, read=50, write=5) | {"reasoning": 11})
    time = {"created": export["info"]["time"]["created"] + 5000}
    compaction = {
        "type": "compaction",
        "status": "completed",
        "summary": "So far.",
        "tokens": tokens(1000, 20),
    }
    export["messages"] += [
        {"id": "msg_c", "time": time, **compaction},
        {"id": "msg_i", "time": time, "type": "idle"},
    ]
    assert not imported(t.save_opencode_2("o.db", export))["has_unread"]
    assert calls("model", "input_tokens", "output_tokens") == [
        (None, 30, 11),
        ("m", 155, 15),
        ("m", 1000, 25),
    ]


def opencode_2_with(**message):
    export = t.opencode_2()
    export["messages"].append({"id": "msg_z", "time": export["messages"][-1]["time"], **message})
    return export


@pytest.mark.parametrize(
    "records",
    [
        Claude().reply("a").line("system", {}, subtype="compact_boundary").lines,
        Claude().call("a", "Task").result("a", toolUseResult={"agentId": "absent"}).lines,
        Codex().tokens().line("compacted", replacement_history=[]).lines,
        [t.gemini_header(), t.gemini_reply("r", 1), t.gemini_reply("z", 2, tokens=0)],
        [*t.pi(), {"type": "compaction", "id": "c", "summary": "So far."}],
        opencode_2_with(type="compaction", status="completed", summary="So far."),
        opencode_2_with(type="assistant", content=[{"type": "reasoning", "text": "Hm"}]),
        opencode_2_with(
            type="assistant", content=[{"type": "novel", "id": "t", "state": {}}], tokens={"input": 5}
        ),
        opencode_2_with(type="novel", tokens={"input": 5}),
    ],
)
@pytest.mark.thorough_cases
def test_tokens_that_a_file_leaves_out_make_its_totals_lower_bounds(records):
    assert imported(records)["has_unread"]


def test_a_placeholder_for_a_replys_output_is_no_count():
    run = imported(Claude().reply("a").reply("b", output=1, text="word " * 200).lines)
    assert pick(run, "input_tokens", "output_tokens", "known_output_tokens") == (200, None, 10)


def test_claude_codes_region_and_searches_are_billed():
    lines = (
        Claude(model="claude-sonnet-4-5").reply("a", 100_000, 0, text="").reply("b", 50_000, 0, text="").lines
    )
    lines[0]["message"]["usage"] |= {"inference_geo": "us"}
    lines[1]["message"]["usage"] |= {"inference_geo": "global", "server_tool_use": {"web_search_requests": 2}}
    assert imported(lines)["cost_usd"] == pytest.approx(1.1 * 0.3 + 0.15 + 0.02)


def test_claude_codes_reply_is_billed_to_the_model_that_took_it_over():
    imported(Claude().reply("a", block={"type": "fallback", "to": {"model": "other"}}).reply("a").lines)
    assert calls("model", "input_tokens") == [("other", 100)]


@pytest.mark.parametrize(
    "records",
    [
        t.pi(),
        t.opencode(),
        t.opencode_2(),
        Codex(model_provider="p").line("turn_context", model="m").tokens().lines,
    ],
)
def test_a_model_that_is_served_locally_costs_nothing(records):
    local = json.dumps(records).replace('"m"', '"deepseek-r1"').replace('"p"', '"ollama"')
    assert imported(json.loads(local))["cost_usd"] == 0


def test_places_that_variables_name_are_searched_beside_the_usual_ones(monkeypatch):
    save(Path.home() / ".pi/agent/sessions/p/a.jsonl", t.pi())
    save("moved/b.jsonl", json.loads(json.dumps(t.pi("p2")).replace('"e', '"f')))
    t.save_opencode(Path.home() / ".local/share/opencode/work.db", t.opencode()).close()
    monkeypatch.setenv("PI_CODING_AGENT_SESSION_DIR", "moved")
    monkeypatch.setenv("OPENCODE_DB", "work.db")
    assert f"sessions and {Path.cwd() / 'moved'}" in spanbench("import").stdout
    monkeypatch.setenv(
        "OPENCODE_DB", t.save_opencode_2(str(Path("o.db").absolute()), t.opencode_2("ses_2", 60))
    )
    spanbench("import")
    assert sorted(run["agent"] for run in runs()) == ["opencode", "opencode", "pi", "pi"]


@pytest.mark.parametrize(
    ("name", "tokens", "dollars"),
    [
        ("codex-priority-tier/rollout.jsonl", 220_000, 0.76),
        ("copilot-totals-restart/events.jsonl", 110_000, 0.1655),
        ("opencode-2/fresh.db", 91_000, 0.276),
        ("opencode-2/continued.db", 91_000, 0.276),
        ("pi-usage/warming.jsonl", 51_000, 0.01815),
        ("pi-usage/routed.jsonl", 100_000, 0.315),
        ("free-model-billed/session.jsonl", 100_000, 0),
        ("claude-us-inference/session.jsonl", 100_000, 1.1),
    ],
)
def test_the_reported_files(shared_data, name, tokens, dollars):
    run = imported(str(shared_data / "reports" / name))
    assert pick(run, "input_tokens", "cost_usd", "has_unread") == (tokens, pytest.approx(dollars), False)
