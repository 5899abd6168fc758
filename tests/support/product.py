"""Ways to drive the product, and to build a log with fixed times."""

import contextlib
import gc
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from spanbench import cli
from spanbench_collector.log.files import write_whole
from spanbench_collector.log.spans import derived_id
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
SPANBENCH = [sys.executable, "-m", "spanbench"]
T0 = 1_769_850_000 * 10**9  # 2026-01-31T09:00:00Z
MS = 10**6
_OURS = ("SPANBENCH_", "FORGE_", "OTEL_", "GIT_", "XDG_")
_AGENTS = ("CLAUDE_", "CODEX_", "GEMINI_", "COPILOT_", "PI_", "OPENCODE_")


def move_into(folder, monkeypatch):
    """Put the home, the store and the current folder below `folder`, and drop the user's variables."""
    for name in list(os.environ):
        if name.startswith(_OURS + _AGENTS):
            monkeypatch.delenv(name)
    for name in ("home", "project"):
        (folder / name).mkdir()
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("USERPROFILE", str(folder / "home"))
    monkeypatch.setenv("SPANBENCH_STORE", str(folder / "store"))
    monkeypatch.chdir(folder / "project")
    return folder / "project"


def spanbench(*arguments, code=0):
    """Run a command in this process, which is quick. `code=None` takes any exit code."""
    out, err = io.StringIO(), io.StringIO()
    argv = mock.patch.object(sys, "argv", ["spanbench", *map(str, arguments)])
    with argv, contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            cli.main()
        except SystemExit as stop:
            done = SimpleNamespace(returncode=stop.code or 0, stdout=out.getvalue(), stderr=err.getvalue())
    gc.collect(1)  # Its databases would have ended with its process. Kept, they grow to gigabytes.
    return _checked(done, code)


def spanbench_process(*arguments, code=0, env=None, **options):
    """Run a command as a real process."""
    command = [*SPANBENCH, *map(str, arguments)]
    options = {"capture_output": True, "text": True, "timeout": 180, **options}
    return _checked(subprocess.run(command, env={**os.environ, **(env or {})}, **options), code)


@contextlib.contextmanager
def standing(*arguments, **variables):
    """A command that prints its URL and serves until it is stopped."""
    command = [*SPANBENCH, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, **variables}
    ) as server:
        try:
            server.url = server.stdout.readline().strip()
            yield server
        finally:
            server.terminate()


def _checked(done, code):
    assert "fault of its own" not in str(done.stderr), done.stderr
    codes = code if isinstance(code, tuple) else (code,)
    assert code is None or done.returncode in codes, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def rows(query, *options):
    return json.loads(spanbench("analyze", "sql", query, "--format", "json", *options).stdout)


def runs(*options):
    return json.loads(spanbench("analyze", "runs", "--json", *options).stdout)


def only_run(*options):
    (run,) = runs(*options)
    return run


def summary(*options):
    return json.loads(spanbench("analyze", "summarize", "--json", *options).stdout)


def pick(record, *names):
    return tuple(record[name] for name in names)


def accept_as_printed(project, comment):
    """Pastes the entries that a gate's comment offers into the project's settings."""
    entries = comment.partition("[[check.accept]]")[2].partition("```")[0]
    with open(project / "spanbench.toml", "a") as file:
        file.write("\n[[check.accept]]" + entries.replace('reason = ""', 'reason = "Meant."'))


def log_text(store):
    return "".join((store.log / name).read_text() for name in store.log_files())


class LogBuilder:
    """Writes finished runs with fixed times, one minute apart."""

    def __init__(self, store):
        self.store = store
        self.count = 0

    def add_run(
        self,
        scenario="triage",
        mode="manual",
        tokens=100,
        answer_ms=10,
        proof_ms=20,
        quality="high",
        status="ok",
        setup_ms=None,
        tool="read_file",
        target="a.py",
        at=None,
        notes=None,
        input_tokens=None,
        caveat=None,
        schema_chars=None,
        structured_chars=None,
        facts=(),
        model=None,
        **run_fields,
    ):
        self.count += 1
        start = T0 + self.count * 60_000 * MS if at is None else at
        scenario = Scenario(scenario) if isinstance(scenario, str) else scenario
        run = Run(scenario, mode, derived_id(self.store.root.name, self.count), **run_fields)
        work = start + round((setup_ms or 0) * MS)
        call = ToolCall(tool, target=target, payload_chars=None if tokens is None else round(tokens * 4))
        spans = [run.tool_span(call, work, work + MS // 10, {v.RECORDER: "api"}, key=1)]
        spans[0].attributes[v.STRUCTURED_CHARS] = structured_chars
        if setup_ms is not None:
            spans.append(run.span("setup", start, work, {v.KIND: "setup"}, key="setup"))
        for name, ms in (("good-answer", answer_ms), ("full-proof", proof_ms)):
            if ms is not None:
                mark = run.mark_span(name, work + round(ms * MS), None, None)
                mark.span_id = derived_id(name)
                spans.append(mark)
        if model:
            spans.append(
                run.llm_span(LlmCall(model, None, input_tokens, 0, 0), work, work + MS // 10, {}, key=2)
            )
        end = work + round(max(answer_ms or 1, proof_ms or 1) * MS)
        stated = {v.STATED + "input_tokens": None if model else input_tokens, v.CAVEATS: caveat and [caveat]}
        if schema_chars is not None:
            stated |= {v.STATED + "tool_schema_chars": schema_chars, v.STATED + "instruction_chars": 0}
        spans.append(
            run.end_span(
                start, end, status, {v.ANSWER_QUALITY: quality, v.NOTES: notes, **stated, **dict(facts)}
            )
        )
        write_whole(self.store, run.run_id, spans)
        return run.run_id
