"""Feeds every parser damaged copies of valid input. Only the error that it documents may escape.

The suite tries a few seeded inputs. `FUZZ_SECONDS=20 pytest -s tests/e2e/test_fuzz.py` gives each parser
that long, and FUZZ_SEED chooses other inputs.
"""

import contextlib
import gzip
import itertools
import json
import os
import random
import re
import time
import tomllib
import traceback
from pathlib import Path

import httpx
import pytest
import yaml
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agents import scripted_model
from spanbench.workflows.carried_values import with_captures
from spanbench.workflows.check import read_terms
from spanbench.workflows.routes import write_routes
from spanbench_analyzer.engine import edges
from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.forge import conductor, files
from spanbench_collector.drivers.calls.server import Answer
from spanbench_collector.drivers.captures import CaptureSource
from spanbench_collector.drivers.checkouts import dependencies, manifests
from spanbench_collector.drivers.experiments.driven import Driver
from spanbench_collector.drivers.experiments.job import ServerSeen
from spanbench_collector.drivers.experiments.schedule import Experiment, plan_jobs
from spanbench_collector.drivers.gate.contracts import broken_promises
from spanbench_collector.drivers.gate.meters.replies import differences as reply_differences
from spanbench_collector.drivers.gate.meters.shapes import shape
from spanbench_collector.drivers.gate.meters.work import work_of
from spanbench_collector.drivers.gate.tool_results import changed_results
from spanbench_collector.drivers.probe.bundle import _References
from spanbench_collector.drivers.probe.noise import without_noise
from spanbench_collector.drivers.probe.request import Request
from spanbench_collector.formats import events, intake
from spanbench_collector.formats.model_apis.observer import Exchange, WireObserver
from spanbench_collector.formats.model_apis.prompts import blocks_of
from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.log import otlp
from spanbench_collector.log.spans import Span, encode_line
from spanbench_collector.measure import results
from spanbench_collector.measure.results import mcp_text
from spanbench_collector.measure.tools import ToolCall, ToolRules
from spanbench_collector.privacy import masking
from spanbench_collector.recorders.gateway.prefix_cache import PrefixCache
from spanbench_collector.recorders.importing import hook
from spanbench_collector.recorders.importing.batch import import_paths
from spanbench_collector.recorders.mcp.exchanges import ExchangeObserver
from spanbench_collector.recorders.mcp.framing import Framer
from spanbench_collector.recorders.mcp.observer import Observer
from spanbench_collector.runs.identity import Run
from spanbench_core import fields
from spanbench_core.errors import InputError
from spanbench_core.reading import json_records, read_table
from spanbench_core.settings import load_settings
from spanbench_core.store import Store
from spanbench_scenarios.scenario import Scenario, load_scenario
from support import otlp as otlp_support
from support import transcripts as t
from support.manifests import LISTS
from support.openapi import AWKWARD, SHOP
from support.product import ROOT, T0, LogBuilder, log_text, spanbench
from support.wire import INTERACTION, interaction_events

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
SEED = os.environ.get("FUZZ_SEED", "0")
OLD_STORE = ROOT / "tests/data/store-v1"
RUN = Run(Scenario("fuzz"), "manual", repo="/repo", rules=ToolRules(keep_content=True))

NUMBERS = [0, 1, -1, 1.5, 2**31, 2**62, 2**63 - 1, 2**63, -(2**63), 10**30, 10**400, 1e308]
TEXTS = [
    "",
    " ",
    "0",
    "-1",
    "1e999",
    "nan",
    "²",
    "null",
    "\0",
    "\ud800",
    "é😀",
    "\n",
    "{",
    "[]",
    "{}",
    "[{}]",
]
TEXTS += ["9" * 5000, "../x", "~x", "http://[", "9999-12-31T23:59:59Z", "1970-01-01T00:00:00+23:59"]
ODD = [None, True, False, float("nan"), float("inf"), [], {}, [None], [[]], [{}], {"": {}}, *NUMBERS, *TEXTS]
PIECES = [text.encode(errors="surrogatepass") for text in TEXTS]
PIECES += [b"\xff", b"\xef\xbb\xbf", b"\\ud800", b"\\u0000", b"[" * 600, b"[" * 3000, b"<![", b"&#x", b"<<"]
PIECES += [bytes([byte]) for byte in b"\"'\\\r:,=-.+/#]}<>&|;"]


def damaged(random, data):
    """Bytes with a piece put in, left out, repeated or changed, or cut short."""
    for _ in range(random.choice((1, 1, 2, 4))):
        start = random.randint(0, len(data))
        end = start + random.choice((0, 1, 1, 3, 20))
        piece = data[random.randint(0, len(data)) :][: random.randint(1, 40)]
        middle = random.choice(
            (random.choice(PIECES), random.choice(PIECES), b"", piece, random.randbytes(1))
        )
        data = data[:start] if random.random() < 0.05 else data[:start] + middle + data[end:]
    return data


def damaged_text(random, text):
    return damaged(random, text.encode(errors="replace")).decode(errors="replace")


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def misshapen(random, value):
    """A JSON value with a part removed, or replaced by an odd one, another part or a damaged one."""
    value = json.loads(json.dumps(value))
    for _ in range(random.choice((1, 1, 2, 3))):
        if not (found := list(places(value))):
            break
        (owner, key), (other, other_key) = random.choice(found), random.choice(found)
        old, roll = owner[key], random.random()
        if roll < 0.15:
            del owner[key]
            continue
        new = other[other_key] if roll < 0.3 else random.choice(NUMBERS if roll < 0.4 else ODD)
        new = "nested" if 0.4 < roll < 0.45 else new  # For bad_json to fill in.
        if roll > 0.6 and isinstance(old, str):
            new = damaged_text(random, old)
            with contextlib.suppress(ValueError, RecursionError):  # Text that holds JSON.
                new = json.dumps(misshapen(random, json.loads(old))) if old[:1] in "{[" else new
        owner[key] = json.loads(json.dumps(new))
    return value


def bad_json(random, value, lines=False):
    is_misshapen = random.random() < 0.8
    value = misshapen(random, value) if is_misshapen else value
    data = "".join(json.dumps(part) + "\n" for part in (value if lines else [value])).encode()
    depth = random.choice((200, 400, 600, 5000, *range(900, 1000, 7)))  # Around Python's recursion limit.
    data = data.replace(b'"nested"', b"[" * depth + b"]" * depth)
    return data if is_misshapen else damaged(random, data)


def bad_table(random, text):
    return damaged(random, text.encode()) if random.random() < 0.5 else bad_json(random, tomllib.loads(text))


def saved(data, name="input.json"):
    Path(name).write_bytes(data)
    return Path(name)


def fuzz(attempt, quick, allowed=InputError):
    """Fails with one example of each kind of fault. Some input must get through, or little was tried."""
    faults, accepted, deadline = {}, 0, time.monotonic() + SECONDS
    for number in itertools.count():
        if number >= quick and time.monotonic() > deadline:
            break
        try:
            attempt(random.Random(f"{SEED} {number}"))
            accepted += 1
        except allowed:
            pass
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            trace = "".join(line[:400] for line in traceback.format_exception(error, limit=-3, chain=False))
            faults.setdefault((type(error), frame.filename, frame.lineno), f"Input {number}: {trace}")
    print(f"{number} inputs, {accepted} accepted")
    if faults:
        pytest.fail("\n".join(faults.values()), pytrace=False)
    assert accepted


def check_loggable(spans):
    for span in spans:
        (logged,) = otlp.decode_spans(json.loads(encode_line(span)))
        assert logged.start_ns <= logged.end_ns


EVENTS = [
    {
        "tool_name": "read_file",
        "target": "a.py",
        "timestamp": t.at(0),
        "elapsed_ms": 2.5,
        "payload_chars": 40,
    },
    {
        "tool_name": "rg",
        "query": "q",
        "kind": "search",
        "surfaced_files": ["b.py"],
        "is_error": False,
        "n": 1,
    },
]
TIMES = [
    "2026-01-31T09:00:00.123+01:00",
    "Sat, 31 Jan 2026 09:00:00 GMT",
    "1/31/2026 9:00 AM",
    "1769850000.5",
]
SETTINGS = """baseline_mode = "manual"
setup_tools = ["ingest"]
tools."look*" = { kind = "search", target = "symbol" }
compare.token_increase_pct = 12.5
http = { samples = 3, urls."*/api/*".total_ratio = 2 }
"""


def test_reading():
    def attempt(random):
        text = bad_json(random, EVENTS, random.random() < 0.5).decode(errors="replace")
        data = text.encode(random.choice(("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")))
        data = gzip.compress(data, mtime=0) if random.random() < 0.3 else data
        path = saved(damaged(random, data) if random.random() < 0.6 else data)
        random.choice((json_records, read_table))(path)

    fuzz(attempt, 200)


def test_convert():
    def attempt(random):
        event = fields.convert(misshapen(random, random.choice(EVENTS)), events.ToolEvent, "here")
        assert event.tool_name.strip() and 0 <= (event.elapsed_ms or 0) <= 10**11

    fuzz(attempt, 300)


def test_times():
    def attempt(random):
        value = random.choice(ODD) if random.random() < 0.1 else damaged_text(random, random.choice(TIMES))
        assert 0 <= fields.parse_time(value, "here") < 2**62

    fuzz(attempt, 300)


def test_scenarios():
    text = (ROOT / "scenarios/spanbench_scenarios/corpus/redirect_loop.toml").read_text(encoding="utf-8")

    def attempt(random):
        scenario = load_scenario(saved(bad_table(random, text), "s.toml"))
        assert scenario.scenario_id
        check_loggable([Run(scenario, "manual", repo=str(scenario.repo())).start_span(T0)])

    fuzz(attempt, 100)


def test_plans_and_the_built_in_tools(project):
    text = (ROOT / "scenarios/studies/mcp_servers/httpx/redirect_loop.toml").read_text(encoding="utf-8")
    (project / "repo" / "httpx").mkdir(parents=True)
    (project / "repo" / "httpx" / "_client.py").write_text("raise TooManyRedirects\n" * 999)

    def attempt(random):
        store = Store(project / random.randbytes(8).hex())
        jobs = plan_jobs(Experiment([str(saved(bad_table(random, text), "s.toml"))]))
        with Driver(store) as driver:
            for job in jobs:
                if job.mode.calls and not (job.mode.server or job.mode.setup):
                    driver.run(job)
        check_log(store)

    fuzz(attempt, 60)


def test_settings():
    def attempt(random):
        saved(bad_table(random, SETTINGS), "spanbench.toml")
        settings = load_settings()
        settings.http.values_for(["http://localhost/api/a"])
        run = Run(Scenario("s"), "manual", rules=ToolRules.of(settings))
        check_loggable([run.start_span(T0), run.tool_span(ToolCall("lookup", {"symbol": "a"}), T0, T0, {})])

    fuzz(attempt, 200)


def test_events():
    def attempt(random):
        listed = events.read_events(saved(bad_json(random, EVENTS, random.random() < 0.5)))
        check_loggable(events.recorded_spans(RUN, listed, events.Declared()))

    fuzz(attempt, 200)


CLAUDE = t.Claude().prompt().call("a").result("a").call("b", "Bash", {"command": "cd src && rg y a.py"})
CLAUDE.result("b", [{"type": "text", "text": "3:y"}], toolUseResult={"agentId": "x"}).reply("c")
CLAUDE.lines[-1]["message"]["usage"]["iterations"] = [{"type": "advisor_message", "input_tokens": 1}]
CODEX = t.Codex().prompt().shell("a").tokens().shell("b", "rg y").tokens()
CODEX.line("token_usage_record", usage={"input_tokens": 5}).line(
    "compacted", replacement_history=[{"content": []}]
)
CODEX.line(
    "response_item",
    type="custom_tool_call",
    name="exec",
    call_id="c",
    input="tools.exec_command({cmd: 'ls'})",
)
CODEX.line("event_msg", type="item_completed", item={"type": "UserMessage", "content": [{"text": "x"}]})
CODEX.line("event_msg", type="thread_settings_applied", thread_settings={"service_tier": "flex"}).tokens()
RECORD = {"scenario_id": "s", "mode": "m", "started_at": t.at(0), "events": EVENTS, "tags": ["a"], "x": [1]}
IMPORTED = {
    "run_record": {**RECORD, "wall_ms": 9, "input_tokens": 5, "status": "ok", "repo_path": "/repo"},
    "claude_code": CLAUDE.lines,
    "codex": CODEX.lines,
    "gemini": [t.gemini_header(), t.gemini_prompt("p", 1), t.gemini_reply("r", 2, reads=["a.py"])],
    "atif": t.atif(t.atif_step(100, timestamp=t.at(1)), t.atif_step(200, "b.py")),
    "pi": [*t.pi(), {"type": "usage", "id": "u", "model": "m", "usage": {"cacheRead": 9}}],
    "copilot": t.copilot(100, 300),
    "opencode": t.opencode(),
    "opencode_2": t.opencode_2(tokens={"input": 900}),
    "jaeger": t.jaeger(),
    "swe_agent": t.swe_agent("open a.py", "search_dir y", "cat b.py", execution_time=0.5),
    "otlp_file": [otlp_support.message(otlp_support.tool()), otlp_support.message(otlp_support.root())],
}


def check_log(store):
    for line in log_text(store).split("\n")[:-1]:
        (span,) = otlp.decode_spans(json.loads(line))
        assert span.start_ns <= span.end_ns


@pytest.mark.parametrize("name", IMPORTED)
def test_import(name, tmp_path):
    def attempt(random):
        path = saved(bad_json(random, IMPORTED[name], isinstance(IMPORTED[name], list)))
        store = Store(tmp_path / random.randbytes(8).hex())
        if errors := import_paths([path], store, ImportOptions()).errors:
            assert path.name in errors[0] and not store.log_files()
            raise InputError(errors[0])
        check_log(store)

    fuzz(attempt, 25)


def test_hook_payloads(tmp_path):
    common = {"session_id": "s", "cwd": "/repo", "tool_use_id": "1", "duration_ms": 3, "tool_name": "Bash"}
    responses = [{"stdout": "a.py:1:y"}, {"file": {"content": "x"}}, {"filenames": ["a"]}, {"content": []}]
    payloads = [{**common, "tool_input": {"command": "rg y"}, "tool_response": one} for one in responses]
    payloads.append({"session_id": "s", "hook_event_name": "Stop", "transcript_path": "absent.jsonl"})

    def attempt(random):
        store, labels = (
            Store(tmp_path / random.randbytes(8).hex()),
            hook.ImportOptions(None, None, None, RUN.rules),
        )
        hook.record_hook(bad_json(random, random.choice(payloads)), store, labels, T0)
        check_log(store)

    fuzz(attempt, 60)


def test_otlp_json():
    message = otlp_support.message(otlp_support.tool(more={"a": [1, 2.5, True], "b": b"x"}, is_error=True))

    def attempt(random):
        for span in otlp.decode_spans(misshapen(random, message)):
            encode_line(span)

    fuzz(attempt, 200, ValueError)


def test_otlp_protobuf():
    message = otlp_support.message(otlp_support.tool(more={"a": [1, 2.5, True], "b": b"x"}))
    span = message["resourceSpans"][0]["scopeSpans"][0]["spans"][0]
    span.update(traceId="A" * 21 + "Q==", spanId="A" * 10 + "E=", parentSpanId="")
    body = ParseDict(message, ExportTraceServiceRequest()).SerializeToString()

    def attempt(random):
        data = bytearray(body)
        data[random.randrange(len(data))] = random.randrange(256)  # Keeps the lengths right.
        for span in otlp.decode_protobuf(bytes(data) if random.random() < 0.7 else damaged(random, body)):
            encode_line(span)

    fuzz(attempt, 200, ValueError)


@pytest.fixture(params=["own", "shared"])
def traces(request):
    return (
        otlp_support.TRACES
        if request.param == "own"
        else request.getfixturevalue("shared_data") / "frameworks"
    )


def test_dialects(traces):
    lines = (line for path in sorted(traces.glob("*.jsonl")) for line in path.read_bytes().splitlines())
    spans = [span for line in lines for span in otlp.decode_spans(json.loads(line))]

    def attempt(random):
        given = random.choice(spans)
        attributes = misshapen(random, given.attributes)
        span = Span(given.name, given.trace_id, given.span_id, T0, T0, attributes, scope=given.scope)
        span.events, run = given.events, random.choice((None, RUN))
        check_loggable([intake.normalise(span, run, intake.find_length_limit([span]))])

    fuzz(attempt, 200, ())


@pytest.mark.parametrize(
    "api",
    ["chat/completions", "responses", "messages", "scripted:generateContent", "converse", "interactions"],
)
def test_wire(api):
    formats = scripted_model.FORMATS | {
        "interactions": lambda *_: (INTERACTION, interaction_events(INTERACTION))
    }
    whole, stream = formats[api.rpartition("/")[2]]("r", [("c", "read_file", {"path": "a"})])
    if api == "interactions":
        items = [*whole["steps"], {"type": "function_result", "call_id": "c1", "result": {"output": "x"}}]
    elif api == "responses":
        items = [*whole["output"], {"type": "function_call_output", "call_id": "c", "output": "x"}]
    elif api == "messages":
        items = [whole, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]}]
    elif api == "converse":
        result = {
            "toolUseId": "c",
            "status": "error",
            "content": [{"text": "x"}, {"json": {}}, {"image": {}}],
        }
        items = [whole["output"]["message"], {"role": "user", "content": [{"toolResult": result}]}]
    elif api.endswith("Content"):
        result = {"name": "read_file", "response": {"result": "x"}}
        items = [whole["candidates"][0]["content"], {"parts": [{"functionResponse": result}]}]
    else:
        items = [whole["choices"][0]["message"], {"role": "tool", "tool_call_id": "c", "content": "x"}]
    key = {"responses": "input", "interactions": "input", "scripted:generateContent": "contents"}.get(
        api, "messages"
    )
    request = {
        "model": "m",
        "modelId": "m",
        "max_tokens": 9,
        key: [{"role": "user", "content": "Why?"}, *items],
    }

    def attempt(random):
        observer = WireObserver(RUN)
        for turn in (1, 2):
            exchange = Exchange(str(turn), 1, "POST", f"http://127.0.0.1/v1/{api}", turn, turn, status=200)
            data = (json.dumps(event).encode() for event in misshapen(random, stream))
            sent = b"".join(b"event: e\r\ndata: %b\n\n" % line for line in data)
            reply = random.choice((sent, sent, damaged(random, sent), bad_json(random, whole)))
            check_loggable(observer.request(exchange, bad_json(random, request)))
            check_loggable(observer.response(exchange, reply))
        observer.caveats(())

    fuzz(attempt, 80, ())


def test_mcp():
    call = {"method": "tools/call", "params": {"name": "grep", "arguments": {"pattern": "y"}}}
    asked = [{"id": 1, **call}, {"id": 2, **call}, {"id": 3, "method": "tools/list"}, {"id": 5, **call}]
    asked += [{"id": 4, "method": "tasks/get", "params": {"taskId": "t"}}]
    asked += [{"method": "notifications/cancelled", "params": {"requestId": 5}}]
    result = {"content": [{"type": "text", "text": "a.py:1:y"}], "structuredContent": {}, "isError": False}
    answers = [result, {"task": {"taskId": "t"}}, {"tools": [{"name": "grep"}]}, {"result": result}]
    replies = [{"id": id, "result": answer} for id, answer in enumerate(answers, 1)]

    def attempt(random):
        observer = Observer(RUN, "server")
        for observe, messages in ((observer.from_client, asked), (observer.from_server, replies)):
            data = damaged(random, b"Content-Length: 2\r\n\r\n{}\n") + bad_json(random, messages, True)
            framer, cut = Framer(), random.randint(0, len(data))
            found = framer.feed(data[:cut]) + framer.feed(data[cut:])
            assert found == Framer().feed(data)
            check_loggable(span for message in found for span in observe(message, T0))
        check_loggable(observer.unanswered(T0))

    fuzz(attempt, 200, ())


def test_shell_commands():
    scripts = [
        "cd src && sed -n '1,9p' \"a b.py\" | head -n 3 2>&1; cat < c.py # note",
        "bash -lc 'X=1 timeout 5 rg -n y a.py' || cat <<'E' > b.py\ntext\nE\ngit grep y",
    ]

    def attempt(random):
        call = ToolCall("bash", {"command": damaged_text(random, random.choice(scripts))}, "3:y")
        check_loggable([RUN.tool_span(call, T0, T0, {})])

    fuzz(attempt, 300, ())


def test_files_named():
    def attempt(random):
        listing = damaged_text(random, "src/a.py:1:y\nFile: C:\\a b\\c.py\r\nMakefile\n")
        hits = bad_json(random, {"hits": [{"path": "a.py"}], "files": ["b.py"]}).decode(errors="replace")
        named = results.files_named(f"first/x.py:1:y\n{listing}\nlast/y.py:2:z", True)
        assert named[0] == "first/x.py" and "last/y.py" in named
        assert all(name in listing for name in named[1:] if name != "last/y.py")
        assert all(results.files_named(hits, random.random() < 0.5))

    fuzz(attempt, 300, ())


def test_masking():
    around = 'curl -u a:b -H \'Cookie: c\' --token d "https://e:f@h/?key=g" {"password": "h"} A_KEY=i'
    secret = "ghp_" + "s3" * 12

    def attempt(random):
        words = [damaged_text(random, around), secret, damaged_text(random, around)]
        assert secret not in masking.mask(" ".join(words)) + " ".join(masking.mask_command(words))

    fuzz(attempt, 100, ())


def test_pages():
    page = b'<!doctype html><base href="/a/"><!-- c --><link rel=stylesheet href="a.css?b&amp;c=&#49;"><svg>'
    page += b"<![CDATA[x]]></svg><?pi?><script src='/b.js'></script><style>a{}</style>"
    charsets = ["utf-8", "utf-16", "utf-32", "latin-1", "nonsense", "hex", "idna", "undefined", "\\0"]

    def attempt(random):
        headers = {"content-type": f"text/html; charset={random.choice(charsets)}"}
        references = _References()
        references.read(httpx.Response(200, headers=headers, content=iter([damaged(random, page)])))
        assert all(references.found)

    fuzz(attempt, 300, ())


def test_baseline_files():
    data = next(OLD_STORE.rglob("*-baseline.md")).read_bytes()[:400]

    def attempt(random):
        file = files.read_file(saved(damaged(random, data), "20260131-090000-baseline.md"))
        assert file.time_ns > 0 and (file.subject is None or file.subject.url)
        check_loggable([RUN.span("baseline", T0, T0, file.read(files.BaselineFields).attributes())])

    fuzz(attempt, 200)


def test_a_services_baseline_file():
    data = next((ROOT / "tests/data/store-service").rglob("*-baseline.md")).read_bytes()

    def attempt(random):
        for part in files.read_file(saved(damaged(random, data), "20260131-090000-baseline.md")).parts:
            check_loggable([RUN.span("baseline", T0, T0, part.read(files.BaselineFields).attributes())])

    fuzz(attempt, 100)


def test_a_services_settings():
    text = (ROOT / "tests/service/shop/spanbench.toml").read_text()
    text += 'accept = [{ route = "assets", reason = "charts", up_to = { assets = "2x" } }]'

    def attempt(random):
        saved(bad_table(random, text), "spanbench.toml")
        definition = read_terms(Request(""), {}, None)
        assert all(definition.rules(route) for route in definition.routes.values())

    fuzz(attempt, 200)


def test_journeys_and_what_they_capture_and_compare():
    text = (ROOT / "tests/service/desk/spanbench.toml").read_text()
    body = json.dumps(
        {"order": {"id": 7, "at": "2026-01-31T09:00:00Z", "lines": [{"n": 1.5, "s": "a"}]}}
    ).encode()

    def attempt(random):
        replies = [damaged(random, body) for _ in range(3)]
        kind = {"content-type": random.choice(["application/json", "text/html", "image/png"])}
        shapes = [shape(data, data.decode(errors="replace"), kind, without_noise) for data in replies]
        json.dumps(list(reply_differences(shapes[:2], shapes[2:])))
        saved(bad_table(random, text), "spanbench.toml")
        terms, source = read_terms(Request(""), {}, None), CaptureSource(replies[0].decode(errors="replace"))
        for step in terms.routes.values():
            values = {name: source.find(expression) for name, expression in step.capture.items()}
            terms.request(step, "http://localhost", {}, values)

    fuzz(attempt, 200)


def test_contracts_and_results():
    line = {
        "type": "object",
        "properties": {"n": {"enum": [1]}, "next": {"$ref": "#/$defs/line"}},
        "required": ["n"],
    }
    schema = {
        "properties": {"lines": {"items": {"anyOf": [line, {"type": "null"}]}}},
        "$defs": {"line": line},
    }
    order = {"id": "9f31c2aa07", "lines": [{"n": 1}]}
    sent = {
        "tool": {"description": "Looks an order up.", "inputSchema": schema, "outputSchema": schema},
        "result": {"content": [{"type": "text", "text": json.dumps(order)}], "structuredContent": order},
    }

    def seen(own):
        tool, result = (part if isinstance(part := own.get(key), dict) else {} for key in sent)
        return ServerSeen({"t": tool}, [("t", Answer(mcp_text(result), False, 0, 0))], False, [])

    def attempt(random):
        base, head = ([seen(misshapen(random, sent)) for _ in range(2)] for _ in range(2))
        json.dumps([*broken_promises(base, head), *changed_results(base, head)])
        with_captures([({}, str(base[0].answers[0][1].text)), (misshapen(random, order), "")])

    fuzz(attempt, 300)


def test_a_scripts_requests():
    marked = [{"type": "text", "text": "a" * 5000, "cache_control": {"ttl": "1h"}}]
    messages = [
        {"role": "user", "content": marked},
        {"tool_calls": [{"function": {"name": "t", "arguments": "{}"}}]},
    ]
    request = {
        "system": marked,
        "tools": [{"name": "t"}],
        "messages": messages,
        "cache_control": {"type": "ephemeral"},
    }

    def attempt(random):
        cache, model = PrefixCache(), random.choice(["claude-opus-5", "gpt-5.6", "gpt-5"])
        for own in (misshapen(random, request | {"model": model}) for _ in range(3)):
            tokens = cache.send(own, blocks_of(own), False)
            assert 0 <= tokens.for_an_hour <= tokens.written <= tokens.total - tokens.read

    fuzz(attempt, 300)


def test_lists_of_dependencies():
    def attempt(random):
        files = {Path(name).name: text for name, text in random.choice(LISTS)[2].items()}
        paths = [saved(damaged(random, text.encode()), name) for name, text in files.items()]
        kinds = (kind for kind in dependencies.KINDS if re.fullmatch(kind.name, paths[0].name))
        found = manifests.needs(Path(paths[0].name), next(kinds, dependencies.KINDS[0]).read)
        assert all(isinstance(text, str) for need in found for text in need)

    fuzz(attempt, 300, ())


def test_openapi():
    def attempt(random):
        Path("spanbench.toml").unlink(missing_ok=True)
        described = random.choice([SHOP, AWKWARD])
        Path("parts.json").write_bytes(
            bad_json(random, AWKWARD) if random.random() < 0.3 else json.dumps(AWKWARD).encode()
        )
        data = (
            bad_json(random, described)
            if random.random() < 0.7
            else damaged(random, yaml.safe_dump(described).encode())
        )
        written = write_routes(str(saved(data)), Path())
        try:
            assert len(load_settings().service.routes) == written.active
        except InputError as error:
            raise AssertionError(error) from None

    fuzz(attempt, 150)


def test_a_servers_spans():
    given = [
        {"db.system": "mysql", "db.statement": "SELECT a FROM t WHERE b IN ('x', 2) AND c = \"y\" -- z"},
        {"http.request.method": "GET", "url.full": "https://api.example/v1/u/7?k=1"},
    ]

    def attempt(random):
        spans = [
            Span(damaged_text(random, "GET /a/1"), "t", "s", 0, 1, misshapen(random, one), otlp_kind=3)
            for one in given
        ]
        assert all(entry["count"] for entry in json.loads(json.dumps(work_of(spans))))

    fuzz(attempt, 200, ())


def test_conductor_log():
    data = b"09:00 [P4.4-EVAL-FAIL] n=1\n09:01 [P4.4-EVAL-PASS] n=[2]\n09:02 [BENCHMARK-REGRESSION] m=size\n"

    def attempt(random):
        path = saved(damaged(random, data), "conductor.log")
        conductor.require_passed_eval(path)
        assert any(word in path.read_bytes().upper() for word in (b"P4.4-EVAL-PASS", b"BENCHMARK-"))

    fuzz(attempt, 200)


def test_log_lines(tmp_path):
    """Each input is a store of mostly damaged lines, around a sound run that must read as ever."""
    lines = (
        "".join(log_text(Store(OLD_STORE.with_name(f"store-{name}"))) for name in ("v1", "service", "plans"))
        .encode()
        .splitlines()
    )

    def bad_line(random, line):
        if random.random() < 0.4:
            return bad_json(random, json.loads(line)) if random.random() < 0.4 else line + b"\n"
        (span,) = otlp.decode_spans(json.loads(line))
        span.attributes = misshapen(random, span.attributes)
        return encode_line(span)

    def attempt(random):
        store = Store(tmp_path / random.randbytes(8).hex())
        run_id = LogBuilder(store).add_run(tokens=100)
        (path,) = (store.log / name for name in store.log_files())
        bad = [bad_line(random, line) for line in lines]
        sound = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"\n".join(itertools.chain(*itertools.zip_longest(bad, sound, fillvalue=b""))))
        opened = replay(store)
        query = "SELECT token_proxy, time_to_full_proof_ms AS ms FROM runs WHERE run_id = ?"
        assert opened.sql(query, [run_id]) == [{"token_proxy": 100, "ms": 20}]
        for view in (
            "spans",
            "tool_events",
            "llm_calls",
            "marks",
            "outliers",
            "server_work",
            "service_verdicts",
        ):
            opened.sql(f"FROM {view}")
        spanbench("analyze", "summarize", "--store", store.root)

    fuzz(attempt, 1, ())


def test_the_edges_of_log_files(store, monkeypatch):
    """Whatever becomes of a file's first and last lines, one with a span near the period is read."""
    monkeypatch.setattr(edges, "WORTH_BYTES", 0)
    LogBuilder(store).add_run()
    (path,) = (store.log / name for name in store.log_files())
    first, *rest = path.read_bytes().splitlines(keepends=True)

    def attempt(random):
        path.write_bytes(
            b"".join(
                [damaged(random, first), *rest]
                if random.random() < 0.5
                else [first, damaged(random, b"".join(rest))]
            )
        )
        assert edges.period_files(store, (T0, T0 + 1)).files == store.log_files()
        edges.period_files(store, (2 * T0, None))

    fuzz(attempt, 200, ())


def test_mcp_over_http():
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "grep", "arguments": {"q": "a"}},
    }
    result = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": "found"}]}}

    def attempt(random):
        observer, exchange = (
            ExchangeObserver(RUN),
            Exchange("1", 1, "POST", "http://127.0.0.1/mcp", 1, 2, status=200),
        )
        reply = random.choice((b"%b", b"event: message\ndata: %b\n\n")) % bad_json(random, result)
        check_loggable([*observer.observe(exchange, bad_json(random, call), reply), *observer.unanswered(3)])

    fuzz(attempt, 200, ())
