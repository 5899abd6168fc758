"""The two steps of the GitHub Action in action.yml: `check`, and then `report`, which ends with its exit code."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from spanbench_core.errors import printable
from spanbench_core.git import git
from spanbench_core.reading import append_lines

_COMMENT, _PAGE = "comment.md", "check.html"
_FETCHING_S = 600
_PAUSES_S = (0, 1, 5)
_STEERING = ("GITHUB_ENV", "GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STATE", "GITHUB_STEP_SUMMARY")
_NO_REPORT = (
    "# The check could not judge\n\nIt ended without a report. The job's log says why.\n\nVerdict: ERROR\n"
)


def check() -> None:
    """It passes whatever the verdict is. What it starts cannot write to the files that steer the later steps."""
    folder = Path(tempfile.mkdtemp(prefix="spanbench-", dir=os.environ["RUNNER_TEMP"]))
    try:
        words = [
            *shlex.split(os.environ["SPANBENCH_ARGUMENTS"]),
            "--base",
            _fetched(os.environ["SPANBENCH_BASE"]),
        ]
        _refuse_another_checkout()
        words += ["--markdown", str(folder / _COMMENT), "--html", str(folder / _PAGE)]
        given = {name: text for name, text in os.environ.items() if name not in _STEERING}
        code = subprocess.call([sys.executable, "-I", "-m", "spanbench", "check", *words], env=given)
    except (ValueError, subprocess.SubprocessError) as error:
        _annotate("error", f"{error} {(getattr(error, 'stderr', None) or b'').decode(errors='replace')}")
        code = 2
    outputs = [f"exit-code={code if code in (0, 1) else 2}", f"reports={folder}"]
    append_lines(
        Path(os.environ["GITHUB_OUTPUT"]), outputs if (folder / _COMMENT).is_file() else ["exit-code=2"]
    )


def _pull_request() -> dict[str, Any] | None:
    found: dict[str, Any] | None = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get(
        "pull_request"
    )
    return found


def _refuse_another_checkout() -> None:
    """Under pull_request_target the base is checked out, and would pass against itself."""
    try:
        if asked := _pull_request():
            git("merge-base", "--is-ancestor", asked["head"]["sha"], "HEAD")
    except subprocess.CalledProcessError:
        raise ValueError(
            "The checkout lacks the pull request's commits. Run this job `on: pull_request`."
        ) from None


def _fetched(branch: str) -> str:
    """The base as it was merged into the pull request, since its branch may have moved on. Else that branch."""
    if not (branch := branch.removeprefix("refs/heads/")):
        raise ValueError(
            "This event has no pull request. Give the action a branch to compare with, as `base`."
        )
    ref, head = f"refs/remotes/origin/{branch}", git("rev-parse", "HEAD").decode().strip()
    is_shallow = git("rev-parse", "--is-shallow-repository").strip() == b"true"
    is_merge = os.environ.get("GITHUB_REF", "").endswith("/merge") and head == os.environ.get("GITHUB_SHA")
    if is_merge and branch == os.environ.get("GITHUB_BASE_REF"):
        if is_shallow:
            git("fetch", "--no-tags", "--depth=2", "origin", head, timeout_s=_FETCHING_S)
        git("update-ref", ref, "HEAD^1")
    else:
        depth = ["--unshallow"] * is_shallow
        git(
            "fetch", "--no-tags", *depth, "origin", f"+refs/heads/{branch}:{ref}", head, timeout_s=_FETCHING_S
        )
    return f"origin/{branch}"


def report() -> None:
    """A check that left no report is an ERROR, so that no earlier PASS stays in its place."""
    folder, page, asked = os.environ["SPANBENCH_REPORTS"], os.environ["SPANBENCH_PAGE"], _pull_request()
    text = Path(folder, _COMMENT).read_text(encoding="utf-8") if folder else _NO_REPORT
    text += f"\nThis is for the commit {asked['head']['sha']}.\n" if asked else ""
    text += f"\n[Download the page with the evidence]({page})\n" * bool(page)
    append_lines(Path(os.environ["GITHUB_STEP_SUMMARY"]), [text])
    if asked and (token := os.environ["SPANBENCH_TOKEN"]):
        _try_to_comment(token, asked["number"], text)
    sys.exit(int(os.environ["SPANBENCH_EXIT_CODE"]) if folder else 2)


def _try_to_comment(token: str, number: int, text: str) -> None:
    for pause_s in _PAUSES_S:
        time.sleep(pause_s)
        try:
            return _comment(token, number, text)
        except httpx.HTTPError as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
            if status in (401, 403, 404):
                remedy = (
                    "It takes the permission pull-requests: write, which a fork's pull request does not get."
                )
                return _annotate("notice", f"The report is in the job's summary, and in no comment. {remedy}")
            why = f"status {status}" if status else repr(error)
    return _annotate(
        "warning", f"GitHub did not take the comment ({why}), so an earlier one may be out of date."
    )


def _comment(token: str, number: int, text: str) -> None:
    """Anybody can write our marker, so only a comment by the token's own account is taken for ours."""
    marker = f"<!-- spanbench: {re.sub(r'[^A-Za-z0-9_. ]', '_', os.environ['SPANBENCH_NAME'])} -->"
    issues, body = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues", {"body": f"{marker}\n{text}"}
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    with httpx.Client(base_url=os.environ["GITHUB_API_URL"], headers=headers, timeout=30) as api:
        user = api.get("/user")  # A workflow's or an app's token has none, and writes as a bot.
        login = user.json()["login"] if user.is_success else None
        for comment in _listed(api, f"{issues}/{number}/comments?per_page=100"):
            author = comment["user"] or {}
            is_own = author.get("login") == login if login else author.get("type") == "Bot"
            if is_own and comment["body"].startswith(marker):
                api.patch(f"{issues}/comments/{comment['id']}", json=body).raise_for_status()
                return
        api.post(f"{issues}/{number}/comments", json=body).raise_for_status()


def _listed(api: httpx.Client, url: str | None) -> Iterator[dict[str, Any]]:
    while url:
        reply = api.get(url).raise_for_status()
        yield from reply.json()
        url = reply.links.get("next", {}).get("url")


def _annotate(level: str, text: str) -> None:
    print(f"::{level} title=spanbench::{printable(' '.join(text.split())).replace('%', '%25')}", flush=True)


if __name__ == "__main__":
    {"check": check, "report": report}[sys.argv[1]]()
