"""The SQL run record, held against plain Python and against hand-worked cases."""

import json
import math
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanbench_analyzer.engine.replay import replay
from spanbench_collector.log.files import write_whole
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_core import vocabulary as v
from spanbench_core.store import Store
from spanbench_scenarios.scenario import Expect, Scenario
from support.product import MS, T0, only_run, pick, rows, runs, spanbench

FILES = st.lists(st.sampled_from(["a.py", "b.py", "src/c.py", "é d.py"]), max_size=3)
EVENT = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["read_file", "rg", "m1nd.surgical_context", "m1nd.ingest", "codeSearch"]),
        "chars": st.one_of(st.integers(0, 5000), st.integers(0, 9), st.integers(0, 9), st.none()),
        "opened": FILES,
        "surfaced": FILES,
        "failed": st.booleans(),
        "pause": st.integers(0, 50),
        "ms": st.integers(0, 50),
    }
)
RUN = st.tuples(
    st.sampled_from(["manual", "x_cold", "x_warm", "warm", "swarm"]), st.lists(EVENT, min_size=1, max_size=8)
)
EVIDENCE = {"a.py", "src/c.py"}


def by_hand(mode, events):
    warm, clock, seen, first, proof, counted = mode in ("x_warm", "warm"), 0, set(), None, None, []
    for event in events:
        clock += event["pause"]
        if warm and "ingest" in event["name"]:
            continue
        clock += event["ms"]
        counted.append(event)
        seen |= set() if event["failed"] else EVIDENCE & {*event["opened"], *event["surfaced"]}
        first = clock if first is None and seen else first
        proof = clock if proof is None and seen == EVIDENCE else proof
    opened = [file for e in counted if not e["failed"] for file in e["opened"]]
    surfaced = opened + [file for e in counted if not e["failed"] for file in e["surfaced"]]
    sizes, setups = [e["chars"] for e in counted], [e["ms"] for e in events if "ingest" in e["name"]]
    return {
        "tool_calls": len(counted),
        "tool_errors": sum(e["failed"] for e in counted),
        "search_iterations": sum(e["name"] in ("rg", "codeSearch") for e in counted),
        "files_opened": len(set(opened)),
        "repeat_reads": len(opened) - len(set(opened)),
        "files_surfaced": len(set(surfaced)),
        "repeat_surfaces": len(surfaced) - len(set(surfaced)),
        "chars_surfaced": None if None in sizes else sum(sizes),
        "token_proxy": None if None in sizes else math.ceil(sum(sizes) / 4),
        "wall_ms": clock,
        "setup_ms": sum(setups) if setups else None,
        "time_to_first_good_answer_ms": first,
        "time_to_full_proof_ms": proof,
    }


@settings(max_examples=8)
@given(st.lists(RUN, min_size=10, max_size=20))
def test_the_sql_record_equals_plain_python(made):
    with tempfile.TemporaryDirectory() as folder:
        store, spans = Store(Path(folder)), []
        for number, (mode, events) in enumerate(made):
            run, clock = Run(Scenario("s", expect=Expect(files=sorted(EVIDENCE))), mode, f"{number:016}"), T0
            for e in events:
                start = clock + e["pause"] * MS
                clock = start + e["ms"] * MS
                call = ToolCall(
                    e["name"],
                    payload_chars=e["chars"],
                    opened=e["opened"],
                    surfaced=e["surfaced"],
                    is_error=e["failed"],
                )
                spans.append(run.tool_span(call, start, clock, {v.RECORDER: "api"}))
            spans.append(run.end_span(T0, clock, "ok", {}))
        write_whole(store, "all", spans[::-1] + spans[::3], durable=False)
        for record, case in zip(replay(store).sql("FROM runs ORDER BY run_id"), made, strict=True):
            expected = by_hand(*case)
            assert {name: record[name] for name in expected} == expected


@pytest.fixture
def layers(store):
    """A run whose spans the test adds, in milliseconds from its start."""

    class Layers:
        def __init__(self):
            self.run = Run(Scenario("s"), "manual")
            self.spans = [self.run.end_span(T0, T0 + 1000 * MS, "ok", {})]

        def tool(self, route, start, end, name="read_file", observer=None, parent=None, **call):
            given = {v.RECORDER: route, v.OBSERVER: observer}
            self.spans.append(
                self.run.tool_span(ToolCall(name, **call), T0 + start * MS, T0 + end * MS, given)
            )
            self.spans[-1].parent_id = parent and parent.span_id
            return self.spans[-1]

        def llm(self, observer, start, end, tokens, response_id=None):
            call = LlmCall("m", response_id, tokens, None, tokens and 1)
            self.spans.append(self.run.llm_span(call, T0 + start * MS, T0 + end * MS, {v.OBSERVER: observer}))
            return self.spans[-1]

        def record(self):
            write_whole(store, "run", self.spans)
            return only_run()

    return Layers()


def test_calls_in_flight_together_are_paired_across_layers(layers):
    for target, size, start in (("b.py", 20, 10), ("a.py", 10, 11)):
        outer = layers.tool("framework", start, 30, "files_read_file", target=target, payload_chars=size + 99)
        client = layers.tool(
            "mcp", 23 - start, 28, observer="client", parent=outer, is_error=target == "a.py"
        )
        layers.tool("mcp", 14, 27, observer="server", parent=client)
        layers.tool("proxy", 14, 27, target=target, payload_chars=size)
        layers.tool("wire", 5, 35, "files_read_file", target=target, payload_chars=size + 1)
    assert pick(layers.record(), "tool_calls", "chars_surfaced", "files_opened") == (2, 32, 1)
    assert [
        tuple(row.values())
        for row in rows(
            "SELECT target, payload_chars, is_error, elapsed_ms, sightings FROM tool_events ORDER BY seq"
        )
    ] == [
        ("b.py", 21, False, 20, 5),
        ("a.py", 11, True, 19, 5),
    ]


def test_one_failure_stays_one_when_layers_see_calls_start_in_another_order(layers):
    for start, target in enumerate(("gone.py", "a.py", "b.py")):
        layers.tool("proxy", 20 + start, 30, target=target, payload_chars=1, is_error=target == "gone.py")
        layers.tool("mcp", 10 - start, 31, is_error=target == "gone.py")
    assert pick(layers.record(), "tool_calls", "tool_errors", "files_opened") == (3, 1, 2)


def test_calls_that_only_one_layer_saw_all_count(layers):
    layers.tool("api", 10, 20, target="a.py", payload_chars=1)
    layers.tool("proxy", 30, 40, target="a.py", payload_chars=2)
    layers.tool("wire", 50, 70, target="a.py", payload_chars=4)
    layers.tool("wire", 50, 70, target="b.py", payload_chars=8)
    layers.tool("proxy", 55, 60, target="b.py", payload_chars=8)
    assert pick(layers.record(), "tool_calls", "chars_surfaced", "files_opened") == (4, 15, 2)


def test_one_call_under_two_names_is_a_caveat(layers):
    layers.tool("api", 10, 20, "read", target="a.py", payload_chars=1)
    layers.tool("wire", 5, 25, "read_file", target="a.py", payload_chars=1)
    assert "a call may count twice" in str(layers.record()["caveats"])


def test_evidence_dated_before_the_run_gives_no_time(layers):
    layers.run.scenario.expect.files = ["a.py"]
    layers.spans = [layers.run.end_span(T0, T0 + MS, "ok", {})]
    layers.tool("framework", -9, -1, target="a.py", payload_chars=1)
    record = layers.record()
    assert pick(record, "time_to_first_good_answer_ms", "time_to_full_proof_ms") == (None, None)
    assert "before the run began" in str(record["caveats"])


def test_a_mark_on_a_run_whose_end_is_a_stand_in_gives_no_time(layers):
    layers.spans = [
        layers.run.end_span(T0, T0 + 1000 * MS, "ok", {v.TIMING: "start"}),
        layers.run.mark_span("full-proof", T0 + 5 * MS, "high", None),
    ]
    assert pick(layers.record(), "time_to_full_proof_ms", "answer_quality") == (None, "high")


def test_usage_repeated_on_a_parent_counts_once_and_a_refused_request_not_at_all(layers):
    layers.llm("parent", 0, 100, 300)
    layers.llm("chat", 10, 20, 100, "r1")
    layers.llm("sdk", 11, 19, 100, "r1")
    layers.llm("chat", 30, 40, 200, "r2")
    layers.llm("another sdk", 31, 39, 7, "r3")
    layers.llm("chat", 200, 210, None).is_error = True
    assert pick(layers.record(), "llm_calls", "input_tokens", "cached_tokens") == (3, 307, None)


def test_one_call_without_usage_makes_the_total_unknown(layers):
    layers.llm("chat", 10, 20, 100)
    layers.llm("chat", 30, 40, None)
    record = layers.record()
    assert pick(record, "llm_calls", "input_tokens") == (2, None)
    assert "a model call reported no usage" in record["caveats"]


def test_overlapping_setup_is_left_out_once(layers):
    layers.run.mode = "x_warm"
    layers.spans = [layers.run.end_span(T0, T0 + 1000 * MS, "ok", {})]
    layers.spans += [
        layers.run.span("setup", T0 + a * MS, T0 + b * MS, {v.KIND: "setup"})
        for a, b in ((0, 400), (100, 200))
    ]
    layers.tool("proxy", 300, 600, "ingest", payload_chars=400)
    layers.tool("framework", 110, 120, target="a.py", payload_chars=400)
    layers.llm("chat", 130, 140, 100)
    assert pick(layers.record(), "setup_ms", "wall_ms", "tool_calls", "token_proxy", "llm_calls") == (
        600,
        400,
        0,
        0,
        0,
    )


@pytest.mark.parametrize(
    ("answer", "quality"), [("a b c d", "high"), ("a b", "medium"), ("a", "low"), ("", "low"), (None, None)]
)
def test_quality_comes_from_the_answer_key(store, answer, quality):
    run = Run(Scenario("s", expect=Expect(answer=list("abcd"))), "manual")
    write_whole(store, "run", [run.end_span(T0, T0, "ok", run.answer_attributes(answer))])
    assert only_run()["answer_quality"] == quality


def test_a_mark_after_the_run_gives_quality_but_no_time(log):
    run_id = log.add_run(answer_ms=None, quality=None)
    spanbench(
        "mark", "good-answer", "--run", run_id[:6], "--answer-quality", "very_high", "--notes", "read it"
    )
    assert pick(only_run(), "time_to_first_good_answer_ms", "answer_quality", "notes") == (
        None,
        "very_high",
        "read it",
    )
    assert "has no run" in spanbench("mark", "good-answer", "--run", "zz", code=2).stderr


EVENTS = [
    {
        "tool_name": "rg",
        "query": "rate",
        "elapsed_ms": 2.7,
        "payload_chars": 5,
        "surfaced_files": ["a.py"],
        "hint": {"x": 1},
    },
    {"tool_name": "view", "target": "a.py", "elapsed_ms": 1, "payload_chars": 6},
]


def record(project, events, *options, code=0):
    (project / "events.json").write_text(events)
    return spanbench("record", "triage", "--mode", "manual", "--events", "events.json", *options, code=code)


@pytest.mark.parametrize("text", [json.dumps(EVENTS, indent=1), "\n".join(map(json.dumps, EVENTS))])
def test_record_writes_a_record_that_imports_back_the_same(project, text):
    record(
        project,
        text,
        "--output",
        "out/run.json",
        "--time-to-full-proof-ms",
        "9.5",
        "--answer-quality",
        "high",
    )
    written = json.loads((project / "out/run.json").read_text())
    assert pick(written, "token_proxy", "files_opened", "repeat_surfaces", "time_to_full_proof_ms") == (
        3,
        1,
        1,
        9.5,
    )
    assert pick(written, "origin", "wall_ms", "claim") == ("declared", None, "internal-only")
    assert [pick(e, "elapsed_ms", "timestamp") for e in written["events"]] == [(2.7, None), (1, None)]
    assert rows("SELECT attributes['spanbench.extra.hint'] AS hint FROM spans WHERE hint IS NOT NULL") == [
        {"hint": '{"x": 1}'}
    ]

    spanbench("import", "out/run.json", "--store", "other")
    shown = json.loads(spanbench("analyze", "show", "last", "--json", "--store", "other").stdout)
    assert shown == {**written, "model_calls": []}
    spanbench("import", "out/run.json")
    assert len(runs()) == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[{"tool_name": "a"}, {"tool_name": "b", "payload_chars": -1}]', "events.json: entry 2"),
        ('{"tool_name": "a"}\n{"tool_name": "b", "elapsed_ms": NaN}', "events.json:2"),
        ('{"tool_name": "a"}\n{"tool_na', "events.json:2: the JSON is cut short"),
        ('[{"tool_name": "a", "timestamp": "01/02/2026"}]', "ambiguous"),
        ('[{"query": "a"}]', "tool_name"),
        ("", "empty"),
    ],
)
def test_an_invalid_events_file_writes_nothing(project, store, text, said):
    assert said in record(project, text, "--output", "run.json", code=2).stderr
    assert not store.log.exists() and not (project / "run.json").exists()


def test_record_gives_the_counts_of_the_m1nd_run_records(shared_data, project):
    m1nd = shared_data / "m1nd"
    spanbench("import", m1nd / "runs", "--store", "imported")
    for theirs in sorted((m1nd / "runs").glob("*.json")):
        name, mode, _ = theirs.name.split(".")
        prefix = "manual" if mode == "manual" else "warm"
        events = next((m1nd / "events").glob(f"{prefix}-{name.removesuffix('-dispatch')}*.json"))
        spanbench(
            "record",
            m1nd / "scenarios" / f"{name.replace('-', '_')}.json",
            "--mode",
            mode,
            "--events",
            events,
        )
    counts = """SELECT scenario_id, mode, tool_calls, chars_surfaced, token_proxy, files_opened, repeat_reads,
        files_surfaced, repeat_surfaces, search_iterations FROM runs ORDER BY ALL"""
    ours = rows(counts)
    assert len(ours) == 40 and ours == rows(counts, "--store", "imported")
    for path in (m1nd / "runs").glob("*.json"):
        theirs = json.loads(path.read_text())
        (own,) = [
            row for row in ours if pick(row, "scenario_id", "mode") == pick(theirs, "scenario_id", "mode")
        ]
        assert pick(own, "token_proxy", "files_surfaced", "repeat_surfaces") == pick(
            theirs, "token_proxy", "files_opened", "repeat_reads"
        )


def test_a_record_with_counts_but_no_events_is_unknown_not_zero(project):
    (project / "r.json").write_text(
        '{"scenario_id": "s", "mode": "manual", "events": [], "token_proxy": 5000}'
    )
    spanbench("import", "r.json")
    assert pick(only_run(), "token_proxy", "caveats") == (None, ["no tool calls were captured"])


def test_a_recorded_run_does_not_end_in_the_future(project):
    record(project, '[{"tool_name": "view", "elapsed_ms": 3600000}]')
    assert rows("SELECT max(end_ns) AS end_ns FROM spans")[0]["end_ns"] <= time.time_ns()
