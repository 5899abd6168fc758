"""The wire's readers and pairing, given the bodies that the hook would send."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import scripted_model
from agents.harness import calls_seen, of_kind
from agents.scripted_model import event_bytes
from spanbench_collector.formats.model_apis.observer import Exchange, WireObserver
from spanbench_collector.log.files import write_whole
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario
from support.product import only_run, rows, spanbench

APIS = ["chat/completions", "responses", "messages"]
READ_A = ("call_0", "read_file", {"path": "a.py"})
READ_B = ("call_0", "read_file", {"path": "b.py"})


class Wire:
    """Plays exchanges to an observer. Each request and each response takes one tick of the clock."""

    def __init__(self, api="chat/completions"):
        self.api = api
        self.run = Run(Scenario("wire"), "manual")
        self.observer = WireObserver(self.run)
        self.spans = []
        self.clock = itertools.count(1)

    def send(self, body, process=1):
        now = next(self.clock)
        exchange = Exchange(str(now), process, "POST", f"http://127.0.0.1/v1/{self.api}", now, now)
        self.spans += self.observer.request(exchange, json.dumps(body).encode())
        return exchange

    def receive(self, exchange, reply, status=200, error=None, end_ns=None):
        if isinstance(reply, list):
            reply = b"".join(map(event_bytes, reply))
        exchange.status, exchange.error, exchange.end_ns = status, error, end_ns or next(self.clock)
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.spans += self.observer.response(exchange, body)

    def turn(self, history=(), asks=(), opening="Why?", process=1, **outcome):
        self.receive(self.send(self.request(history, opening), process), self.reply(*asks)[0], **outcome)

    def reply(self, *asks):
        """The reply whole, and as events."""
        return scripted_model.FORMATS[self.api.rpartition("/")[2]]("reply", asks)

    def request(self, history=(), opening="Why?"):
        items = [{"role": "user", "content": opening}]
        for ask, result in history:
            said = self.reply(ask)[0]
            if self.api == "responses":
                items += [
                    *said["output"],
                    {"type": "function_call_output", "call_id": ask[0], "output": result},
                ]
            elif self.api == "messages":
                block = {"type": "tool_result", "tool_use_id": ask[0], "content": result}
                items += [said, {"role": "user", "content": [block]}]
            else:
                items += [
                    said["choices"][0]["message"],
                    {"role": "tool", "tool_call_id": ask[0], "content": result},
                ]
        return {"model": "m", "max_tokens": 9, "input" if self.api == "responses" else "messages": items}

    @property
    def calls(self):
        return [call[1:] for call in calls_seen(self.spans)]

    @property
    def usage(self):
        names = (v.INPUT_TOKENS, v.CACHED_TOKENS, v.OUTPUT_TOKENS)
        return [tuple(map(span.attributes.get, names)) for span in of_kind(self.spans, "llm")]

    @property
    def caveats(self):
        return " | ".join(self.observer.caveats(()))


@pytest.fixture(params=APIS)
def wire(request):
    return Wire(request.param)


@pytest.mark.parametrize("streamed", [False, True])
def test_call_lasts_from_the_reply_that_asked_to_the_request_that_answered(wire, streamed):
    wire.receive(wire.send(wire.request()), wire.reply(READ_A)[streamed])
    wire.turn([(READ_A, 'é"\n😀')])
    (span,) = of_kind(wire.spans, "tool")
    assert (span.start_ns, span.end_ns, span.attributes[v.TIMING]) == (2, 3, "start")
    assert (wire.calls, wire.usage) == ([["a.py", 4]], [(100, 40, 7)] * 2)


def test_resent_history_counts_once_though_every_call_has_one_id(wire):
    history = [(READ_A, "aaa"), (READ_B, "b"), (READ_A, "aaa")]
    for done in range(4):
        wire.turn(history[:done], [ask for ask, _ in history[done : done + 1]])
    wire.turn(history)
    assert wire.calls == [["a.py", 3], ["a.py", 3], ["b.py", 1]]


def test_history_from_before_the_run_is_not_counted(wire):
    old = [(READ_A, "old"), (READ_B, "old")]
    wire.turn(old, [READ_A])
    wire.turn([*old, (READ_A, "newer")])
    assert wire.calls == [["a.py", 5]]
    # The newest of the old results may be of a call that was approved, and run, after a restart.
    assert "1 tool result(s) answer no call seen in this run" in wire.caveats


def test_connection_that_breaks_after_the_usage_loses_nothing(wire):
    events = wire.reply()[1]
    wire.receive(wire.send(wire.request()), events[:1], error="ReadError")
    wire.receive(wire.send(wire.request()), events, error="ReadError")
    assert wire.usage[1:] == [(100, 40, 7)]
    assert [span.attributes[v.IS_CUT] for span in of_kind(wire.spans, "llm")] == [True, None]


def test_trimmed_history_and_edited_arguments_still_pair(wire):
    wire.turn([], [READ_A])
    wire.turn([(READ_A, "aaa")], [READ_B])
    wire.turn([(READ_A, "[cleared]"), (("call_0", "read_file", {"path": "./b.py"}), "b")], opening="Summary")
    assert wire.calls == [["a.py", 3], ["b.py", 1]]


def test_retry_takes_no_call_from_an_identical_conversation(wire):
    wire.turn([], [READ_A])
    wire.turn([], [READ_A])
    wire.turn([(READ_A, "one")], status=429)
    wire.turn([(READ_A, "one")])
    wire.turn([(READ_A, "other")])
    assert (wire.calls, len(wire.usage)) == ([["a.py", 3], ["a.py", 5]], 4)
    assert [span.attributes["error.type"] for span in wire.spans if span.is_error] == ["429"]


@given(st.sampled_from(APIS), st.data())
def test_conversations_in_any_interleaving_give_each_call_once(api, data):
    wire = Wire(api)
    step = st.tuples(st.sampled_from([READ_A, READ_B]), st.sampled_from(["x", "yy"]))
    talk = st.tuples(st.lists(step, max_size=4), st.sampled_from(["Why?", "How?"]), st.integers(1, 2))
    talks = data.draw(st.lists(talk, min_size=1, max_size=4))
    order = data.draw(
        st.permutations([n for n, (steps, *_) in enumerate(talks) for _ in range(len(steps) + 1)])
    )
    for place, number in enumerate(order):
        (steps, opening, process), done = talks[number], order[:place].count(number)
        if data.draw(st.booleans()):
            wire.turn(steps[:done], [], opening, process, status=529)
        wire.turn(steps[:done], [ask for ask, _ in steps[done : done + 1]], opening, process)
    assert wire.calls == sorted([ask[2]["path"], len(text)] for steps, *_ in talks for ask, text in steps)


def test_a_result_that_is_reported_late_keeps_its_call_from_a_twin_conversation(wire):
    wire.turn([], [READ_A])
    sent_ns = next(wire.clock)  # The first thread sends its result, and is held up before it tells us.
    wire.turn([], [READ_A])
    wire.turn([(READ_A, "aaa")])
    wire.clock = itertools.chain([sent_ns], wire.clock)
    wire.turn([(READ_A, "aaa")])
    assert wire.calls == [["a.py", 3], ["a.py", 3]]


def test_result_sent_before_the_asking_stream_was_closed(wire):
    first, last_chunk_ns = wire.send(wire.request()), next(wire.clock)
    wire.turn([(READ_A, "aaa")])
    wire.receive(first, wire.reply(READ_A)[1], end_ns=last_chunk_ns)
    assert wire.calls == [["a.py", 3]]


def test_stream_closed_at_any_byte_is_a_call_with_true_or_unknown_usage(wire):
    stream = b"".join(map(event_bytes, wire.reply(READ_A)[1]))
    sizes = [0, *range(len("event:"), len(stream) + 1)]
    for size in sizes:
        wire.receive(wire.send(wire.request()), stream[:size])
    assert len(wire.usage) == len(sizes)
    assert set(wire.usage) - {(100, 40, None)} == {(None, None, None), (100, 40, 7)}


def test_stream_with_a_bom_comments_crlf_and_split_data_lines(wire):
    ask = ("call_0", "read_file", {"path": "a\u2028.py"})
    stream = b"".join(map(event_bytes, wire.reply(ask)[1])).replace(b"data: {", b"data:{\ndata: ")
    wire.receive(wire.send(wire.request()), b"\xef\xbb\xbf: waiting\r\n\r\n" + stream.replace(b"\n", b"\r\n"))
    wire.turn([(ask, "aaa")])
    assert (wire.calls, wire.usage[0]) == ([["a\u2028.py", 3]], (100, 40, 7))


@pytest.mark.parametrize(
    ("api", "event"),
    [
        ("chat/completions", {"error": {"message": "overloaded"}}),
        ("responses", {"type": "error", "code": "server_error"}),
        ("responses", {"type": "response.failed", "response": {"status": "failed"}}),
        ("messages", {"type": "error", "error": {"type": "overloaded_error"}}),
    ],
)
def test_error_in_a_stream_leaves_a_model_call_that_is_cut(api, event):
    wire = Wire(api)
    wire.receive(wire.send(wire.request()), [*wire.reply()[1][:2], event])
    http, call = wire.spans
    assert (http.is_error, call.attributes[v.IS_CUT], call.attributes[v.OUTPUT_TOKENS]) == (True, True, None)
    assert "ended in an error" in wire.caveats


def test_reply_without_usage_or_content_is_a_call_of_unknown_size(wire):
    wire.receive(
        wire.send(wire.request()), {"id": "r", "choices": [], "output": [], "content": [], "usage": None}
    )
    assert wire.usage == [(None, None, None)]


def test_what_is_not_counted_is_said(wire):
    wire.turn([], [READ_A, ("call_1", "final_result", {})])
    wire.receive(wire.send(wire.request()), b"<html>Sign in</html>")
    wire.receive(wire.send(wire.request()), b"", status=None, error="ReadTimeout")
    wire.send(wire.request())
    for expected in (
        "could not be read",
        "got no reply",
        "1 model request(s) had not ended",
        "1 tool call(s)",
    ):
        assert expected in wire.caveats
    assert "read_file" not in " ".join(wire.observer.caveats({"read_file"}))


@pytest.mark.parametrize(
    ("result", "size"),
    [
        ("", 0),
        ([], 0),
        ([{"type": "text", "text": "abc"}, {"type": "image", "source": {}}], 3),
        ('{"type": "text", "text": "abc", "annotations": null}', 3),
        ('{"type": "text", "text": "abc", "author": "x"}', 46),
        ("Errors are values.", 18),
        ("Error: in a long log\n" * 100, 2100),
        ("Error: no such file", None),
        ("FileNotFoundError: a.py", None),
        ('{"error": "denied"}', None),
    ],
)
def test_results_lose_their_envelopes_and_failures_are_told_by_wording(wire, result, size):
    wire.turn([], [READ_A])
    wire.turn([(READ_A, result)])
    assert wire.calls == [["a.py", size]]
    assert "told by their wording" in wire.caveats


def test_chat_servers_that_send_no_index_no_id_or_legacy_functions():
    def chunk(**delta):
        return {"choices": [{"delta": delta}]}

    def read(path):
        return {"name": "read_file", "arguments": json.dumps({"path": path})}

    wire = Wire()
    unindexed = [chunk(tool_calls=[{"id": name, "function": read(name)}]) for name in "ab"]
    wire.receive(wire.send(wire.request()), unindexed)
    history = [((name, "read_file", {"path": name}), name) for name in "ab"]
    wire.receive(wire.send(wire.request(history)), [chunk(tool_calls=[{"id": "", "function": read("c")}])])
    made_up = [(("own_id", "read_file", {"path": "c"}), "cc")]
    wire.receive(wire.send(wire.request(made_up)), [chunk(function_call=read("d"))])
    legacy = [{"role": "assistant", "function_call": read("d")}, {"role": "function", "content": "ddd"}]
    wire.send({"messages": legacy})
    assert wire.calls == [["a", 1], ["b", 1], ["c", 2], ["d", 3]]


def test_responses_by_previous_id_with_shell_and_hosted_tools():
    wire = Wire("responses")
    output = [
        {"type": "web_search_call", "id": "w", "action": {"query": "needle"}},
        {"type": "mcp_call", "id": "m", "name": "view", "arguments": '{"path": "b.py"}', "output": "bb"},
        {"type": "shell_call", "call_id": "s", "action": {"commands": ["cat a.py"]}},
    ]
    wire.receive(wire.send(wire.request()), {"id": "r1", "output": output})
    printed = [{"stdout": "aaa", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    answer = {"type": "shell_call_output", "call_id": "s", "output": printed}
    wire.send({"model": "m", "previous_response_id": "r1", "input": [answer]})
    assert calls_seen(wire.spans) == [
        ["shell", "cat a.py", 3],
        ["view", "b.py", 2],
        ["web_search", "needle", None],
    ]


def test_anthropic_hosted_tools_and_compaction_tokens():
    wire = Wire("messages")
    content = [
        {"type": "mcp_tool_use", "id": "m", "name": "view", "input": {"path": "b.py"}},
        {"type": "mcp_tool_result", "tool_use_id": "m", "content": [{"type": "text", "text": "bb"}]},
    ]
    own = {"input_tokens": 10, "output_tokens": 1}
    steps = [{"type": "compaction", "input_tokens": 500, "output_tokens": 50}, {"type": "message", **own}]
    wire.receive(wire.send(wire.request()), {"content": content, "usage": {**own, "iterations": steps}})
    assert (wire.calls, wire.usage) == ([["b.py", 2]], [(10, 0, 1), (500, None, 50)])


def test_another_service_with_a_messages_url_is_no_model():
    wire = Wire("messages")
    wire.receive(wire.send({"channel": "general", "text": "hello"}), {"id": "1"})
    assert ([span.name for span in wire.spans], wire.caveats) == (["POST"], "")


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def test_a_wrong_type_at_any_place_in_any_body_leaves_the_http_spans(wire):
    bodies = json.loads(json.dumps([wire.request([(READ_A, "aaa")]), *wire.reply(READ_A)]))
    exchanges = 0
    for owner, key in list(_places(bodies))[1:]:
        right = owner[key]
        for owner[key] in (None, True, -1, 1.5, "", "\ud800x", [], [[1]], [{}], {}, {"a": []}):
            for reply in bodies[1:]:
                events = reply if isinstance(reply, list) else []
                stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
                wire.receive(wire.send(bodies[0]), stream or json.dumps(reply).encode())
                exchanges += 1
            wire.observer = (
                WireObserver(Run(Scenario("wire"), "manual")) if exchanges % 50 == 0 else wire.observer
            )
        owner[key] = right
    assert sum(span.name == "POST" for span in wire.spans) == exchanges


def test_the_tools_in_a_request_are_the_runs_schemas_however_often_they_are_sent(wire, store):
    tools = [{"name": "grep", "description": "é" * 50}, {"name": "read"}]
    if wire.api == "chat/completions":
        tools = [{"type": "function", "function": tool} for tool in tools]
    for _ in range(2):
        wire.send(wire.request() | {"tools": tools})
    run = wire.run
    write_whole(store, run.run_id, [*wire.spans, run.end_span(1, 9, "ok", {})])
    assert only_run()["tool_schema_chars"] == len(
        json.dumps(tools, separators=(",", ":"), ensure_ascii=False)
    )
    assert [row["tool_name"] for row in rows("FROM tool_schemas ORDER BY chars DESC")] == ["grep", "read"]


def answered_with(*content):
    wire, ask = Wire("messages"), ("1", "look", {})
    wire.turn(asks=[ask])
    wire.turn([(ask, list(content))])
    return wire.calls[0][1]


def test_a_result_is_as_large_as_its_text_whatever_stands_beside_it():
    said = {"type": "text", "text": "abc"}
    assert (
        answered_with(
            said, {"type": "image", "source": {"data": "A" * 999}}, {"type": "novel", "blob": "B" * 99}
        )
        == 3
    )
    assert answered_with({"type": "document", "source": {"type": "text", "data": "abcd"}}) == 4
    assert answered_with({"type": "search_result", "source": "s", "title": "t", "content": [said, said]}) == 6


@pytest.mark.parametrize(
    ("usage", "counts", "is_doubted"),
    [
        ({"total_tokens": 61, "completion_tokens_details": {"reasoning_tokens": 50}}, (10, None, 51), False),
        ({"total_tokens": 11, "completion_tokens_details": {"reasoning_tokens": 1}}, (10, None, 1), False),
        ({"total_tokens": 11, "prompt_cache_hit_tokens": 4}, (10, 4, 1), False),
        ({"total_tokens": 99}, (10, None, 1), True),
    ],
)
def test_the_total_shows_what_a_provider_counts_beside_the_rest(usage, counts, is_doubted):
    wire = Wire()
    wire.receive(wire.send(wire.request()), {"usage": {"prompt_tokens": 10, "completion_tokens": 1, **usage}})
    assert (wire.usage, "stated total" in wire.caveats) == ([counts], is_doubted)


def test_a_message_that_comes_whole_with_its_start_and_a_hosted_command_that_fails():
    wire, outcome = Wire("messages"), {"stdout": "a", "stderr": "bc", "return_code": 1}
    content = [
        {"type": "server_tool_use", "id": "s", "name": "bash_code_execution", "input": {"command": "false"}},
        {"type": "bash_code_execution_tool_result", "tool_use_id": "s", "content": outcome},
    ]
    message = {"content": content, "usage": {"input_tokens": 3, "output_tokens": 2}}
    wire.receive(
        wire.send(wire.request()), [{"type": "message_start", "message": message}, {"type": "message_stop"}]
    )
    assert (wire.usage, wire.spans[-1].attributes[v.PAYLOAD_CHARS], wire.spans[-1].is_error) == (
        [(3, 0, 2)],
        3,
        True,
    )


def test_a_compaction_is_a_model_call_and_a_hosted_tool_search_has_a_size():
    wire = Wire("responses/compact")
    kept = [{"type": "function_call", "call_id": "old", "name": "grep"}]
    usage = {"input_tokens": 9, "output_tokens": 2}
    wire.receive(wire.send({"model": "m"}), {"object": "response.compaction", "output": kept, "usage": usage})
    found = [
        {"type": "tool_search_call", "call_id": None},
        {"type": "tool_search_output", "call_id": None, "tools": [1]},
    ]
    wire.api = "responses"
    wire.receive(wire.send({"model": "m"}), {"output": found, "usage": usage})
    assert (wire.usage, wire.calls, wire.caveats) == ([(9, None, 2)] * 2, [[None, 3]], "")


def test_the_wire_keeps_conversations_apart_and_finds_tools_that_were_never_called(store):
    wire, ask = Wire(), ("1", "grep", {})
    tools = [
        {"function": {"name": name, "description": "d" * 4000}, "type": "function"}
        for name in ("grep", "idle", "mcp__notes__final")
    ]
    for opening, history, asks, tokens in [
        ("A", [], [ask], 3000),
        ("B", [], [], 2500),
        ("A", [(ask, "x" * 400)], [("2", "mcp__notes__final", {})], 3107),
    ]:
        reply = wire.reply(*asks)[0] | {"usage": {"prompt_tokens": tokens, "completion_tokens": 7}}
        wire.receive(wire.send(wire.request(history, opening) | {"tools": tools}), reply)
    write_whole(store, wire.run.run_id, [*wire.spans, wire.run.end_span(1, 9, "ok", {})])
    assert rows("SELECT thread, tokens FROM context_items WHERE source = 'tool'") == [
        {"thread": "main", "tokens": 100}
    ]
    assert rows("SELECT kind, target, turns FROM bill_findings") == [
        {"kind": "unused_tools", "target": "idle", "turns": 2}
    ]
    profile = json.loads(spanbench("analyze", "profile", "--json").stdout)
    parts = {part["name"]: part["unused_tools"] for part in profile["start"]["parts"]}
    assert parts == {"tools": ["idle"], "tools of notes": []}  # The last call needs no result.
    assert [own["title"][:18] for own in profile["findings"] if own["kind"] == "unused_tools"] == [
        "Stop offering idle"
    ]
