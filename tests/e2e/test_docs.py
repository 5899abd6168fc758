"""The manual's commands and examples are run, and nothing public may be missing from it."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

import reference_pages
from support.gate import Page, serve
from support.otlp import message, root, tool
from support.product import ROOT, runs, spanbench, spanbench_process, standing
from support.shop import git
from support.toy import SETTINGS, toy
from support.transcripts import Claude, save

__all__ = ["toy"]

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
AGENT = (
    "import spanbench\nwith spanbench.tool('read_file', target='a.py') as call:\n    call.result('text')\n"
)
PLAN = 'scenario_id = "s"\nmodes.manual.calls = [{ tool = "read_file", arguments = { path = "notes.txt" } }]'
OPENAPI = {"openapi": "3.1.0", "paths": {"/c": {"get": {}}}}
# No time is judged, as the machine may be busy.
READERS_SETTINGS = f"""keep_content = true

{SETTINGS}
[[service.routes]]
path = "/a"

[compare]
noise_floor_ms = 60000

[http]
samples = 3
noise_floor_ms = 60000
ttfb_ms = 60000
total_ms = 60000
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.S | re.M)


def documented_commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [line for line in lines if line.startswith(("spanbench ", "analyze "))]


@pytest.fixture
def workspace(project, log, monkeypatch):
    """What the manual takes a reader to have."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (project / "agent.py").write_text(AGENT)
    (project / "events.json").write_text(blocks("import.md", "json")[-1])
    for name in ("triage", "login"):
        (project / f"{name}.toml").write_text(f'scenario_id = "{name}"')
    for folder in ("~/.claude/projects", "~/.codex/sessions", "~/.gemini/tmp/p/chats", "plain", "with-index"):
        Path(folder).expanduser().mkdir(parents=True)
        save(Path(folder).expanduser() / "t.jsonl", Claude(Path(folder).name).prompt().reply("a").lines)
    return log.add_run(at=time.time_ns())


@pytest.fixture
def run_line(workspace, toy, project):
    """Runs a line of the manual in a repository with a service and a plan, beside a site that is already up."""
    (project / "notes.txt").write_text("a" * 1000)
    (project / "scenarios").mkdir()
    (project / "scenarios" / "example.toml").write_text(PLAN)
    toy.tell(routes={"/c": {}})
    (project / "spanbench.toml").write_text(READERS_SETTINGS)
    toy.merge()
    git("tag", "v1.4")

    def run(line, code):
        line = re.sub(r"localhost:\d+", site.host, line).replace("7f3a", workspace[:4])
        words = [str(Path(w).expanduser()) if w[0] == "~" else w for w in shlex.split(line, comments=True)]
        if words[1] == "serve":
            return records_until_it_is_stopped(words[1:])
        return (spanbench_process if "--" in words else spanbench)(
            *words[words[0] == "spanbench" :], code=code
        )

    with serve() as site:
        site.pages["/openapi.json"] = Page(json.dumps(OPENAPI).encode())
        yield run


def records_until_it_is_stopped(words):
    before = len(runs())
    with standing(*words, "--port", 0) as server:  # The manual's port may be taken.
        httpx.post(f"{server.url}/v1/traces", json=message(root(), tool())).raise_for_status()
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0
    assert len(runs()) == before + 1


@pytest.mark.parametrize("page", [page for page in PAGES if documented_commands(page)])
def test_a_pages_commands_run_in_order(run_line, page):
    """Nothing changes meanwhile, so every gate must pass."""
    for line in documented_commands(page):
        run_line(line, code=0)


@pytest.mark.parametrize(
    "line", sorted({line for page in PAGES for line in documented_commands(page) if " --base " in line})
)
def test_a_gate_against_a_base_fails_a_change_for_the_worse(run_line, toy, project, line):
    toy.tell(a={"size": 5000})
    (project / "notes.txt").write_text("a" * 5000)
    assert "REGRESSION" in run_line(line, code=1).stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_a_pages_python_records_a_run(workspace, page):
    for code in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert runs()[-1]["scenario_id"] == "triage" and runs()[-1]["token_proxy"] > 0 and len(runs()) == 2


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_a_pages_toml_loads_without_a_warning(workspace, project, page):
    for text in blocks(page, "toml"):
        scenario = "triage.toml"
        (project / (scenario if "scenario_id" in text else "spanbench.toml")).write_text(text)
        assert spanbench("record", scenario, "--mode", "manual", "--events", "events.json").stderr == ""


def test_the_cron_line_is_silent(workspace, project, store):
    (line,) = blocks("reports.md", "text")
    (Path.home() / "project").mkdir()
    (Path.home() / "project" / ".venv").symlink_to(sys.prefix)
    done = subprocess.run(["sh", "-c", line.split(maxsplit=5)[5]], capture_output=True, text=True, check=True)
    assert done.stdout + done.stderr == ""
    assert (store.reports / "summary.html").exists()
    assert len(list(store.brain.rglob(f"{datetime.now(UTC):%Y}*-summary.md"))) == 1


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_workflows_pass_actionlint(page):
    for workflow in blocks(page, "yaml"):
        done = subprocess.run(["actionlint", "-"], input=workflow, text=True, capture_output=True)
        assert done.returncode == 0, done.stdout


def test_every_command_flag_and_column_is_documented():
    for path, text in reference_pages.pages():
        assert path.read_text() == text, "run: python tests/reference_pages.py"


@pytest.mark.parametrize("name", reference_pages.commands())
def test_help_has_an_example_and_explains_each_argument(name):
    assert all(parameter.help for parameter in reference_pages.commands()[name].params)
    assert f"Example: {name}" in spanbench(*name.removeprefix("spanbench").split(), "--help").stdout


@pytest.mark.parametrize(
    ("program", "typed", "offered"), [("spanbench", "ch", "check"), ("analyze", "summarize --ht", "--html")]
)
def test_shell_completion(monkeypatch, program, typed, offered):
    monkeypatch.setenv(f"_{program.upper()}_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"{program} {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert subprocess.check_output([Path(sys.executable).with_name(program)], text=True).split() == [offered]


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT if page == "README.md" else ROOT / "docs") / (target or page)
            assert path.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.+)", path.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    page,
                    anchor,
                )
