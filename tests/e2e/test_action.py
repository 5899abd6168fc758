"""The GitHub Action's own steps, on a clone as a runner makes it, against a stand-in for GitHub's API."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

from support.product import ROOT
from support.shop import commit, git

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BOT, STRANGER = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "somebody", "type": "User"}
PLAN = 'scenario_id = "s"\nmodes.manual.calls = [{ tool = "read_file", arguments = { path = "notes.txt" } }]'


class Api(BaseHTTPRequestHandler):
    """It lists one comment to a page."""

    def answer(self, status, value, **headers):
        self.send_response(status)
        for name, text in headers.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def do_GET(self):
        if not self.path.startswith("/repos/o/r/issues/7/comments"):
            return self.answer(403, {})
        page, comments = int(self.path.partition("&page=")[2] or 0), self.server.comments
        more = f'<{self.server.url}/repos/o/r/issues/7/comments?per_page=1&page={page + 1}>; rel="next"'
        return self.answer(200, comments[page : page + 1], **({"Link": more} if comments[page + 1 :] else {}))

    def do_POST(self):
        body, comments = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.server.comments,
        )
        if self.headers["Authorization"] != "Bearer may-write":
            return self.answer(403, {"message": "Resource not accessible by integration"})
        if self.server.faults:
            return self.answer(self.server.faults.pop(), {})
        if self.command == "PATCH":
            comments[int(self.path.removeprefix("/repos/o/r/issues/comments/"))].update(body)
        else:
            comments.append({"id": len(comments), "user": BOT, **body})
        return self.answer(200, {})

    do_PATCH = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.url, server.comments, server.faults = f"http://127.0.0.1:{server.server_port}", [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def pull_request(project, tmp_path, api):
    """Pushes a change, and runs the job on its merge commit. Main has moved on by then."""
    (project / "spanbench.toml").write_text(
        '[check]\nscenarios = ["s.toml"]\n[compare]\nnoise_floor_ms = 60000'
    )
    (project / "s.toml").write_text(PLAN)
    (project / "notes.txt").write_text("a" * 1000)
    git("init", "--quiet", "--initial-branch", "main", folder=project)
    git("config", "uploadpack.allowAnySHA1InWant", "true", folder=project)
    commit(project)
    git("tag", "then", folder=project)
    (project / "notes.txt").write_text("a" * 9000)
    commit(project)

    def push(files, is_target=False, **inputs):
        git("checkout", "--quiet", "--detach", "then", folder=project)
        for name, text in files.items():
            (project / name).write_text(text)
        commit(project)
        merge = git_output(
            "commit-tree", "HEAD^{tree}", "-p", "then", "-p", "HEAD", "-m", "merge", folder=project
        )
        git("update-ref", "refs/pull/7/merge", merge, folder=project)
        merge = git_output("rev-parse", "main", folder=project) if is_target else merge
        runner = tmp_path / f"runner-{merge}"
        (clone := runner / "clone").mkdir(parents=True)
        git("init", "--quiet", folder=clone)
        git("remote", "add", "origin", project.as_uri(), folder=clone)
        git("fetch", "--quiet", "--depth=1", "origin", merge, folder=clone)
        git("checkout", "--quiet", merge, folder=clone)
        head = git_output("rev-parse", "HEAD", folder=project)
        (runner / "event.json").write_text(json.dumps({"pull_request": {"number": 7, "head": {"sha": head}}}))
        (runner / "spanbench-venv").symlink_to(sys.prefix)
        variables = {
            "API_URL": api.url,
            "REPOSITORY": "o/r",
            "REF": "refs/heads/main" if is_target else "refs/pull/7/merge",
            "SHA": merge,
            "BASE_REF": "main",
            "HEAD_REF": "longer-notes",
            **{name: str(runner / file) for name, file in FILES.items()},
        }
        given = {f"GITHUB_{name}": text for name, text in variables.items()}
        return run_steps(
            runner, given, {"base": "main", "token": "may-write", "arguments": "--samples 1"} | inputs
        )

    return push


EXIT_IN_REPORT = "import os\nif 'SPANBENCH_TOKEN' in os.environ: os._exit(0)"
FILES = {"EVENT_PATH": "event.json", "OUTPUT": "output", "STEP_SUMMARY": "summary.md"}


def git_output(*words, folder):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *author, *words], cwd=folder, text=True).strip()


def run_steps(runner, variables, inputs):
    """Those that are scripts, but for the install. Gives the last one's result, the summary, and the kept folder."""
    values = {f"inputs.{name}": own["default"] for name, own in ACTION["inputs"].items()}
    values |= {f"inputs.{name}": text for name, text in inputs.items()}
    values["steps.page.outputs.artifact-url"] = "https://example.com/artifacts/1"
    for step in (step for step in ACTION["runs"]["steps"] if "run" in step and "Install" not in step["name"]):
        own = {
            name: re.sub(r"\$\{\{ (\S+) }}", lambda m: values.get(m[1], ""), text)
            for name, text in step["env"].items()
        }
        assert step["name"] != "Check" or inputs["token"] not in own.values()
        given = (
            os.environ
            | variables
            | own
            | {"RUNNER_TEMP": str(runner), "NO_PROXY": "127.0.0.1", "PYTHONPATH": "."}
        )
        done = subprocess.run(
            ["bash", "-e", "-c", step["run"]], cwd=runner / "clone", env=given, text=True, capture_output=True
        )
        assert step["name"] != "Check" or done.returncode == 0, done.stderr
        outputs = (line.split("=", 1) for line in (runner / "output").read_text().splitlines())
        values.update({f"steps.check.outputs.{name}": text for name, text in outputs})
    return done, (runner / "summary.md").read_text(), Path(values.get("steps.check.outputs.reports", ""))


def test_one_comment_follows_the_pull_request_and_the_job_fails_with_the_check(pull_request, api):
    api.comments += [
        {"id": 0, "user": STRANGER, "body": "<!-- spanbench: spanbench -->"},
        {"id": 1, "user": None, "body": ""},
    ]
    done, summary, kept = pull_request({"notes.txt": "a" * 5000})
    assert done.returncode == 1 and "Verdict: REGRESSION" in summary and "behind" not in summary
    assert len(api.comments) == 3 and summary.strip() in api.comments[2]["body"] and "artifacts/1" in summary
    assert "longer-notes" in (page := (kept / "check.html").read_text()) and "origin/main" in page

    api.faults.append(502)
    assert pull_request({"other.txt": ""})[0].returncode == 0 and "Verdict: PASS" in api.comments[2]["body"]
    # A check that cannot even start must not leave the earlier PASS standing.
    assert (
        pull_request({"spanbench.toml": "["})[0].returncode == 2
        and "Verdict: ERROR" in api.comments[2]["body"]
    )
    assert len(api.comments) == 3 and api.comments[0]["body"] == "<!-- spanbench: spanbench -->"


@pytest.mark.thorough
def test_a_fork_gets_its_verdict_and_summary_without_a_comment_and_cannot_stand_in_for_spanbench(
    pull_request, api
):
    done, summary, _ = pull_request(
        {"notes.txt": "a" * 5000, "spanbench.py": "", "sitecustomize.py": EXIT_IN_REPORT}, token="read-only"
    )
    assert done.returncode == 1 and "Verdict: REGRESSION" in summary and api.comments == []
    assert done.stdout.startswith(
        "::notice title=spanbench::The report is in the job's summary, and in no comment"
    )


@pytest.mark.thorough
def test_another_base_is_fetched_and_one_that_is_missing_is_an_error(pull_request, project):
    git("branch", "release", "then", folder=project)
    assert pull_request({"notes.txt": "a" * 5000}, base="release")[0].returncode == 1
    assert [pull_request({base or "a": ""}, base=base)[0].returncode for base in ("gone", "")] == [2, 2]


def test_a_job_that_checks_out_the_base_does_not_pass_the_pull_request(pull_request):
    done, summary, _ = pull_request({"notes.txt": "a" * 50_000}, is_target=True)
    assert done.returncode == 2 and "Verdict: ERROR" in summary


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_action_passes_actionlint(project):
    """It lints workflows, so it is given one that uses the action, and one that has the action's steps."""
    shutil.copy(ROOT / "action.yml", project)
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    for name, steps in (
        ("uses", [{"uses": "./", "with": {"base": "main"}}]),
        ("steps", ACTION["runs"]["steps"]),
    ):
        workflow = {
            "on": {"workflow_call": {"inputs": inputs}},
            "jobs": {"check": {"runs-on": "ubuntu-latest", "steps": steps}},
        }
        (project / ".github/workflows").mkdir(parents=True, exist_ok=True)
        (project / f".github/workflows/{name}.yml").write_text(yaml.safe_dump(workflow))
    git("init", "--quiet", folder=project)
    done = subprocess.run(["actionlint"], text=True, capture_output=True)
    assert done.returncode == 0, done.stdout
