"""The two steps of the GitHub Action in action.yml: `check`, and then `report`, which ends with its exit code."""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from spanbench_core.errors import printable
from spanbench_core.git import git
from spanbench_core.reading import append_lines

_COMMENT, _PAGE = "comment.md", "check.html"
_FETCHING_S = 600
_NO_REPORT = (
    "# The check could not judge\n\nIt ended without a report. The job's log says why.\n\nVerdict: ERROR\n"
)


def check() -> None:
    """It passes whatever the verdict is, so that the later steps run."""
    folder = Path(tempfile.mkdtemp(prefix="spanbench-", dir=os.environ["RUNNER_TEMP"]))
    try:
        more = shlex.split(os.environ["SPANBENCH_ARGUMENTS"])
        words = [
            "--base",
            _fetched(os.environ["SPANBENCH_BASE"]),
            "--markdown",
            str(folder / _COMMENT),
            "--html",
            str(folder / _PAGE),
        ]
        code = subprocess.call([sys.executable, "-P", "-m", "spanbench", "check", *more, *words])
    except (ValueError, subprocess.SubprocessError) as error:
        _annotate("error", f"{error} {(getattr(error, 'stderr', None) or b'').decode(errors='replace')}")
        code = 2
    if not (folder / _COMMENT).is_file():
        (folder / _COMMENT).write_text(_NO_REPORT, encoding="utf-8")
        code = code or 2
    append_lines(
        Path(os.environ["GITHUB_OUTPUT"]), [f"exit-code={code if code in (0, 1) else 2}", f"reports={folder}"]
    )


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
    text = Path(os.environ["SPANBENCH_REPORTS"], _COMMENT).read_text(encoding="utf-8")
    if (page := os.environ["SPANBENCH_PAGE"]) and text != _NO_REPORT:
        text += f"\n[Download the page with the evidence]({page})\n"
    append_lines(Path(os.environ["GITHUB_STEP_SUMMARY"]), [text])
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if (token := os.environ["SPANBENCH_TOKEN"]) and "pull_request" in event:
        try:
            _comment(token, event["pull_request"]["number"], text)
        except httpx.HTTPError as error:
            why = (
                f"status {error.response.status_code}"
                if isinstance(error, httpx.HTTPStatusError)
                else repr(error)
            )
            _annotate(
                "notice",
                f"No comment was left ({why}), so the report is in the job's summary only. A comment needs the "
                "permission pull-requests: write, which a fork's pull request does not get.",
            )
    sys.exit(int(os.environ["SPANBENCH_EXIT_CODE"]))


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
