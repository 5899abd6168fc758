"""Real agents, unchanged and in a venv without spanbench, against the counts taken inside their tools."""

import json
import subprocess
from pathlib import Path

import pytest

from agents.harness import (
    AGENTS,
    FILE_CONTENT,
    calls_made,
    calls_seen,
    captured,
    model,  # noqa: F401
    of_kind,
    python_of,
)
from agents.scripted_model import ANSWER, CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from support.product import log_text, only_run, pick, rows, spanbench_process

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("quick_start")


@pytest.fixture
def python():
    return python_of(".venv-agents")


def with_prelude(agent, prelude):
    """The arguments that run an agent as if its file began with these lines."""
    Path("prelude.py").write_text(
        f"import runpy, sys\nsys.path.insert(0, {str(AGENTS)!r})\n{prelude}\n"
        f"runpy.run_path({str(AGENTS / agent)!r}, run_name='__main__')\n"
    )
    return "prelude.py"


def test_the_agents_venv_has_no_spanbench(python):
    assert subprocess.run([python, "-c", "import spanbench_collector"], capture_output=True).returncode == 1


@pytest.mark.parametrize(
    ("agent", "has_tool_spans"),
    [
        ("with_openai.py chat stream", False),
        ("with_openai.py responses stream", False),
        ("with_anthropic.py stream", False),
        ("with_pydantic_ai.py", True),
        ("with_openai_agents.py", True),
        ("with_openai_agents.py mcp", True),
        ("with_langgraph.py", True),
    ],
)
@pytest.mark.thorough_cases
def test_run_record_matches_what_the_tools_counted(store, model, python, agent, has_tool_spans):
    model.refusals, model.repeats_ids = (3,), not has_tool_spans
    name, *arguments = agent.split()
    done = spanbench_process("run", "needle", "--mode", "manual", "--", python, AGENTS / name, *arguments)
    assert done.stdout == f"{ANSWER}\n"

    record, made = only_run(), calls_made()
    events = rows("SELECT tool_name, target, if(is_error, NULL, payload_chars) AS size FROM tool_events")
    assert sorted(([*event.values()] for event in events), key=str) == made
    counts = pick(record, "tool_calls", "tool_errors", "files_opened", "repeat_reads", "search_iterations")
    assert counts == (len(made), 1, 2, 1, 1)
    usage = pick(record, "llm_calls", "input_tokens", "cached_tokens", "output_tokens")
    assert usage == tuple(model.replies * each for each in (1, INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS))

    # Local tools and MCP are held to the same figure, which no route had a part in.
    a, b = (len(Path("src", name).read_text("utf-8")) for name in ("a.py", "b.py"))
    assert sum(e["size"] or 0 for e in events if e["tool_name"] == "read_file") == 2 * a + b
    log = log_text(store)
    assert log.count('"framework"') > model.replies if has_tool_spans else '"wire"' in log
    assert not [secret for secret in (FILE_CONTENT, "haystack", "scripted-key") if secret in log]


def test_without_its_instrumentor_a_framework_is_counted_by_the_wire(store, model, python):
    hidden = "sys.modules['opentelemetry.instrumentation.langchain'] = None"
    done = captured(store, python, with_prelude("with_langgraph.py", hidden))
    assert (calls_seen(done.spans), calls_seen(done.spans, "framework")) == (calls_made(), [])
    assert len(of_kind(done.spans, "llm")) == model.replies
    assert "install opentelemetry-instrumentation-langchain" in done.session.likely_cause([python])


OWN_TELEMETRY = """
import atexit, json
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
@atexit.register
def report():
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    print(json.dumps([[s.name, s.parent and names.get(s.parent.span_id, "unknown")] for s in spans]))
"""


def test_spans_that_we_switch_on_stay_out_of_the_apps_traces(store, model, python):
    app = """
import file_tools
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("app")
file_tools.grep = tracer.start_as_current_span("searching")(file_tools.grep)
task = tracer.start_as_current_span("task")
task.__enter__()
atexit.register(task.__exit__, None, None, None)
"""
    done = captured(store, python, with_prelude("with_pydantic_ai.py", OWN_TELEMETRY + app))
    assert json.loads(done.stdout.splitlines()[-1]) == [["searching", "task"], ["task", None]]
    assert calls_seen(done.spans, "framework") == calls_made()


def test_app_that_starts_an_instrumentor_after_we_did_gets_its_spans(store, model, python):
    app = """
from langchain_core.runnables import RunnableLambda
RunnableLambda(str).invoke(1)
from opentelemetry.instrumentation.langchain import LangchainInstrumentor
LangchainInstrumentor().instrument(tracer_provider=provider)
"""
    done = captured(store, python, with_prelude("with_langgraph.py", OWN_TELEMETRY + app))
    own = [name for name, _ in json.loads(done.stdout.splitlines()[-1]) if name.startswith("execute_tool")]
    assert (len(own), calls_seen(done.spans, "framework")) == (len(calls_made()), calls_made())
