"""Runs an agent under capture, in a small repository and against the scripted model."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from agents.scripted_model import ScriptedModel
from spanbench_collector.log.files import read_spans
from spanbench_collector.recorders.wrapper.capture import capture
from spanbench_collector.runs.recording import Recording, new_run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario
from support.product import ROOT

AGENTS = Path(__file__).parent
FILE_CONTENT = "only-in-the-file"


def python_of(venv):
    python = ROOT / venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        pytest.skip(f"{venv} is missing; `make test` installs it from tests/agents")
    return str(python)


def node(script):
    folder = ROOT / "tests" / "node"
    if not shutil.which("node") or not (folder / "node_modules").is_dir():
        pytest.skip("needs Node, and `npm install --no-package-lock` in tests/node")
    return ["node", str(folder / script)]


@pytest.fixture
def model(project, monkeypatch):
    """The scripted model, with the SDKs pointed at it and the files that it asks for in place."""
    (project / "src").mkdir()
    (project / "src/a.py").write_text(f'needle = "{FILE_CONTENT}"\n# naïve \\ "😀"\t\u2028end\n', "utf-8")
    (project / "src/b.py").write_text(f"from a import needle\n{f'# {FILE_CONTENT}' * 500}\n", "utf-8")
    for name in list(os.environ):
        if name.upper().startswith(
            ("OPENAI_", "ANTHROPIC_", "LANGCHAIN_", "GOOGLE_", "AWS_")
        ) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    with ScriptedModel() as server:
        settings = {
            "OPENAI_BASE_URL": f"{server.url}/v1",
            "OPENAI_API_KEY": "scripted-key",
            "ANTHROPIC_BASE_URL": server.url,
            "ANTHROPIC_API_KEY": "scripted-key",
            "GOOGLE_GEMINI_BASE_URL": server.url,
            "GEMINI_API_KEY": "scripted-key",
            "AWS_ENDPOINT_URL": server.url,
            "AWS_ACCESS_KEY_ID": "scripted",
            "AWS_SECRET_ACCESS_KEY": "scripted-key",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "LANGSMITH_TRACING": "false",
            "TRACELOOP_TELEMETRY": "false",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server


def captured(store, *command, code=0, **variables):
    """Run a command as the wrapper does, and give its output, the session and the run's spans."""
    recording = Recording(new_run(Scenario("needle"), "manual"), store)
    recording.start()
    with capture(recording, {**os.environ, **variables}) as session:
        done = subprocess.run(command, env=session.environment, capture_output=True, text=True, timeout=120)
    recording.finish("ok")
    assert code is None or done.returncode == code, done.stderr
    logged = read_spans([store.log / name for name in store.log_files()], recording.run.run_id)
    spans = [span for span in logged if span.attributes.get(v.KIND) not in ("run", "run_start")]
    return SimpleNamespace(stdout=done.stdout, stderr=done.stderr, session=session, spans=spans)


def of_kind(spans, kind, route="wire"):
    return [s for s in spans if (s.attributes.get(v.KIND), s.attributes.get(v.RECORDER)) == (kind, route)]


def calls_seen(spans, route="wire"):
    """In the form of `calls_made`."""
    return _in_order(
        [given[v.TOOL_NAME], given.get(v.TARGET), None if span.is_error else given.get(v.PAYLOAD_CHARS)]
        for span in of_kind(spans, "tool", route)
        for given in [span.attributes]
    )


def calls_made():
    """Name, target and size of each call as the tools counted it. A failure has no size."""
    return _in_order(map(json.loads, Path("calls.jsonl").read_text().splitlines()))


def _in_order(calls):
    return sorted(calls, key=str)
