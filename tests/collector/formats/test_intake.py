"""What is measured, kept and dropped of a single span."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanbench_collector.formats.intake import find_length_limit, normalise
from spanbench_collector.log.otlp import decode_spans
from spanbench_collector.log.spans import Event, encode_line
from spanbench_collector.measure.tools import ToolRules
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Expect, Scenario
from support.otlp import TRACES, span, tool

RUN = Run(Scenario("triage", expect=Expect(facts=["needle"])), "manual")
TEXT = 'say "é"\n'
BLOCK = {"type": "text", "text": TEXT}
MESSAGE = {"content": TEXT, "tool_call_id": "c1", "status": "success"}
RECORDED = [
    found
    for path in sorted(TRACES.glob("*.jsonl"))
    for line in path.read_text("utf-8").splitlines()
    for found in decode_spans(json.loads(line))
]


def measured(one, *names, limit=None):
    attributes = normalise(one, RUN, limit).attributes
    return tuple(attributes.get(name) for name in names)


def openinference(output, mime="application/json", **more):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "read_file", "input.value": "a.py"}
    return span("read_file", {**attributes, "output.value": output, "output.mime_type": mime, **more})


def langchain(output):
    arguments = json.dumps({"input_str": "{'path': 'a.py'}", "inputs": {"path": "a.py"}})
    result = json.dumps({"output": output, "kwargs": {}})
    return tool(result, more={"traceloop.span.kind": "tool", v.ARGUMENTS: arguments})


def chat(**usage):
    attributes = {f"gen_ai.usage.{name.replace('__', '.')}": value for name, value in usage.items()}
    return span("chat mock", {v.OPERATION: "chat", **attributes})


@pytest.mark.parametrize(
    "one",
    [
        tool(TEXT),
        tool(TEXT, scope="pydantic-ai"),
        tool(json.dumps(TEXT), scope="gen_ai"),
        tool(json.dumps({"content": [BLOCK], "structuredContent": {"result": TEXT}})),
        tool(json.dumps({"content": [BLOCK]}), scope="gen_ai"),
        tool({"content": [BLOCK]}),
        openinference(TEXT, "text/plain"),
        openinference(json.dumps(BLOCK)),
        openinference(json.dumps({"type": "tool", "data": MESSAGE})),
        langchain({"lc": 1, "kwargs": MESSAGE}),
        langchain({"lc": 1, "kwargs": {**MESSAGE, "content": [BLOCK]}}),
        langchain(TEXT),
    ],
)
def test_every_encoding_of_one_result_has_one_size(one):
    assert measured(one, v.PAYLOAD_CHARS, v.OPENED_FILES, v.CAVEATS) == (len(TEXT), ["a.py"], None)


@pytest.mark.parametrize("text", ['"quoted"', '{\n  "name":   "a"\n}', "[1,2", "{'a': 1}", ""])
def test_a_file_that_looks_like_json_is_measured_as_written(text):
    for one in (tool(text), tool(text, scope="pydantic-ai"), openinference(text, "text/plain")):
        assert measured(one, v.PAYLOAD_CHARS) == (len(text),)


def test_errors_that_show_only_inside_the_result():
    assert normalise(langchain({"lc": 1, "kwargs": {**MESSAGE, "status": "error"}}), RUN).is_error
    assert normalise(tool(json.dumps({"content": [BLOCK], "isError": True})), RUN).is_error
    assert not normalise(tool(json.dumps({"content": [BLOCK], "isError": False})), RUN).is_error


@pytest.mark.parametrize(
    ("one", "word"),
    [
        (openinference("__REDACTED__"), "redacted"),
        (tool("[REDACTED]", scope="strands.telemetry.tracer"), "redacted"),
        (tool("{}", more={v.ARGUMENTS: "{}"}, scope="gcp.vertex.agent"), "redacted"),
        (tool(None, more={v.ARGUMENTS: None}, scope="gcp.vertex.agent"), "SPAN_ONLY"),
        (openinference('{"type": "text", "text": "ab'), "length limit"),
        (tool('"ab', scope="gen_ai"), "length limit"),
        (tool('[{"text": "ab', scope="strands.telemetry.tracer"), "length limit"),
        (tool('{"result": "ab', scope="gcp.vertex.agent"), "length limit"),
        (tool('{"output": {"lc', more={"traceloop.span.kind": "tool"}), "length limit"),
    ],
)
def test_a_redacted_or_cut_result_has_no_size_and_says_why(one, word):
    size, (caveat,) = measured(one, v.PAYLOAD_CHARS, v.CAVEATS)
    assert size is None and word in caveat


def test_a_plain_result_is_known_to_be_cut_from_a_neighbour():
    neighbour = span("chat", {"gen_ai.input.messages": json.dumps([{"content": "x" * 99}])[:50]})
    limit = find_length_limit([tool(), neighbour])
    assert measured(tool("x" * 50), v.PAYLOAD_CHARS, limit=limit) == (None,)
    assert measured(tool("x" * 49), v.PAYLOAD_CHARS, limit=limit) == (49,)


def test_a_result_of_a_round_length_keeps_its_size_with_a_doubt():
    size, (caveat,) = measured(tool("x" * 4096), v.PAYLOAD_CHARS, v.CAVEATS)
    assert size == 4096 and "may have been cut" in caveat


def test_tools_called_from_the_models_code_say_that_it_may_have_seen_less():
    called = json.dumps({"args": ["a.py"], "kwargs": {}, "sanitize_inputs_outputs": False})
    files, (caveat,) = measured(openinference("x", **{"input.value": called}), v.OPENED_FILES, v.CAVEATS)
    assert files == ["a.py"] and "model's code" in caveat


@pytest.mark.parametrize(
    ("one", "tokens"),
    [
        (chat(input_tokens=100, cache_read__input_tokens=60, output_tokens=5), (100, 60, 5)),
        (chat(prompt_tokens="100", completion_tokens=5.0), (100, None, 5)),
        (chat(input_tokens=4, cache_read_input_tokens=60, cache_creation_input_tokens=36), (100, 60, None)),
        (chat(input_tokens=70, cache_read_input_tokens=30, output_tokens=5, total_tokens=105), (100, 30, 5)),
        (chat(input_tokens=0, output_tokens=0), (None, None, None)),
        (chat(input_tokens=-1, output_tokens=float("nan")), (None, None, None)),
    ],
)
def test_input_includes_the_cache_and_no_usage_is_not_zero(one, tokens):
    assert measured(one, v.KIND, v.INPUT_TOKENS, v.CACHED_TOKENS, v.OUTPUT_TOKENS) == ("llm", *tokens)


@pytest.mark.parametrize("operation", ["invoke_agent", "embeddings"])
def test_usage_on_other_operations_is_no_model_call(operation):
    assert measured(span(operation, {v.OPERATION: operation, v.INPUT_TOKENS: 9}), v.KIND) == (None,)


def test_the_two_ends_of_an_mcp_call_are_two_observers():
    attributes = {"mcp.method.name": "tools/call"}
    ends = [span("MCP send tools/call grep", attributes), span("tools/call grep", attributes, otlp_kind=2)]
    client, server = (measured(end, v.TOOL_NAME, v.RECORDER, v.OBSERVER) for end in ends)
    assert client[:2] == server[:2] == ("grep", "mcp") and client != server


def test_a_framework_span_keeps_its_ids_and_numbers_and_loses_all_other_text():
    one = tool("the needle", more={"new.field": "PRIVATE", "new.count": 3}, is_error=True)
    one.status_message = "PRIVATE"
    one.events = [
        Event("PRIVATE", 1),
        Event("exception", 2, {"exception.type": "KeyError", "exception.message": "PRIVATE"}),
    ]
    before = copy.deepcopy(one)
    kept = normalise(one, RUN)
    assert one == before
    assert (kept.trace_id, kept.span_id, kept.parent_id) == (one.trace_id, one.span_id, one.parent_id)
    assert b"PRIVATE" not in encode_line(kept) and b"the needle" not in encode_line(kept)
    assert kept.events == [Event("exception", 2, {"exception.type": "KeyError"})]
    assert measured(one, "new.count", v.FACTS_FOUND, v.RUN_ID) == (3, ["needle"], RUN.run_id)


def test_an_ordinary_span_keeps_its_short_attributes():
    kept = {"order.id": "A-7", "tags": ["x", "y"], "http.request.body.size": 9, "session.id": "s1"}
    dropped = {"prompt": "Hi", "userInput": "Hi", "http.response.body": "Hi", "a": "x" * 300, "b": "1\n2"}
    assert normalise(span("checkout", {**kept, **dropped}), None).attributes == kept


@pytest.mark.parametrize("keep_content", [False, True])
def test_credentials_are_masked_everywhere(keep_content):
    secrets = {
        "url.full": "https://me:hunter2@example.test/?api_key=hunter2",
        "http.request.header.authorization": ["Basic hunter2"],
        "db.password": "hunter2",
        "process.command_line": "agent --token hunter2",
        "process.command_args": ["agent", "--token", "hunter2"],
        "nested": {"api_key": "hunter2"},
    }
    one = span("GET /?token=hunter2", secrets, resource=secrets, events=[Event("retry", 1, secrets)])
    one.is_error, one.status_message = True, "refused Bearer hunter2hunter2"
    line = encode_line(normalise(one, Run(Scenario("s"), "m", rules=ToolRules(keep_content=keep_content))))
    assert b"hunter2" not in line and b"example.test" in line


def test_a_span_of_ours_passes_as_it_is():
    ours = RUN.mark_span("good-answer", 1, "high", "two\nlines")
    assert normalise(ours, Run(Scenario("other"), "manual")) == ours


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(
                ["args", "kwargs", "content", "type", "text", "result", "parts", "data", "output"]
            ),
            inner,
            max_size=3,
        )
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(st.sampled_from(RECORDED), st.data())
def test_any_value_in_any_attribute_still_gives_a_line(recorded, data):
    one = copy.deepcopy(recorded)
    owner = data.draw(st.sampled_from([one, *one.events]))
    for name in data.draw(st.lists(st.sampled_from([*owner.attributes, v.RESULT]), max_size=3)):
        owner.attributes[name] = data.draw(_JSON | _JSON.map(json.dumps) | st.binary(max_size=3))
    (logged,) = decode_spans(json.loads(encode_line(normalise(one, RUN, find_length_limit([one])))))
    assert logged.span_id == recorded.span_id
