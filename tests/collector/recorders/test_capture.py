"""The boot hook in real processes: what it attaches to, and what it leaves as it was."""

import ast
import json
import os
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

from agents.harness import calls_seen, captured, model, of_kind, python_of  # noqa: F401
from spanbench_collector.recorders.wrapper import boot
from spanbench_collector.recorders.wrapper.capture import capture
from spanbench_collector.runs.recording import Recording, new_run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario
from support.product import log_text

# ruff: noqa: F811

TOOL_SPAN = """
from opentelemetry import trace
tracer = trace.get_tracer("app")
def read(path, size=300):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "read_file",
        "gen_ai.tool.call.arguments": '{"path": "%s"}' % path,
        "gen_ai.tool.call.result": "x" * size,
    }
    with tracer.start_as_current_span("execute_tool read_file", attributes=attributes):
        pass
"""
OWN_PROVIDER = """
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=60000))
trace.set_tracer_provider(provider)
def own_spans():
    provider.force_flush()
    return exporter.get_finished_spans()
"""
CHAT = """
import httpx, os
client, URL = httpx.Client(), os.environ["OPENAI_BASE_URL"] + "/chat/completions"
def converse(question="Why?"):
    messages = [{"role": "user", "content": question}]
    while True:
        message = client.post(URL, json={"messages": messages}).json()["choices"][0]["message"]
        if "tool_calls" not in message:
            return
        messages.append(message)
        for call in message["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "abc"})
"""
STREAM = 'client.stream("POST", URL, json={"messages": [], "stream": True})'
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def script(store, *parts, python=sys.executable, **options):
    Path("agent.py").write_text("\n".join(map(textwrap.dedent, parts)))
    return captured(store, python, "agent.py", **options)


@pytest.fixture(params=["current", "old"])
def python(request):
    return sys.executable if request.param == "current" else python_of(".venv-agents-old")


def test_hook_keeps_to_the_syntax_of_3_8_and_imports_nothing_of_ours():
    trees = [
        ast.parse(p.read_text(), feature_version=(3, 8)) for p in Path(boot.__file__).parent.rglob("*.py")
    ]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"opentelemetry"}


def test_plain_python_sees_the_same_path_and_loads_only_the_hook(store):
    show = [sys.executable, "-c", "import json, sys; m = list(sys.modules); print(json.dumps([sys.path, m]))"]
    path, modules = json.loads(subprocess.check_output(show))
    done = captured(store, *show)
    hooked_path, hooked_modules = json.loads(done.stdout)
    warnings = {"warnings", "_py_warnings", "_contextvars"}  # One module up to Python 3.13.
    added = set(hooked_modules) - set(modules) - {"__future__", "sitecustomize", *warnings}
    assert hooked_path == path
    assert {name for name in added if not name.startswith("importlib")} == {"_spanbench_boot"}
    assert (done.stderr, done.session.caveats) == ("", [])
    assert "No Python process imported httpx" in done.session.likely_cause([sys.executable])


def test_users_sitecustomize_runs_and_their_modules_keep_their_names(store, project, python):
    (project / "lib").mkdir()
    for name in ("sitecustomize", "tracer", "channel"):
        (project / "lib" / f"{name}.py").write_text(f"print('their {name}'); OWNER = 'user'")
    ending = "import sitecustomize, tracer as t, channel; read('a.py'); print(sitecustomize.OWNER)"
    done = script(store, TOOL_SPAN, ending, python=python, PYTHONPATH=str(project / "lib"))
    assert done.stdout.splitlines() == ["their sitecustomize", "their tracer", "their channel", "user"]
    assert calls_seen(done.spans, "framework") == [["read_file", "a.py", 300]]


def test_fault_in_the_users_sitecustomize_is_still_reported(store, project):
    (project / "sitecustomize.py").write_text("import not_installed")
    done = script(store, "print('ran')", PYTHONPATH=str(project))
    assert done.stdout == "ran\n" and "not_installed" in done.stderr


def test_spans_and_wire_need_no_sdk_and_ignore_samplers_and_limits(store, model, python):
    no_sdk = "import sys; sys.modules['opentelemetry.sdk'] = None"
    limits = {"OTEL_TRACES_SAMPLER": "always_off", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "64"}
    done = script(store, no_sdk, TOOL_SPAN, CHAT, "read('a.py'); converse()", python=python, **limits)
    assert calls_seen(done.spans, "framework") == [["read_file", "a.py", 300]]
    assert (len(of_kind(done.spans, "tool")), len(of_kind(done.spans, "llm")), done.stderr) == (5, 5, "")


def test_app_with_its_own_provider_keeps_its_spans_and_we_get_them_too(store, python):
    ending = "read('late.py'); print(trace.get_tracer_provider() is provider, len(own_spans()))"
    done = script(store, TOOL_SPAN, "read('early.py')", OWN_PROVIDER, ending, python=python)
    assert (done.stdout, done.stderr, done.session.caveats) == ("True 1\n", "", [])
    assert [call[1] for call in calls_seen(done.spans, "framework")] == ["early.py", "late.py"]


def test_apps_sampler_is_obeyed_and_named(store, python):
    ending = "read('a.py'); print(len(own_spans()))"
    done = script(store, TOOL_SPAN, OWN_PROVIDER, ending, python=python, OTEL_TRACES_SAMPLER="always_off")
    assert (done.stdout, done.spans) == ("0\n", [])
    assert "sampler dropped spans" in done.session.likely_cause([sys.executable])


def test_result_cut_by_the_apps_limit_has_no_size(store, python):
    ending = "read('long.py'); read('short.py', 5)"
    done = script(
        store, TOOL_SPAN, OWN_PROVIDER, ending, python=python, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="70"
    )
    assert calls_seen(done.spans, "framework") == [
        ["read_file", "long.py", None],
        ["read_file", "short.py", 5],
    ]
    assert "cuts attributes at 70" in done.session.caveats[0]


def test_span_that_the_app_also_exports_to_us_is_logged_once(store):
    export = """
        import httpx, os
        read("a.py"); read("b.py")
        def message(span, span_id):
            attributes = [{"key": k, "value": {"stringValue": text}} for k, text in span.attributes.items()]
            ids = {"traceId": "%032x" % span.context.trace_id, "spanId": "%016x" % span_id}
            return {**ids, "startTimeUnixNano": span.start_time, "attributes": attributes}
        a, b = own_spans()
        spans = [message(a, a.context.span_id), message(b, 7)]
        url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
        body = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
        httpx.post(url, json=body, trust_env=False).raise_for_status()
    """
    done = script(store, TOOL_SPAN, OWN_PROVIDER, export)
    assert [call[1] for call in calls_seen(done.spans, "framework")] == ["a.py", "b.py", "b.py"]


def test_odd_attributes_and_exceptions_pass_through(store):
    ending = """
        odd = {"nan": float("nan"), "bytes": b"\\xff", "half": "\\ud800", "list": [1, 2], "thing": object()}
        with tracer.start_as_current_span("work", attributes=odd):
            raise KeyError("the agent's own")
    """
    done = script(store, TOOL_SPAN, ending, code=1)
    assert done.stderr.endswith('KeyError: "the agent\'s own"\n')
    assert [(span.name, span.is_error, span.attributes["list"]) for span in done.spans] == [
        ("work", True, [1, 2])
    ]


@posix_only
def test_threads_forks_and_child_processes_all_join_the_run(store, model):
    model.repeats_ids = True
    ending = """
        import subprocess, sys, threading
        if sys.argv[1:]:
            sys.exit(converse())
        converse()  # Leaves a connection to us open, for the fork to inherit.
        if os.fork() == 0:
            client = httpx.Client()
            converse()
            os._exit(0)
        threads = [threading.Thread(target=converse, args=(question,)) for question in "AAB"]
        [thread.start() for thread in threads]
        subprocess.run([sys.executable, "agent.py", "child"], check=True)
        [thread.join() for thread in threads]
        os.wait()
    """
    done = script(store, CHAT, ending)
    assert (len(of_kind(done.spans, "tool")), len(of_kind(done.spans, "llm")), model.replies) == (30, 30, 30)


@posix_only
def test_agent_killed_during_a_reply_keeps_the_results_it_had_sent(store, model):
    ending = """
        first = client.post(URL, json={"messages": []}).json()["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "abc"}
        with client.stream("POST", URL, json={"messages": [first, result], "stream": True}):
            os.kill(os.getpid(), 9)
    """
    done = script(store, CHAT, ending, code=None)
    assert calls_seen(done.spans) == [["grep", "needle", 3]]
    assert "1 model request(s) had not ended" in done.session.caveats[0]


def test_stream_is_not_held_back(store, model):
    # The model sends its second event only once the agent has said that it has the first.
    has_first, waits = threading.Event(), []
    model.after_event = lambda event: waits.append(has_first.wait(20))
    with socket.create_server(("127.0.0.1", 0)) as bell:
        threading.Thread(target=lambda: (bell.accept()[0].close(), has_first.set()), daemon=True).start()
        ending = f"""
            import socket
            with {STREAM} as response:
                chunks = response.iter_bytes()
                next(chunks)
                socket.create_connection({bell.getsockname()}).close()
                list(chunks)
            print(response.elapsed.total_seconds() > 0)
        """
        done = script(store, CHAT, ending)
    assert all(waits) and done.stdout == "True\n"
    assert of_kind(done.spans, "llm")[0].attributes[v.OUTPUT_TOKENS] == 7


def test_broken_stream_reaches_the_agent_and_is_a_cut_model_call(store, model):
    model.after_event = lambda event: 1 / 0
    done = script(store, CHAT, f"with {STREAM} as response: response.read()", code=1)
    assert "RemoteProtocolError" in done.stderr
    http, call = done.spans
    assert (http.attributes["error.type"], call.attributes[v.IS_CUT]) == ("RemoteProtocolError", True)
    assert "Every request to the model failed" in done.session.likely_cause([sys.executable])


def test_reply_in_an_encoding_that_only_the_agent_can_decode(store, model):
    python = python_of(".venv-agents")
    command = [
        python,
        "-c",
        "import sys, zstandard as z; sys.stdout.buffer.write(z.compress(sys.stdin.buffer.read()))",
    ]
    model.encoding = ("zstd", lambda body: subprocess.check_output(command, input=body))
    done = script(store, CHAT, "client.post(URL, json={'messages': []})", python=python)
    assert of_kind(done.spans, "llm")[0].attributes[v.INPUT_TOKENS] == 100


def test_any_request_is_a_span_without_its_credentials_and_no_proxy_sees_ours(store, model):
    ending = """
        url = os.environ["OPENAI_BASE_URL"].replace("//", "//me:hunter2@") + "/models?q=hunter2"
        httpx.get(url, headers={"X-Note": "hunter2"}, trust_env=False)
    """
    done = script(store, "import httpx, os", ending, http_proxy=model.url, HTTP_PROXY=model.url)
    assert [span.attributes["url.full"] for span in done.spans] == [f"{model.url}/v1/models"]
    assert model.requests == 0 and "hunter2" not in log_text(store)


def test_library_that_we_cannot_attach_to_is_a_caveat(store, project):
    (project / "httpx.py").write_text("MINE = True")
    done = script(store, "import httpx; print(httpx.MINE, type(httpx.__loader__).__name__)")
    assert (done.stdout, done.stderr) == ("True SourceFileLoader\n", "")
    assert done.session.caveats[0].startswith("could not attach to httpx (AttributeError")


def test_python_that_is_too_old_says_so_and_runs_on(store, project):
    # Such a Python is seldom installed, so this one passes for it, from a start without site.
    old = "import sys; sys.hexversion = 0x030700F0; import sitecustomize; print('ran')"
    done = captured(store, sys.executable, "-S", "-c", old)
    assert (done.stdout, done.stderr) == ("ran\n", "")
    assert "3.8 or newer is needed" in done.session.likely_cause([sys.executable])


def test_process_that_outlives_its_run_warns_once_and_runs_on(store):
    environment = captured(store, sys.executable, "-c", "pass").session.environment
    with socket.socket() as unheard:  # A port that is ours, and on which nothing listens.
        unheard.bind(("127.0.0.1", 0))
        hook = {**json.loads(environment["SPANBENCH_HOOK"]), "port": unheard.getsockname()[1]}
        command = [sys.executable, "-c", f"{TOOL_SPAN}\nread('a'); read('b'); print('ran')"]
        environment["SPANBENCH_HOOK"] = json.dumps(hook)
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("no longer recorded")) == ("ran\n", 1)


def test_users_endpoint_is_kept_but_that_of_an_outer_run_is_not(store):
    recording, endpoint = Recording(new_run(Scenario("s"), "manual"), store), "OTEL_EXPORTER_OTLP_ENDPOINT"
    for own in (
        {endpoint: "http://127.0.0.1:1"},
        {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1"},
    ):
        with capture(recording, own) as session:
            assert {name: text for name, text in session.environment.items() if "OTEL" in name} == own
    with capture(recording, {}) as outer, capture(recording, outer.environment) as inner:
        assert outer.environment[endpoint] != inner.environment[endpoint]


@posix_only
def test_capture_that_cannot_start_is_one_warning(store):
    ending = """
        import resource
        from spanbench_collector.recorders.wrapper.capture import capture
        from spanbench_collector.runs.recording import Recording
        from spanbench_collector.runs.recording import new_run
        from spanbench_core.store import find_store
        from spanbench_scenarios.scenario import Scenario
        recording = Recording(new_run(Scenario("s"), "manual"), find_store())
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        with capture(recording, {}) as session:
            print(sorted(session.environment), session.caveats)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(ending)], capture_output=True, text=True)
    assert done.stdout.startswith("['SPANBENCH_RUN_ID', 'SPANBENCH_STORE'] ['capture could not start")
    assert done.stderr.count("The agent runs on") == 1
