"""What agents write today, with the right figures, and what is said when a format moves."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from backports import zstd

from support import otlp
from support import transcripts as t
from support.product import ROOT, SPANBENCH, only_run, pick, rows, runs, spanbench, summary
from support.transcripts import Claude, Codex, save

TOKENS = ("llm_calls", "input_tokens", "output_tokens")


def imported(records, name="s.jsonl"):
    spanbench("import", save(name, records))
    return only_run()


def usage_of(claude):
    return claude.lines[-1]["message"]["usage"]


def test_an_advisor_counts_under_its_own_model():
    claude = Claude().prompt().reply("a", fresh=200)
    steps = [{"type": "message", "input_tokens": 100}] * 2
    usage_of(claude)["iterations"] = [
        *steps,
        {"type": "advisor_message", "model": "big", "input_tokens": 7000, "output_tokens": 30},
    ]
    assert pick(imported(claude.lines), "input_tokens", "output_tokens", "models", "caveats") == (
        7200,
        40,
        ["big", "opus"],
        [],
    )


def test_replies_that_share_one_id_count_apart_and_their_repeats_do_not():
    claude = (
        Claude()
        .prompt()
        .call("a", fresh=100)
        .result("a")
        .reply("b", fresh=200)
        .reply("b", fresh=200)
        .prompt()
    )
    lines = claude.reply("c", fresh=300).lines
    for line in lines:
        line["message"]["id"] = "relay"
    assert pick(imported(lines * 2), *TOKENS) == (3, 600, 30)


def test_what_the_bill_needs_is_logged():
    claude = Claude().prompt("p" * 70).call("a", written=900, arguments={"path": "a"})
    usage_of(claude).update(
        cache_creation={"ephemeral_1h_input_tokens": 600}, speed="fast", service_tier="standard"
    )
    claude.result("a").line("user", {"content": "s" * 500}, isCompactSummary=True).reply("b", text="r" * 9)
    save(
        "s1/subagents/agent-x.jsonl", Claude(agent="x", second=9).prompt("q" * 5).call("c").result("c").lines
    )
    run = imported(claude.lines, "s1.jsonl")
    assert pick(run, "project", "agent") == ("/repo", "claude-code")
    assert rows("SELECT sum(cache_write_tokens) AS written FROM llm_calls") == [{"written": 900}]
    calls = rows(
        "SELECT thread, prompt_chars, reply_chars, summary_chars, hour_write_tokens, tier FROM llm_calls ORDER BY seq"
    )
    assert [tuple(call.values()) for call in calls] == [
        ("main", 70, 12, None, 600, "fast"),
        ("main", None, 9, 500, None, None),
        ("x", 5, 26, None, None, None),
    ]
    assert [row["thread"] for row in rows("FROM tool_events ORDER BY seq")] == ["main", "x"]


def script(codex, name, code, heading="Script completed"):
    codex.line("response_item", type="custom_tool_call", name="exec", call_id=name, input=code)
    output = [{"type": "input_text", "text": f"{heading}\nOutput:\n"}]
    return codex.line("response_item", type="custom_tool_call_output", call_id=name, output=output)


def test_codex_code_mode_is_judged_by_the_commands_in_its_script():
    codex = script(Codex().prompt(), "a", "await tools.exec_command({cmd: 'rg x'})")
    script(
        codex,
        "b",
        """[tools.exec_command({cmd: "cat \\"a b.py\\""}), tools.exec_command({"cmd": `cat c.py`})]""",
    )
    script(codex, "c", "cat.find(x)", "Script failed")
    assert pick(imported(codex.lines), "tool_calls", "search_iterations", "files_opened", "tool_errors") == (
        3,
        1,
        2,
        1,
    )


@pytest.mark.parametrize("record_first", [True, False])
def test_a_codex_reply_with_a_record_and_a_count_is_one_and_a_compaction_counts(record_first):
    codex = Codex().prompt().shell("a")
    steps = [
        lambda: codex.line(
            "token_usage_record", response_id="1", usage={"input_tokens": 900, "output_tokens": 10}
        ),
        lambda: codex.tokens(900),
    ]
    for step in steps if record_first else steps[::-1]:
        step()
    codex.line("token_usage_record", response_id="2", usage={"input_tokens": 950, "output_tokens": 70})
    codex.line("compacted", message="", compaction_response_id="2").tokens(50)
    assert pick(imported(codex.lines), *TOKENS, "caveats") == (3, 1900, 90, [])


def test_two_codex_processes_in_one_file_each_count_their_own():
    first, second = Codex().prompt().tokens(5000).tokens(20).tokens(30), Codex().tokens(70).tokens(80)
    lines = [*first.lines[:3], second.lines[1], first.lines[3], second.lines[2], first.lines[4]]
    assert pick(imported(lines), *TOKENS, "caveats") == (5, 5200, 50, [])


def test_a_codex_total_that_its_replies_do_not_add_up_to_is_a_caveat():
    lines = Codex().prompt().tokens(100).tokens(200).tokens(400).lines
    run = imported(lines[:3] + lines[4:])
    assert run["input_tokens"] == 700 and "running total rose by more" in run["caveats"][0]


def test_codex_names_an_mcp_tool_by_its_server_and_sees_it_fail():
    codex = Codex().line("event_msg", type="item_completed", item={"type": "UserMessage", "content": []})
    codex.line("response_item", type="tool_search_call", call_id="t", execution="client", arguments={})
    codex.line(
        "response_item", type="tool_search_output", call_id="t", execution="client", tools=[{"name": "seek"}]
    )
    codex.line("response_item", type="function_call", name="seek", namespace="mcp__index__", call_id="c")
    codex.line("response_item", type="function_call_output", call_id="c", output="No graph.")
    codex.line("event_msg", type="mcp_tool_call_end", call_id="c", result={"Err": "No graph."})
    assert imported(codex.lines)["wall_ms"] == 4000
    assert [
        pick(row, "tool_name", "payload_chars", "is_error") for row in rows("FROM tool_events ORDER BY seq")
    ] == [
        ("tool_search", 17, False),
        ("mcp__index__seek", 9, True),
    ]


def test_a_codex_thread_in_two_files_with_a_reviewer_is_one_run_in_any_order():
    first = Codex().prompt().shell("a").tokens(100)
    second = Codex(second=60, history_base={"thread_id": "c1"})
    second.total = first.total
    save("2.jsonl", second.prompt().shell("b").tokens(200).lines)
    save("3.jsonl", Codex("c2", 5, parent_thread_id="c1").prompt().tokens(400).lines)
    Path("1.jsonl.zst").write_bytes(zstd.compress(save("1", first.lines).read_bytes()))
    for name in ("2.jsonl", "3.jsonl", "1.jsonl.zst", "2.jsonl"):
        spanbench("import", name)
    assert pick(only_run(), "tool_calls", *TOKENS, "status") == (2, 3, 700, 30, "ok")


def test_geminis_rewritten_history_adds_nothing():
    reply = t.gemini_reply("r", 601, reads=["a.py", "b.py"])
    for call in reply["toolCalls"]:
        call["result"][0]["functionResponse"]["id"] = call["id"]
    both = [call["result"][0] for call in reply["toolCalls"]]
    synced = reply | {"toolCalls": [call | {"result": both} for call in reply["toolCalls"]]}
    copy = {
        "id": "n2",
        "timestamp": t.at(900),
        "type": "gemini",
        "content": [{"text": "Ok."}],
        "tokens": None,
    }
    opening = [t.gemini_header(), t.gemini_prompt("c", 0, "<session_context>"), t.gemini_prompt("p", 600)]
    run = imported([*opening, {"$set": {"messages": [synced]}}, t.gemini_prompt("n1", 900), copy])
    assert pick(run, "chars_surfaced", "llm_calls", "input_tokens", "wall_ms", "caveats") == (
        80,
        1,
        100,
        1500,
        [],
    )


def test_harbors_notes_are_no_part_of_a_result():
    seen = {"tool_result_metadata": {"raw_tool_result": {"content": "boom", "is_error": True}}}
    results = [{"source_call_id": "1", "content": "boom\n\n[stderr]\nboom", "extra": seen}]
    run = imported(t.atif(t.atif_step(9, observation={"results": results})), "t.json")
    assert pick(run, "chars_surfaced", "tool_errors") == (4, 1)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (t.pi(), (1, 155, 10, 1, 40, 1)),
        (t.copilot(100, 300), (2, 300, 20, 2, 80, 1)),
        (t.opencode(), (1, 155, 15, 1, 40, 1)),
        (t.jaeger(), (1, 100, 10, 1, 40, 0)),
    ],
    ids=["pi", "copilot", "opencode", "jaeger"],
)
def test_a_format(records, expected):
    assert pick(imported(records), *TOKENS, "tool_calls", "chars_surfaced", "files_opened") == expected


def test_copilots_input_is_a_lower_bound_until_it_shuts_down():
    run = imported(t.copilot(100, 300)[:-1])
    assert pick(run, *TOKENS, "known_input_tokens") == (2, None, 20, 100)
    assert pick(imported(t.copilot(100, 300)), *TOKENS) == (2, 300, 20)


def test_a_pi_fork_counts_only_what_it_adds():
    spanbench("import", save("fork.jsonl", t.pi("p2", parent="p1.jsonl", second=9)))
    spanbench("import", save("p1.jsonl", t.pi()))
    assert sum(run["input_tokens"] or 0 for run in runs()) == 155


def test_opencodes_database_is_read_while_in_use_with_subagents_and_forks():
    database = t.save_opencode(
        "o.db", t.opencode(), t.opencode("ses_2", "ses_1", 5), t.opencode("ses_3", born=60)
    )
    spanbench("import", "o.db")
    assert pick(only_run(), "tool_calls", "input_tokens") == (2, 310)
    t.save_opencode("o.db", t.opencode("ses_4", "ses_2", 9)).close()
    spanbench("import", "o.db")
    database.close()
    assert only_run()["input_tokens"] == 465


@pytest.mark.parametrize("spelling", [r'"\1\2"', r"\1.\2"], ids=["quoted", "seconds"])
def test_opencodes_times_in_another_spelling_are_the_same_times(project, spelling):
    (project / "o.json").write_text(re.sub(r"(17\d{8})(\d{3})", spelling, json.dumps(t.opencode())))
    spanbench("import", "o.json")
    assert only_run()["wall_ms"] == pytest.approx(1200, abs=0.01)
    assert only_run()["started_at"].startswith("2026-01-31")


def trace_of(**attributes):
    span = otlp.tool()
    span.attributes = attributes
    return otlp.message(span, otlp.root())


USED = {"gen_ai.usage.input_tokens": 20, "gen_ai.usage.output_tokens": 200}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"gen_ai.operation.name": "llm_call", **USED}, (1, 20, 200)),
        (
            {
                "gen_ai.operation.name": "chat",
                **USED,
                "gen_ai.usage.total_tokens": 620,
                "gen_ai.usage.reasoning_tokens": 400,
            },
            (1, 20, 600),
        ),
        (
            {
                "gen_ai.operation.name": "chat",
                **USED,
                "gen_ai.usage.total_tokens": 220,
                "gen_ai.usage.reasoning_tokens": 90,
            },
            (1, 20, 200),
        ),
        (
            {"mlflow.spanType": '"LLM"', "mlflow.chat.tokenUsage": '{"input_tokens": 7, "output_tokens": 3}'},
            (1, 7, 3),
        ),
    ],
)
def test_a_dialects_tokens(attributes, expected):
    assert pick(imported(trace_of(**attributes)), *TOKENS) == expected


SPENT = {"usage": {"input_tokens": 9}}


@pytest.mark.parametrize(
    ("records", "named"),
    [
        ([*Claude().reply("a").lines, {"type": "novel", "message": [1], **SPENT}], "novel"),
        ([{"type": "novel", **SPENT}, *Claude().reply("a").lines], "novel"),
        (Claude().reply("a", block={"type": "novel", "id": "x", "input": {}}).lines, "novel"),
        (Codex().tokens().line("novel", **SPENT).lines, "novel"),
        (Codex().tokens().line("response_item", type="novel", call_id="x").lines, "novel"),
        ([t.gemini_header(), t.gemini_reply("r", 1), t.gemini_reply("n", 2) | {"type": "novel"}], "novel"),
        ([*t.pi(), {"type": "novel", **SPENT}], "novel"),
        ([*t.copilot(9), {"type": "novel", "data": {"toolCallId": "x"}}], "novel"),
        (trace_of(**{"gen_ai.operation.name": "novel", **USED}), "novel"),
        (trace_of(output_tokens=5), "a dialect that is not read"),
    ],
)
@pytest.mark.thorough_cases
def test_an_unknown_kind_that_holds_work_is_named_and_backs_no_claim(records, named):
    run = imported(records)
    assert named in " ".join(run["caveats"]) and "not read" in " ".join(run["claim_reasons"])


def test_an_unknown_kind_that_holds_no_work_is_passed_over():
    lines = [*Claude().reply("a").lines, {"type": "novel", "uuid": 5, "title": 'My "usage": {"a": 1}'}]
    assert imported(lines)["caveats"] == []


@pytest.mark.parametrize(
    "damage", [b'{"type":"assistant","mess\n', b"\0" * 99, b'{"text":"\xc3\n', b"\0" * 9 + b"\n"]
)
@pytest.mark.parametrize(
    "lines", [Claude().prompt().reply("a").reply("b").lines, Codex().tokens().tokens().lines]
)
def test_a_torn_line_costs_only_that_line(lines, damage):
    *most, last = save("s.jsonl", lines).read_bytes().splitlines(keepends=True)
    Path("s.jsonl").write_bytes(b"".join([*most, damage, last]))
    spanbench("import", "s.jsonl")
    run = only_run()
    assert pick(run, "input_tokens", "known_input_tokens", "lost_records") == (None, 200, 1)
    assert run["caveats"] == ["line 3 of its transcript could not be read, so calls may be missing"]


def test_a_half_written_line_counts_once_it_is_whole():
    text = save("s.jsonl", Claude().prompt().reply("a").reply("b").lines).read_text()
    for end, known in ((-20, 100), (None, 200)):
        Path("s.jsonl").write_text(text[:end])
        spanbench("import", "s.jsonl")
        assert only_run()["known_input_tokens"] == known
    assert pick(only_run(), "input_tokens", "caveats") == (200, [])


def test_one_gap_gives_lower_bounds_and_no_verdict():
    whole = Claude().prompt().call("a").result("a", "x" * 4000).reply("b", fresh=900)
    spanbench("import", save("a.jsonl", whole.lines), "--scenario", "s", "--label", "old")
    gappy = Claude("s2").prompt().call("a").result("a", "x" * 400).call("b")
    gappy.lines[-1]["message"]["usage"] = {}
    spanbench("import", save("b.jsonl", gappy.lines), "--scenario", "s", "--label", "new")
    (context,) = summary()["context"]
    assert pick(context, "chars_surfaced", "known_chars_surfaced", "input_tokens", "known_input_tokens") == (
        None,
        4400,
        None,
        1100,
    )
    text = spanbench("analyze", "summarize", "--verbose").stdout
    assert "≥ 4,400" in text and "≥ 1,100" in text and "(1 tool call)" in text and "(1 model call)" in text
    assert (
        "≥ 400"
        in spanbench("analyze", "show", runs()[0]["run_id"]).stdout
        + spanbench("analyze", "show", runs()[1]["run_id"]).stdout
    )
    spanbench("analyze", "compare", "old", "new", code=2)


def test_an_ordinary_folder_imports_with_one_line_about_the_rest():
    save("f/s.jsonl", Claude().reply("a").lines)
    for name, text in {"a.jsonl": "", "b.jsonl": "\0\0\n", "c.json": "{ // A comment.\n}"}.items():
        Path("f", name).write_text(text)
    assert (
        spanbench("import", "f").stderr
        == "Skipped 3 files: 2 empty, 1 of no known format. --verbose names them.\n"
    )
    assert "a.jsonl: the file is empty" in spanbench("import", "f/a.jsonl", code=2).stderr


def test_with_no_path_it_looks_where_each_agent_keeps_its_sessions(monkeypatch, project):
    assert "Name a file or folder" in spanbench("import", code=2).stderr
    home = Path.home()
    monkeypatch.setenv("CODEX_HOME", str(project / "moved"))
    save(home / ".claude/projects/p/s1.jsonl", Claude().reply("a").lines)
    save("moved/archived_sessions/r.jsonl", Codex().tokens().lines)
    save(home / ".gemini/tmp/p/chats/s.jsonl", [t.gemini_header(), t.gemini_reply("r", 1)])
    save(home / ".copilot/session-state/k1/events.jsonl", t.copilot(9))
    t.save_opencode(home / ".local/share/opencode/opencode.db", t.opencode()).close()
    said = spanbench("import").stdout
    assert (
        "pi: not found" in said and f"Codex: 1 file(s) with runs in {project}/moved/archived_sessions" in said
    )
    assert {run["agent"] for run in runs()} == {
        "claude-code",
        "codex",
        "gemini-cli",
        "copilot-cli",
        "opencode",
    }


@pytest.mark.thorough
def test_the_recorded_faults_and_formats(shared_data):
    cases = json.loads((shared_data / "faults/files/expected.json").read_text())
    cases = {f"faults/files/{name}": figures for name, figures in cases.items()}
    for name, figures in {
        "copilot-cli.jsonl": (3, 91815, 2133),
        "pi.jsonl": (4, 61359, 181),
        "jaeger.json": (1, 3776, 130),
    }.items():
        cases[f"more-formats/{name}"] = dict(zip(("tool_calls", *TOKENS[1:]), figures, strict=True))
    for number, (name, figures) in enumerate(cases.items()):
        spanbench("import", shared_data / name, "--store", str(number))
        made = runs("--store", str(number))
        found = {key: len(made) if key == "runs" else sum(run[key] or 0 for run in made) for key in figures}
        assert found == figures, name


@pytest.mark.thorough
def test_the_recorded_faults_of_the_wire(shared_data, quick_start):
    cases = {
        "advisor": {"input_tokens": 42000, "output_tokens": 5100},
        "image_beside_unknown_block": {"chars_surfaced": 20},
        "message_start_content": {"tool_calls": 1, "chars_surfaced": 50, "output_tokens": 10},
        "reasoning_apart": {"output_tokens": 510},
        "responses_compact": {"llm_calls": 3, "input_tokens": 303100, "output_tokens": 2150},
        "server_tool_result": {"tool_errors": 1, "chars_surfaced": 50},
        "text_document": {"chars_surfaced": 5000},
        "tool_search": {"chars_surfaced": 85},
    }
    for name in cases:
        agent = [ROOT / ".venv-agents/bin/python", "-B", shared_data / f"faults/wire/{name}.py"]
        subprocess.run([*SPANBENCH, "run", name, "--", *agent], check=True, capture_output=True)
    assert {
        run["scenario_id"]: {key: run[key] for key in cases[run["scenario_id"]]} for run in runs()
    } == cases
