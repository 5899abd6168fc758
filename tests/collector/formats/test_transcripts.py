"""What each format's importer reads, on the published transcripts and on the traps of each format."""

import hashlib
import json

import pytest

from support.product import log_text, only_run, pick, rows, runs, spanbench, summary
from support.transcripts import (
    Claude,
    Codex,
    atif,
    atif_step,
    gemini_header,
    gemini_prompt,
    gemini_reply,
    save,
    swe_agent,
)

TOKENS = ("input_tokens", "cached_tokens", "output_tokens")


def imported(records, *options, name="session.jsonl"):
    spanbench("import", save(name, records), *options)
    return only_run()


def events(*columns):
    return [pick(row, *columns) for row in rows("FROM tool_events ORDER BY run_id, seq")]


def has_caveat(run, words):
    return any(words in caveat for caveat in run["caveats"])


def test_published_transcripts_give_the_independent_counts(shared_data):
    spanbench("import", shared_data / "transcripts")
    found = {pick(run, "mode", "known_input_tokens", "known_output_tokens"): run for run in runs()}
    expected = {
        ("claude-code", 1351174, 12700): {
            "tool_calls": 37,
            "chars_surfaced": 29813,
            "files_opened": 3,
            "cached_tokens": 1295467,
        },
        ("claude-code", 328209, 18): {"tool_calls": 25, "input_tokens": 328209, "output_tokens": None},
        ("codex", 215755, 14976): {"tool_calls": 18, "cached_tokens": 181760, "revision": None},
        ("codex", 26740, 408): {"tool_calls": 5, "revision": "1cea5ec49574a868eb98893e46bcb775539f798e"},
        ("gemini-cli", 120730, 6223): {"tool_calls": 11},
        ("gemini-cli", 202586, 4293): {"tool_calls": 12},
        ("openhands", 220, 80): {"tool_calls": 2, "started_at": None, "wall_ms": None},
        ("terminus-2", 6502, 690): {"input_tokens": None},
        ("swe-agent", 7141, 243): {"tool_calls": 5, "chars_surfaced": 1076},
        ("swe-agent", None, None): {"tool_calls": 11, "chars_surfaced": 18920},
        ("manual", 4648, 129): {"tool_calls": 1},
    }
    assert len(runs()) == len(expected)
    assert {key: {name: found[key][name] for name in more} for key, more in expected.items()} == expected
    assert has_caveat(found["terminus-2", 6502, 690], "its own total is 7802")
    assert has_caveat(found["terminus-2", 6502, 690], "subagent's file is absent")
    assert has_caveat(found["claude-code", 328209, 18], "placeholders")
    assert not has_caveat(found["claude-code", 1351174, 12700], "placeholders")


def test_three_agents_compare_as_modes_of_one_scenario(shared_data):
    spanbench("import", *shared_data.glob("transcripts/*/pomodoro.*"), "--scenario", "pomodoro")
    comparisons = summary("--baseline-mode", "claude-code")["comparisons"]
    assert {pick(each, "mode", "scenario_count") for each in comparisons} == {("codex", 1), ("gemini-cli", 1)}
    assert {each["token_proxy"]["baseline"] for each in comparisons} == {7454}


@pytest.mark.parametrize("request_id", [{}, {"requestId": "req_1"}])
def test_lines_of_one_message_give_its_highest_count(request_id):
    claude = Claude().prompt()
    for output in (9, 9, 159):
        claude.reply("m", output=output, **request_id)
    assert pick(imported(claude.lines), "llm_calls", "input_tokens", "output_tokens") == (1, 100, 159)


def test_input_includes_the_cache_wherever_the_source_counts_it():
    save("beside.jsonl", Claude().reply("m", fresh=5, read=128_955, written=1_253).lines)
    save("inside.jsonl", Codex().tokens(fresh=5 + 1_253, cached=128_955).lines)
    spanbench("import", ".")
    assert [pick(run, "input_tokens", "cached_tokens") for run in runs()] == [(130_213, 128_955)] * 2


@pytest.mark.parametrize("place", ["s1/subagents/agent-a1.jsonl", "agent-a1.jsonl"])
def test_subagent_joins_its_parent_and_usage_repeated_there_counts_once(place):
    outcome = {"agentId": "a1", "totalTokens": 510, "usage": {"input_tokens": 500, "output_tokens": 10}}
    parent = Claude().prompt().call("t", "Task", {"prompt": "Look"})
    parent.second = 20
    parent.result("t", toolUseResult=outcome).call("u", "Grep", {"pattern": "x"}).result("u")
    assert has_caveat(imported(parent.lines, name="s1.jsonl"), "1 subagent(s) are left out")

    subagent = Claude(agent="a1", second=5).prompt().prompt().prompt().prompt().prompt()
    save(place, subagent.call("r", fresh=500).result("r").lines)
    save("agent-other.jsonl", Claude("s2", agent="other").reply("m").lines)
    run = imported(parent.lines, name="s1.jsonl")
    assert pick(run, "input_tokens", "llm_calls", "caveats") == (700, 3, [])
    assert events("tool_name") == [("Task",), ("Read",), ("Grep",)]


def test_usage_repeated_on_a_parent_span_counts_once():
    def span(span_id, operation, **more):
        given = {"gen_ai.operation.name": {"stringValue": operation}}
        given["gen_ai.usage.input_tokens"] = {"intValue": "100"}
        attributes = [{"key": key, "value": value} for key, value in given.items()]
        times = {"startTimeUnixNano": str(10**18), "endTimeUnixNano": str(10**18 + 10**9)}
        return {"traceId": "a" * 32, "spanId": span_id, "name": "x", "attributes": attributes} | times | more

    spans = [span("1" * 16, "invoke_agent"), span("2" * 16, "chat", parentSpanId="1" * 16)]
    run = imported([{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}])
    assert pick(run, "llm_calls", "input_tokens") == (1, 100)


def test_claude_results_out_of_order_repeated_orphaned_or_missing():
    claude = Claude().prompt().result("early", "abc").call("early").call("b", "Bash", {"command": "rg x"})
    claude.result("b", [{"type": "text", "text": "é😀"}], is_error=True).result("orphan", "12345")
    claude.line("assistant", {"model": "<synthetic>", "id": "x", "usage": {"input_tokens": 0}})
    run = imported(claude.lines * 2)
    assert pick(run, "tool_calls", "llm_calls", "chars_surfaced", "wall_ms") == (3, 2, 10, 6000)
    assert events("tool_name", "kind", "elapsed_ms", "is_error") == [
        ("Read", "read", None, False),
        ("Bash", "search", 1000, True),
        ("unknown", "other", None, False),
    ]
    assert pick(imported(claude.call("open").lines), "tool_calls", "chars_surfaced") == (4, None)


def test_short_ids_from_a_gateway_do_not_make_calls_one():
    for name, second in (("s1", 0), ("s2", 100)):
        claude = Claude(name, second=second)
        for message in "ab":
            claude.reply(message, block={"type": "tool_use", "id": "call_0", "name": "Read", "input": {}})
            claude.line(
                "user", {"content": [{"type": "tool_result", "tool_use_id": "call_0", "content": "x"}]}
            )
        save(f"{name}.jsonl", claude.lines)
    spanbench("import", ".")
    assert [run["tool_calls"] for run in runs()] == [2, 2]


def test_scenario_file_is_applied_and_no_text_is_logged(store):
    expect = {"files": ["a.py"], "facts": ["MAX_HOPS"], "answer": ["cookie"]}
    scenario = save("login.json", {"scenario_id": "login", "expect": expect})
    claude = Claude().prompt("private question").call("a").result("a", "private text")
    claude.call("b", "Grep", {"pattern": "HOPS"}).result("b", "b.py:1:MAX_HOPS").reply(
        "m", text="The cookie."
    )
    run = imported(claude.lines, "--scenario", scenario)
    times = pick(run, "time_to_first_good_answer_ms", "time_to_full_proof_ms")
    assert (times, run["answer_quality"], run["origin"]) == ((2000, 4000), "high", "imported")
    assert "private" not in log_text(store)
    imported(claude.lines, "--keep-content")
    assert "private question" in log_text(store) and "private text" in log_text(store)


def test_codex_outputs_in_every_shape():
    codex = Codex(git={"commit_hash": "abc1234"}).prompt().line("event_msg", type="token_count", info=None)
    wrapped = json.dumps({"output": "a\nb", "metadata": {"exit_code": 0, "duration_seconds": 0.0}})
    codex.shell("1", output=wrapped, step=0).tokens()
    codex.lines.append(codex.lines[-1])
    codex.shell("2", "rg x", "Exit code: 2\nOutput:\n").shell(
        "3", output=[{"type": "input_text", "text": "abcd"}]
    )
    codex.shell("4", output={"content": "no", "success": False}).shell("5", output='{"name": 1}').tokens(50)
    run = imported(codex.lines)
    assert pick(run, "llm_calls", "input_tokens", "revision", "repeat_reads") == (2, 150, "abc1234", 2)
    assert events("kind", "payload_chars", "elapsed_ms", "is_error") == [
        ("read", 3, None, False),
        ("search", 21, 1000, True),
        ("read", 4, 1000, False),
        ("read", 2, 1000, True),
        ("read", 11, 1000, False),
    ]


def test_codex_total_that_starts_over_still_adds_up():
    codex = Codex().tokens(500)
    codex.total = (0, 0, 0)
    assert imported(codex.tokens(30).tokens(40).lines)["input_tokens"] == 570


def test_codex_subagents_join_the_root_session_at_any_depth():
    def child(name, parent, second):
        return Codex(name, second, source={"subagent": {"thread_spawn": {"parent_thread_id": parent}}})

    root = Codex("root").prompt().shell("r").tokens(100)
    save("z.jsonl", root.lines)
    save("y.jsonl", child("replaying", "root", 10).replay(root, restamp=False).tokens(20).lines)
    save("x.jsonl", child("twin", "root", 20).shell("t").tokens(100).lines)
    save("w.jsonl", child("grandchild", "twin", 30).tokens(3).lines)
    spanbench("import", ".")
    assert pick(only_run(), "input_tokens", "tool_calls", "status") == (223, 2, "ok")


def test_gemini_last_record_wins_and_rewound_calls_were_still_spent():
    header = gemini_header(projectHash=hashlib.sha256(b"/home/repo").hexdigest())
    lines = [header, gemini_prompt("u", 0), gemini_reply("a", 1), {"$set": {"lastUpdated": "x"}}]
    lines += [gemini_reply("a", 1, reads=["/home/repo/a.py", "b.py"]), {"$rewindTo": "a"}]
    run = imported([*lines, {"$set": {"messages": [gemini_reply("b", 3, reads=["a.py"])]}}])
    assert pick(run, *TOKENS, "repeat_reads") == (200, 0, 30, 1)
    assert events("opened_files", "elapsed_ms") == [(["a.py"], None), (["b.py"], None), (["a.py"], None)]
    assert has_caveat(run, "rewound")


def test_gemini_json_resumed_as_lines_is_one_run_with_its_subagent():
    messages = [gemini_prompt("u", 0), gemini_reply("a", 1, reads=["a.py"])]
    save("chats/session.json", {**gemini_header(), "messages": messages})
    save("chats/session.jsonl", [gemini_header(), *messages, gemini_reply("b", 9)])
    save("chats/g1/sub.jsonl", [gemini_header("sub", kind="subagent"), gemini_reply("c", 5, reads=["c.py"])])
    spanbench("import", "chats")
    assert pick(only_run(), "input_tokens", "tool_calls") == (300, 2)


def test_atif_follows_references_and_skips_copied_steps():
    refer = {"results": [{"subagent_trajectory_ref": [{"trajectory_path": "helper.json"}]}]}
    first = atif(atif_step(100), {"source": "system", "observation": refer})
    first["continued_trajectory_ref"] = "run.cont-1.json"
    save("helper.json", atif(atif_step(3), continued_trajectory_ref="helper.json"))
    assert imported(first, name="run.json")["status"] == "incomplete"
    save("run.cont-1.json", atif(atif_step(100, is_copied_context=True), atif_step(20)))
    for path in ("run.cont-1.json", "."):
        spanbench("import", path)
        assert pick(only_run(), "mode", "status", "input_tokens", "tool_calls") == ("terminus", "ok", 123, 3)
    assert set(events("timestamp", "elapsed_ms")) == {(None, None)}


def test_repeated_trials_with_one_id_and_one_opening_are_separate_runs():
    for trial in (1, 2):
        save(f"{trial}/run.json", atif(atif_step(100), atif_step(trial)))
        save(f"{trial}/run.traj", swe_agent("open a.py", f"goto {trial}"))
    assert "4 new" in spanbench("import", ".").stdout
    assert sorted(run["input_tokens"] for run in runs()) == [101, 102, 700, 700]


def test_swe_agent_actions_without_times():
    actions = ['open "src/a b.py" 10', "search_dir loop", "edit 1:1\nit's\nend_of_edit", "grep -r x ."]
    file = swe_agent(*actions, "str_replace_editor view /repo/c.py", exit_status="exit_cost")
    run = imported(file, name="task.traj")
    assert pick(run, "status", "llm_calls", "input_tokens", "wall_ms") == ("failed", 5, 700, None)
    assert events("tool_name", "kind", "target", "opened_files", "elapsed_ms") == [
        ("open", "read", "src/a b.py", ["src/a b.py"], None),
        ("search_dir", "search", "loop", [], None),
        ("edit", "edit", "/repo/a.py", [], None),
        ("bash", "search", "grep -r x .", [], None),
        ("str_replace_editor", "read", "/repo/c.py", ["c.py"], None),
    ]
