"""What the fuzzers and a reading of the MCP specification turned up, each with its right result."""

import json

import httpx
import pytest

from spanbench_analyzer.forge import conductor, files
from spanbench_collector.drivers.probe.bundle import _References
from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.measure.shell import read_command
from spanbench_collector.measure.tools import ToolRules
from spanbench_collector.privacy.masking import mask
from spanbench_collector.recorders.importing import hook, ledger
from spanbench_collector.recorders.importing.batch import import_paths
from spanbench_collector.recorders.importing.index import ImportIndex
from spanbench_collector.recorders.mcp.observer import Observer
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError
from spanbench_scenarios.scenario import Scenario
from support import otlp as otlp_support
from support import transcripts as t
from support.product import T0, only_run, pick, rows, runs, spanbench, summary

# At this length, a parser whose time is quadratic would hold the suite up for many minutes.
LONG = 300_000
SCRIPT = "<script src='é.js'></script>"


def test_a_span_that_ends_before_it_starts_counts_with_an_unknown_length():
    spanbench("import", otlp_support.write_trace("t.jsonl", otlp_support.tool(ms=-5), otlp_support.root()))
    assert rows("SELECT payload_chars, elapsed_ms FROM tool_events") == [
        {"payload_chars": 4, "elapsed_ms": None}
    ]


def test_a_transcript_that_parses_but_nests_too_deeply_is_refused(store):
    path = t.save("g.jsonl", [t.gemini_header(), {**t.gemini_prompt("p", 1), "content": "nested"}])
    path.write_text(path.read_text().replace('"nested"', "[" * 700 + "]" * 700))
    assert "nests too deeply" in spanbench("import", path, code=2).stderr
    assert not store.log_files()


@pytest.mark.parametrize("opening, closing", [("[", "]"), ('{"arrayValue":{"values":[', "]}}")])
@pytest.mark.parametrize("is_text", [False, True])
def test_an_attribute_nested_200_000_deep_leaves_its_neighbours_readable(
    log, store, opening, closing, is_text
):
    run_id = log.add_run(tokens=100)
    (path,) = (store.log / name for name in store.log_files())
    first, *rest = path.read_text().splitlines(keepends=True)
    nested = opening * 200_000 + closing * 200_000
    value = json.dumps({"stringValue": nested}) if is_text else f'{{"arrayValue":{{"values":[{nested}]}}}}'
    deep = first.replace(run_id, "f" * 16).replace('{"stringValue":"a.py"}', value, 1)
    deep = deep.replace(v.TARGET, v.SURFACED_FILES)
    assert len(deep) > 400_000
    path.write_text("".join([first, deep, *rest]))
    assert pick(only_run(), "token_proxy", "time_to_full_proof_ms") == (100, 20)


def test_a_fork_imported_into_a_new_store_just_ahead_of_its_parent_counts_once(store, monkeypatch):
    parent = t.Claude().prompt().reply("a", 100)
    paths = [t.save("fork.jsonl", parent.fork("s2").reply("b", 50).lines)]

    def late_index(*arguments):
        if paths:  # The other import takes its turn just before we ask for ours.
            import_paths([paths.pop()], store, ImportOptions())
        return ImportIndex(*arguments)

    monkeypatch.setattr(ledger, "ImportIndex", late_index)
    import_paths([t.save("parent.jsonl", parent.lines)], store, ImportOptions())
    assert sum(run["input_tokens"] for run in runs()) == 150


def test_measurements_that_lost_their_url_and_task_are_still_summarized(old_store):
    for path in old_store.log.glob("*/http-*.jsonl"):
        path.write_text(path.read_text().replace('"url.full"', '"a"').replace('"spanbench.http.task"', '"b"'))
    (entry,) = summary()["http"]
    assert pick(entry, "url", "task", "verdict") == ("http://127.0.0.1:8471/", "unknown", "REGRESSION")


def test_a_hook_payload_with_an_impossible_path_is_named(store):
    payload = {"session_id": "s", "hook_event_name": "Stop", "transcript_path": "x" * 5000}
    with pytest.raises(InputError, match="cannot open transcript_path"):
        hook.record_hook(
            json.dumps(payload).encode(), store, hook.ImportOptions(None, None, None, ToolRules()), T0
        )


@pytest.mark.parametrize(
    ("page", "charset"),
    [
        pytest.param(SCRIPT.encode("latin-1"), "ISO-8859-1", id="latin"),
        pytest.param(SCRIPT.encode("utf-16"), "utf-8", id="mark outranks header"),
        pytest.param(SCRIPT.encode(), "hex", id="no text encoding"),
        pytest.param(f"<a b='&#{'9' * 5000};'>{SCRIPT}".encode(), "utf-8", id="huge reference"),
        pytest.param((SCRIPT + "<a " * LONG).encode(), "utf-8", id="unfinished tags"),
    ],
)
def test_assets_of_an_odd_page(page, charset):
    references = _References()
    references.read(
        httpx.Response(200, headers={"content-type": f"text/html; charset={charset}"}, content=page)
    )
    assert references.found == ["é.js"]


@pytest.mark.parametrize(
    "start", ["read a <<< b\n", "echo" + " <<a" * (LONG // 4) + ";", f"echo {'a' * LONG}'b';"], ids=len
)
def test_a_read_is_seen_after_a_here_string_or_a_long_command(start):
    assert read_command(f"{start} cat 'a b'\\ \"c\".py").opened == ["a b c.py"]


def test_long_repeats_do_not_stall_masking_or_brain_files(project):
    assert mask("eyJ-" * LONG + " a-eyJ12345678.12345678.x") == "eyJ-" * LONG + " a-REDACTED"
    (project / "b.md").write_text(f"---\nname: a{' ' * LONG}b # note\n---\n")
    assert files.read_file(project / "b.md").fields == {"name": f"a{' ' * LONG}b"}
    (project / "conductor.log").write_text(f"[a{' ' * LONG}b]\n[ P4.4-EVAL-FAIL ]\n")
    with pytest.raises(InputError, match=r":2: the last eval marker is \[P4.4-EVAL-FAIL\]"):
        conductor.require_passed_eval(project / "conductor.log")


def ask(id, method="tools/call", **params):
    return "from_client", {"id": id, "method": method, "params": {"name": "grep", "taskId": "t", **params}}


def answer(id, **result):
    return "from_server", {"id": id, "result": result}


def notice(method, **params):
    return "from_server", {"method": method, "params": {"taskId": "t", **params}}


TEXT = {"content": [{"type": "text", "text": "four"}]}
TASK = [ask(1), answer(1, resultType="task", taskId="t", status="working")]
ASKS_BACK = [ask(1), answer(1, resultType="input_required", requestState="s")]
# Each message takes one tick, and the session ends at 99. The one call is (end, size, failed).
SESSIONS = {
    "id echoed as text": ([ask(7), answer("7", **TEXT)], (1, 4, False)),
    "id echoed as a decimal": ([ask(7), answer(7.0, **TEXT)], (1, 4, False)),
    "no content, and a field of its own": ([ask(1), answer(1, content=[], took=3)], (1, 0, False)),
    "task polled": ([*TASK, ask(2, "tasks/get"), answer(2, status="completed", result=TEXT)], (3, 4, False)),
    "task pushed": ([*TASK, notice("notifications/tasks", status="completed", result=TEXT)], (2, 4, False)),
    "task failed": ([*TASK, notice("notifications/tasks", error={"message": "no"})], (2, 2, True)),
    "task failed and left": ([*TASK, notice("notifications/tasks/status", status="failed")], (2, None, True)),
    "task cancelled": ([*TASK, ask(2, "tasks/cancel"), answer(2)], (3, None, True)),
    "task cancelled too late": (
        [*TASK, ask(2, "tasks/cancel"), answer(2), ask(3, "tasks/result"), answer(3, **TEXT)],
        (5, 4, False),
    ),
    "input given": ([*ASKS_BACK, ask(2, requestState="s"), answer(2, **TEXT)], (3, 4, False)),
    "input given, no reply": ([*ASKS_BACK, ask(2, requestState="s")], (99, None, True)),
    "input never given": (ASKS_BACK, (1, None, True)),
}


@pytest.mark.parametrize("name", SESSIONS)
def test_an_mcp_call_counts_once_from_its_first_request(name):
    messages, expected = SESSIONS[name]
    observer, spans = Observer(Run(Scenario("s"), "mcp"), "server"), []
    for tick, (direction, message) in enumerate(messages):
        spans += getattr(observer, direction)(json.dumps(message).encode(), tick)
    (span,) = [*spans, *observer.unanswered(99)]
    assert (span.start_ns, span.end_ns, span.attributes[v.PAYLOAD_CHARS], span.is_error) == (0, *expected)
