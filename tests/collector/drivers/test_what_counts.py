"""What of a server's results is evidence, and what of its results and schemas has a size."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from spanbench_collector.log.files import write_whole
from spanbench_collector.measure.results import result_text
from spanbench_collector.measure.tools import ToolCall, ToolRules, tool_attributes
from spanbench_collector.recorders.mcp.observer import Observer
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Expect, Scenario
from support.index import write_scenario
from support.product import MS, ROOT, T0, only_run, pick, rows, runs, spanbench, summary

HIT = "src/pay.py:3: def charge(order):\n"
SORRY = "Sorry, I could not look up $query"


def said(text, structured=None):
    return {"content": [{"type": "text", "text": text}]} | (
        {"structuredContent": structured} if structured else {}
    )


def tool(name="lookup", **more):
    return {"name": name, "description": "Finds it.", "inputSchema": {"type": "object"}, **more}


def plan(*expect, name="can", calls=None, **script):
    Path(f"{name}.script").write_text(json.dumps({"result": said(HIT), **script}))
    return {
        "server": [sys.executable, "-S", str(ROOT / "tests/agents/canned_server.py"), f"{name}.script"],
        "calls": calls or [{"tool": "lookup", "arguments": {"query": "charge"}, "expect": expect}],
        "reuse": True,
    }


def gate(*expect, before, after, key=()):
    """The rows of a comparison of two scripts, by metric. Times are left out."""
    for label, script in (("before", before), ("after", after)):
        spanbench("run", write_scenario(key, m_warm=plan(*expect, **script)), "--label", label)
    return compared()


def compared():
    result = json.loads(spanbench("analyze", "compare", "before", "after", "--json", code=None).stdout)
    return {row["metric"]: row for row in result["changes"] if not row["metric"].endswith("_ms")}


def claim(*expect, base, candidate):
    modes = {
        "base_warm": plan(*expect, name="a", result=base),
        "new_warm": plan(*expect, name="b", result=candidate),
    }
    told = spanbench("run", write_scenario(**modes), "--repeat", 5).stderr
    return summary("--baseline-mode", "base_warm")["comparisons"][0], told


def logged(store, *calls, **key):
    """The record of one run. Each call comes with its route, and all of them overlap."""
    run = Run(Scenario("s", expect=Expect(**key)), "m", repo="/repo")
    spans = [run.tool_span(call, T0, T0 + MS, {v.RECORDER: route}) for route, call in calls]
    write_whole(store, run.run_id, [*spans, run.end_span(T0, T0 + MS, "ok", {})])
    return only_run()


def test_a_stub_that_echoes_earns_no_claim_and_its_user_is_told_why():
    comparison, told = claim("charge", base=said(HIT * 500), candidate=said(SORRY))
    assert comparison["token_proxy"]["savings_pct"] > 89 and comparison["claim"] == "internal-only"
    assert 'call 1, to lookup, expects "charge", which is in the call\'s own arguments' in told
    assert "Expect a text that only a right result holds" in told


@pytest.mark.parametrize(
    ("expect", "key", "verdict"),
    [
        (["charge"], {}, "PASS"),
        ([], {"expect": {"facts": ["charge"]}}, "PASS"),
        (["def charge("], {}, "REGRESSION"),
    ],
)
def test_a_stub_that_echoes_is_no_improvement(expect, key, verdict):
    found = gate(*expect, before={"result": said(HIT * 9)}, after={"result": said(SORRY)}, key=key)
    assert {row["verdict"] for row in found.values()} == {"PASS", verdict}


def test_an_echo_that_is_missing_is_still_a_fault():
    found = gate("charge", before={}, after={"result": said("x" * len(HIT))})
    assert found["missed_expect"]["verdict"] == "REGRESSION"


@pytest.mark.parametrize(
    ("arguments", "stub", "fact"),
    [
        ({"q": "charge"}, lambda given: f"No {given['q']}", "charge"),
        ({"q": "recharged"}, lambda given: f"No {given['q']}", "charge"),
        ({"q": "Charge"}, lambda given: f"No {given['q'].lower()}", "charge"),
        ({"q": "def\n charge"}, lambda given: " ".join(given["q"].split()), "def charge"),
        ({"q": 'say "café"'}, json.dumps, r"\"caf\u00e9\""),
        ({"name": "charge", "depth": 2}, lambda given: json.dumps(given, indent=2), '"name": "charge"'),
        ({"name": "charge", "all": True}, str, "'all': True"),
        ({"filter": {"names": ["a", "charge"]}}, str, "charge"),
        ('{"q": "\\u0063harge"}', lambda given: json.loads(given)["q"], "charge"),
    ],
)
@pytest.mark.parametrize("is_error", [False, True])
def test_no_spelling_of_an_echo_is_a_fact(arguments, stub, fact, is_error):
    call = ToolCall("lookup", arguments, stub(arguments) + " total += 1", is_error)
    assert fact in call.result
    assert tool_attributes(call, ToolRules(), None, [fact, "total += 1"])[v.FACTS_FOUND] == ["total += 1"]


@pytest.mark.parametrize(
    ("name", "arguments", "result", "evidence_pct"),
    [
        ("lookup", {"query": "src/pay.py"}, "Nothing in:\nsrc/pay.py", 0),
        ("lookup", {"path": "src/pay.py"}, '{"path": "/repo/src/pay.py", "found": false}', 0),
        ("search", {"path": "/repo/SRC/pay.py"}, "src/pay.py: no match", 0),
        ("search", {"query": "pay.py"}, "src/pay.py", 100),
        ("search", {"query": "src/repay.py"}, "pay.py", 100),
        ("grep", {"pattern": "x", "path": "src/pay.py"}, HIT, 100),
        ("read_file", {"path": "src/pay.py"}, "def charge(order):", 100),
    ],
)
def test_a_file_that_is_only_named_back_is_no_evidence(store, name, arguments, result, evidence_pct):
    run = logged(store, ("api", ToolCall(name, arguments, result)), files=["pay.py"])
    assert pick(run, "evidence_pct", "files_surfaced") == (evidence_pct, 1)


def test_a_layer_that_lacks_the_arguments_does_not_let_an_echo_through(store):
    calls = [
        (route, ToolCall("lookup", given, "No charge"))
        for route, given in (("wire", None), ("proxy", {"q": "charge"}))
    ]
    assert pick(logged(store, *calls, facts=["charge"]), "tool_calls", "evidence_pct") == (1, 0)


def test_the_answer_keys_echoes_are_named():
    key = {"expect": {"files": ["pay.py"], "facts": ["src/pay"]}}
    call = {"tool": "lookup", "arguments": {"query": "src/pay.py"}}
    told = spanbench("run", write_scenario(key, m_warm=plan(calls=[call], result=said("$query")))).stderr
    assert all(
        f'[expect] has "{text}", which is in the call\'s own' in told for text in ("pay.py", "src/pay")
    )


def test_a_plan_from_a_run_suggests_no_echo():
    spanbench("run", write_scenario(m_warm=plan(result=said("No $query"))), "--keep-content")
    spanbench("init", "--from-run", "last")
    written = Path("scenarios/s_plan.toml").read_text()
    assert '"charge"' in written and "expect" not in written


def test_structured_content_that_a_patch_adds_is_a_regression_that_the_text_does_not_show():
    structured = {"hit": HIT, "more": "x" * 50_000}
    found = gate("def charge(", before={}, after={"result": said(HIT, structured)})
    size = len(json.dumps(structured, separators=(",", ":")))
    assert pick(found["structured_proxy"], "base", "head", "verdict") == (9, -(-size // 4), "REGRESSION")
    assert pick(found["token_proxy"], "base", "head", "verdict") == (9, 9, "PASS")


def test_what_is_expected_must_be_in_the_structured_content_too():
    text = 'src/pay.py:3: say("é")\n'
    key = {"expect": {"files": ["pay.py"], "facts": ['say("é")']}}
    modes = {
        f"{name}_warm": plan('say("é")', name=name, result=said(text, structured))
        for name, structured in (("both", {"result": text}), ("text", {"count": 1}))
    }
    told = spanbench("run", write_scenario(key, **modes), "--keep-content").stderr
    found = rows(
        "SELECT evidence_pct, len(missed) AS n FROM runs JOIN tool_events USING (run_id) ORDER BY mode"
    )
    assert found == [{"evidence_pct": 100, "n": 0}, {"evidence_pct": 0, "n": 1}]
    assert told.count("not in its structuredContent") == 2 and "both_warm" not in told


def test_structured_content_that_vanishes_unchecked_is_no_improvement():
    found = gate(before={"result": said(HIT, {"hit": HIT * 50})}, after={"result": said(HIT, {"n": 1})})
    assert found["structured_proxy"]["verdict"] == "PASS" and "no gain" in found["structured_proxy"]["note"]


@pytest.mark.parametrize(("copies", "verdict"), [(2, "public-claim-worthy"), (900, "internal-only")])
def test_a_saving_that_structured_content_reverses_is_no_claim(copies, verdict):
    comparison, _ = claim("def charge(", base=said(HIT * 500), candidate=said(HIT, {"hit": HIT * copies}))
    assert comparison["context_proxy"]["savings_pct"] > 50 and comparison["claim"] == verdict
    extra = (len(json.dumps({"hit": HIT * copies})) - 1 - len(HIT)) / 4
    assert comparison["structured"]["candidate"] == round(comparison["context_proxy"]["candidate"] + extra)
    assert "structuredContent" in (comparison["quote"] or comparison["claim_reasons"][0])


@pytest.mark.parametrize(
    ("result", "proxy"), [("1234", None), (said("1234"), 1), (said("1234", {"a": 12}), 2)]
)
def test_the_structured_proxy_is_unknown_where_no_whole_result_was_seen(store, result, proxy):
    run = logged(store, ("api", ToolCall("lookup", {}, result_text(result))))
    assert pick(run, "token_proxy", "structured_proxy") == (1, proxy)


DRESSED = tool(
    title="Look up",
    icons=[{"src": "data:image/png;base64," + "A" * 9000}],
    outputSchema={"type": "object"},
    annotations={"readOnlyHint": True},
    execution={"taskSupport": "forbidden"},
    _meta={"a": 1},
)


def test_only_what_a_model_is_sent_counts_as_a_schema():
    found = gate(before={"pages": {"": {"tools": [tool()]}}}, after={"pages": {"": {"tools": [DRESSED]}}})
    assert pick(found["context_proxy"], "delta_pct", "verdict") == (0, "PASS")


def test_the_proxy_counts_the_same_of_a_schema():
    observer = Observer(Run(Scenario("s"), "m"), "server")
    list(observer.from_client(b'{"id": 1, "method": "tools/list"}', T0))
    (span,) = observer.from_server(json.dumps({"id": 1, "result": {"tools": [DRESSED]}}).encode(), T0)
    assert span.attributes[v.SCHEMA_CHARS] == len(json.dumps([tool()], separators=(",", ":")))


def test_schemas_that_were_counted_the_old_way_give_no_verdict_against_the_new(store):
    old = Run(Scenario("s"), "m_warm", label="before")
    spans = [
        old.schemas_span("server", [DRESSED], T0, {v.INSTRUCTION_CHARS: 0}),
        old.tool_span(ToolCall("lookup", {}, HIT), T0, T0 + MS, {}),
        old.end_span(T0, T0 + MS, "ok", {}),
    ]
    write_whole(store, old.run_id, spans)
    spanbench("run", write_scenario(m_warm=plan(pages={"": {"tools": [DRESSED]}})), "--label", "after")
    row = compared()["context_proxy"]
    assert row["verdict"] == "ERROR" and "record them again" in row["note"]
    (history,) = json.loads(spanbench("analyze", "trends", "--json").stdout)["scenarios"]
    (trend,) = [trend for trend in history["trends"] if trend["metric"] == "context_proxy"]
    assert len(trend["points"]) == 1


def listings():
    return Path("can.script.log").read_text().count("tools/list")


def test_an_empty_page_does_not_end_a_tool_list():
    pages = {"": {"tools": [], "nextCursor": "2"}, "2": {"tools": [tool()]}}
    spanbench("run", write_scenario(m_warm=plan("def charge(", pages=pages)))
    assert pick(only_run(), "evidence_pct", "caveats") == (100, []) and listings() == 2


def test_a_cursor_that_comes_again_ends_it_with_a_word():
    pages = {
        cursor: {"tools": [tool()], "nextCursor": after}
        for cursor, after in (("", "a"), ("a", "b"), ("b", "a"))
    }
    told = spanbench("run", write_scenario(m_warm=plan(pages=pages))).stderr
    assert (
        listings() == 3 and "the same nextCursor twice" in told and "nextCursor" in only_run()["caveats"][0]
    )


def test_a_tool_that_the_server_adds_can_be_called_and_its_schema_counts():
    later = {"": {"tools": [tool(), tool("added"), tool("idle")]}}
    calls = [{"tool": "lookup"}, {"tool": "lookup"}, {"tool": "added", "expect": ["def charge("]}]
    spanbench("run", write_scenario(m_warm=plan(calls=calls, later=later)))
    assert pick(only_run(), "status", "tool_errors", "evidence_pct") == ("ok", 0, 100) and listings() == 2
    assert len(rows("FROM tool_schemas WHERE source = 'server'")) == 3


@pytest.mark.parametrize(("case", "calls"), [("mcp-cursor-stuck", 1), ("mcp-tools-change", 2)])
def test_the_reported_cases(project, shared_data, case, calls):
    shutil.copytree(shared_data / "reports" / case, project, dirs_exist_ok=True)
    spanbench("run", "plan.toml")
    assert [pick(run, "status", "tool_calls", "evidence_pct") for run in runs()] == [("ok", calls, 100)]
    assert calls == 2 or len(Path("pages.log").read_text().splitlines()) == 2


def test_many_facts_take_no_more_looks_at_a_result_than_fewer():
    class Counted(str):
        looks = 0

        def __contains__(self, text):
            self.looks += 1
            return super().__contains__(text)

        def __getitem__(self, place):
            self.looks += 1
            return super().__getitem__(place)

    def looks(count):
        call = ToolCall("lookup", {}, Counted("of item 123 and item 77"))
        found = tool_attributes(call, ToolRules(), None, [f"item {n}" for n in range(count)])[v.FACTS_FOUND]
        assert found == ["item 1", "item 7", "item 12", "item 77", "item 123"]
        return call.result.looks

    assert looks(10_000) < 2 * looks(1_000)
