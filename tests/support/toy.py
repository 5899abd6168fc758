"""A repository with a server that starts at once, and does as it is told."""

import json
import shutil
import sys
import tempfile

import psutil
import pytest

from support.product import ROOT, spanbench
from support.shop import commit, git

# Few samples, and limits that a busy machine stays under.
SETTINGS = f"""[service]
start = [{json.dumps(sys.executable)}, "toy.py"]
samples = 3
noise_floor_ms = 5000
ttfb_ms = 60000
total_ms = 60000
"""


class Toy:
    """A repository whose main branch has the toy server, with two routes."""

    def __init__(self, folder, scratch):
        self.folder, self.scratch, self.pids = folder, scratch, scratch.parent / "pids"
        shutil.copy(ROOT / "tests" / "service" / "toy.py", folder)
        git("init", "--quiet", "--initial-branch", "main")
        self.tell()
        self.configure()
        self.main = commit(folder)
        git("checkout", "--quiet", "-b", "change")

    def tell(self, a=(), b=(), routes=(), **others):
        routes = {"/a": dict(a), "/b": dict(b), **dict(routes)}
        (self.folder / "toy.json").write_text(json.dumps({"routes": routes, **others}))

    def configure(self, lines="", routes='{ path = "/a" }, { path = "/b" }'):
        (self.folder / "spanbench.toml").write_text(f"{SETTINGS}routes = [{routes}]\n{lines}\n")

    def merge(self):
        git("branch", "--force", "main", commit(self.folder))

    def check(self, *options, code=0):
        result = json.loads(spanbench("check", "--base", "main", "--json", *options, code=code).stdout)
        self.assert_nothing_is_left()
        return result

    def assert_nothing_is_left(self):
        pids = map(int, self.pids.read_text().split()) if self.pids.exists() else []
        assert not [
            p for p in pids if psutil.pid_exists(p) and psutil.Process(p).status() != psutil.STATUS_ZOMBIE
        ]
        assert len(git("worktree", "list").splitlines()) == 1 and not list(self.scratch.iterdir())


@pytest.fixture
def toy(project, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("TOY_PIDS", str(tmp_path / "pids"))
    return Toy(project, scratch)


def failures(result):
    return {
        r["name"]: [reason["metric"] for reason in r["reasons"]]
        for r in result["routes"]
        if r["verdict"] != "PASS"
    }
